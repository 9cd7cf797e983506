// Package clib loads C libraries at run time, keeps them from taking the process's signals,
// and hooks the few calls of theirs that need it. It is empty in a build without cgo.
package clib

// Package clib loads C libraries at run time, and keeps them from taking the
// process's signals. It is empty in a build without cgo.
package clib

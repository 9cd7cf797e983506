// Package pmix binds PMIx's client library, and gives it to package pmi when imported.
//
// It stands apart so that mpiexec needs no cgo, and is a static program that starts sooner.
package pmix

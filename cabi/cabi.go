// Package cabi is the C front end: the MPI 5.0 standard ABI over the same core as package mpi.
//
// A call goes from its symbol in entry_gen.c, which puts the arguments in a frame, through
// the thread's door, or else methaneCall, to its stub in package front, which checks them and calls the Go function of
// the same name. Package gen writes the symbols, the stubs and mpi.h from one table.
// Local queries (queries.h, grids.h, statuses.h), the packing of scalars (packing.h), tests that find
// nothing (polls.h), simple accesses to mapped windows (windows.h) and MPI_Abort (abort.c) stay in C.
package cabi

//go:generate go run ./gen

/*
#cgo CFLAGS: -O2 -Wall -fvisibility=hidden -ftls-model=initial-exec
#cgo LDFLAGS: -Wl,--wrap=pthread_create -Wl,--wrap=pthread_key_create -Wl,-Bsymbolic-functions
#include <stdlib.h>
#include "host.h"
*/
import "C"

import (
	"unsafe"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/door"
	"github.com/methane/methane/cabi/internal/front"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/mem"
)

func init() {
	abi.C = host{}
	go func() {
		request := C.methane_await_abort()
		front.Abort(int(request.code), C.GoString(request.message))
	}()
	C.methane_loaded(C.word(uintptr(unsafe.Pointer(&published.Tables))))
}

//export methaneCall
func methaneCall(frame unsafe.Pointer) int32 { return (*front.Frame)(frame).Call() }

//export methaneServe
func methaneServe(d unsafe.Pointer) { door.Serve(d) }

//export methaneExit
func methaneExit() { front.Exit() }

// methaneLoaderEnds is called when the thread that loaded the library ends, as main's does
// in pthread_exit. The process then exits with the last of the program's threads.
//
//export methaneLoaderEnds
func methaneLoaderEnds() {
	go func() {
		awaitProgramThreads()
		C.exit(0)
	}()
}

// methaneWelcome prepares for a thread's first call, given how many of the program's
// living threads have made one.
//
//export methaneWelcome
func methaneWelcome(threads int) {
	// The kernel starts a signal handler of the program's on whatever stack it finds.
	mem.GrowStack()
	session.KeepProcs(threads)
}

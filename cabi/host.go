package cabi

/*
#include <stdlib.h>
#include "host.h"
*/
import "C"

import (
	"reflect"
	"runtime"

	"github.com/methane/methane/cabi/internal/abi"
)

// host implements [abi.Caller]. Memory goes to C as a number: it is C's own, or on Go's
// heap, which does not move, and the caller keeps it alive.
type host struct{}

func (host) Alloc(size, alignment int) abi.Address {
	return abi.Address(C.methane_alloc(C.size_t(size), C.size_t(alignment)))
}

func (host) Free(memory abi.Address) { C.free(memory.Pointer()) }
func (host) Thread() uintptr         { return uintptr(C.methane_thread()) }
func (host) Flush()                  { C.methane_flush() }
func (host) FlushBefore(signal int)  { C.methane_flush_before(C.int(signal)) }
func (host) CallAtExit()             { C.methane_call_at_exit() }
func (host) Environ() abi.Address    { return abi.Address(C.methane_environ()) }

func (host) CallBack(function abi.Address, args ...any) abi.Class {
	var words [6]C.word
	for i, arg := range args {
		switch v := reflect.ValueOf(arg); {
		case v.CanInt():
			words[i] = C.word(v.Int())
		case v.CanUint():
			words[i] = C.word(v.Uint())
		default:
			words[i] = C.word(v.Pointer())
		}
	}
	defer runtime.KeepAlive(args)
	return abi.Class(C.methane_call_back(C.word(function), &words[0]))
}

func (host) Reduce(function, in, inout abi.Address, count int, datatype abi.Handle) {
	C.methane_reduce(C.word(function), C.word(in), C.word(inout), C.int64_t(count), C.word(datatype))
}

func (host) ReduceLongDouble(kernel abi.LongDoubleKernel, in, inout abi.Address, count int) {
	C.methane_reduce_long_double(C.int(kernel), C.word(in), C.word(inout), C.size_t(count))
}

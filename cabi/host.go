package cabi

/*
#include <stdlib.h>
#include "host.h"
*/
import "C"

import (
	"unsafe"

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
func (host) CallAtExit()             { C.methane_call_at_exit() }
func (host) Environ() abi.Address    { return abi.Address(C.methane_environ()) }

func (host) CopyAttr(function abi.Address, object abi.Handle, key int, state, value abi.Address) (abi.Address, bool, abi.Class) {
	r := C.methane_copy_attr(C.word(function), C.word(object), C.int(key), C.word(state), C.word(value))
	return abi.Address(r.value), r.keep != 0, abi.Class(r.code)
}

func (host) DeleteAttr(function abi.Address, object abi.Handle, key int, state, value abi.Address) abi.Class {
	return abi.Class(C.methane_delete_attr(C.word(function), C.word(object), C.int(key), C.word(state), C.word(value)))
}

func (host) QueryRequest(function, state abi.Address, status *abi.Status) abi.Class {
	return abi.Class(C.methane_query_request(C.word(function), C.word(state), unsafe.Pointer(status)))
}

func (host) FreeRequest(function, state abi.Address) abi.Class {
	return abi.Class(C.methane_free_request(C.word(function), C.word(state)))
}

func (host) CancelRequest(function, state abi.Address, completed bool) abi.Class {
	return abi.Class(C.methane_cancel_request(C.word(function), C.word(state), C.bool(completed)))
}

func (host) FileExtent(function abi.Address, datatype abi.Handle, state abi.Address) (int, abi.Class) {
	var extent C.int64_t
	code := C.methane_file_extent(C.word(function), C.word(datatype), &extent, C.word(state))
	return int(extent), abi.Class(code)
}

func (host) Convert(function, memory abi.Address, datatype abi.Handle, items int, stored []byte, state abi.Address) abi.Class {
	return abi.Class(C.methane_convert(C.word(function), C.word(memory), C.word(datatype), C.int64_t(items), unsafe.Pointer(&stored[0]), C.word(state)))
}

func (host) Reduce(function, in, inout abi.Address, count int, datatype abi.Handle) {
	C.methane_reduce(C.word(function), C.word(in), C.word(inout), C.int64_t(count), C.word(datatype))
}

func (host) ReduceLongDouble(kernel abi.LongDoubleKernel, in, inout abi.Address, count int) {
	C.methane_reduce_long_double(C.int(kernel), C.word(in), C.word(inout), C.size_t(count))
}

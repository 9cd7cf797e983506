package abi

// C is the way out of Go. The library sets it as it is loaded, so that only
// package cabi needs cgo.
var C Caller

// A Caller calls the C library, and the program's callbacks.
type Caller interface {
	// Alloc returns 0 if there is not enough memory.
	Alloc(size, alignment int) Address
	Free(memory Address)
	// Thread identifies the calling thread.
	Thread() uintptr
	// Flush writes out standard output and standard error.
	Flush()
	// FlushBefore also writes out C++'s streams, but does nothing unless the signal would end the process.
	FlushBefore(signal int)
	// CallAtExit has the front end's Exit called when the program ends.
	CallAtExit()
	Environ() Address

	// CallBack calls a function of the program's with up to six integers, pointers and slices.
	// Passing them through this interface moves what they point to to the heap, where it stays put.
	CallBack(function Address, args ...any) Class
	// Reduce calls an MPI_User_function with a count that fits an int.
	Reduce(function, in, inout Address, count int, datatype Handle)
	ReduceLongDouble(kernel LongDoubleKernel, in, inout Address, count int)
}

// A LongDoubleKernel is a reduction on a type that Go does not have.
type LongDoubleKernel int

// The kernels.
const (
	RealSum LongDoubleKernel = iota
	RealProd
	RealMin
	RealMax
	ComplexSum
	ComplexProd
	PairMinLoc
	PairMaxLoc
)

package abi

// C is the way out of Go. The library sets it as it is loaded, so that only its main
// package needs cgo.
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

	CopyAttr(function Address, object Handle, key int, state, value Address) (copied Address, keep bool, code Class)
	DeleteAttr(function Address, object Handle, key int, state, value Address) Class
	QueryRequest(function, state Address, status *Status) Class
	FreeRequest(function, state Address) Class
	CancelRequest(function, state Address, completed bool) Class
	FileExtent(function Address, datatype Handle, state Address) (extent int, code Class)
	// Convert calls an MPI_Datarep_conversion_function, from the first item of memory on.
	Convert(function, memory Address, datatype Handle, items int, stored []byte, state Address) Class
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

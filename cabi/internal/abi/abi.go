// Package abi holds the types and constants of the MPI 5.0 standard ABI, as Go sees them.
package abi

import "github.com/methane/methane/internal/mem"

// A Handle names an object to a C program.
type Handle uintptr

// An Address is a C pointer. It is kept as a number until it is used, because MPI gives
// meanings to small ones, which Go takes for corruption.
type Address uintptr

// Pointer returns the address as a pointer, for memory that the program vouches for.
func (a Address) Pointer() mem.Pointer { return mem.Foreign(uintptr(a)) }

// Special reports whether a is null or one of MPI's sentinels, none of which can be memory.
func (a Address) Special() bool { return a < 4096 }

// Slice returns the C array of n elements at a.
func Slice[T any](a Address, n int) []T {
	if n == 0 {
		return nil
	}
	return mem.Slice[T](a.Pointer(), n)
}

// Text returns the C string at a, in place and without its terminator.
func (a Address) Text() []byte {
	n := 0
	for *mem.At[byte]((a + Address(n)).Pointer()) != 0 {
		n++
	}
	return Slice[byte](a, n)
}

// String returns a copy of the C string at a.
func (a Address) String() string { return string(a.Text()) }

// Strings returns a copy of a list of C strings that ends with a null pointer. a may be null.
func (a Address) Strings() (list []string) {
	for ; !a.Special() && Slice[Address](a, 1)[0] != 0; a += Address(mem.SizeOf[Address]()) {
		list = append(list, Slice[Address](a, 1)[0].String())
	}
	return list
}

// SetString stores as much of s as fits in room bytes with its terminator, and returns
// the length of that.
func (a Address) SetString(s string, room int) int {
	to := Slice[byte](a, min(len(s)+1, room))
	n := copy(to[:len(to)-1], s)
	to[n] = 0
	return n
}

// A Status is an MPI_Status.
type Status struct {
	Source, Tag, Error int32

	low, high uint32 // of the count of bytes, which C does not align
	Cancelled int32
	_         [2]int32
}

// Bytes returns how much data the operation moved.
func (s *Status) Bytes() int { return int(s.high)<<32 | int(s.low) }

// SetBytes sets what Bytes returns.
func (s *Status) SetBytes(n int) { s.low, s.high = uint32(n), uint32(n>>32) }

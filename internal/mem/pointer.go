package mem

import "unsafe"

// Every function here is inlined. None checks that memory may be read as the type that the
// caller names, so each call must be able to say why it may: most often because the type holds
// no pointers, or because the memory came from a slice of that same type.

// A Pointer is the address of memory whose type is not known, such as a message buffer. It keeps
// Go memory alive. Other packages store, pass and compare one, and convert it only with the
// functions here.
type Pointer = unsafe.Pointer

// Base returns the address of the first element of s, even if s is empty.
func Base[T any](s []T) Pointer { return Pointer(unsafe.SliceData(s)) }

// PointerTo forgets the type of p.
func PointerTo[T any](p *T) Pointer { return Pointer(p) }

// Add returns the address offset bytes from p, which must lie within the same Go object, if p is in one.
func Add(p Pointer, offset int) Pointer { return unsafe.Add(p, offset) }

// At returns the T at p. For an atomic type, p must be aligned to the type's size.
func At[T any](p Pointer) *T { return (*T)(p) }

// Slice returns the n elements at p.
func Slice[T any](p Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

// Bytes returns the n bytes at p. It is [Slice] at a lower cost to the caller's inlining budget.
func Bytes(p Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

// SizeOf returns the bytes that a T takes in a slice.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// BytesOf returns the memory of *p, which may be written only if T holds no pointers.
func BytesOf[T any](p *T) []byte { return unsafe.Slice((*byte)(Pointer(p)), unsafe.Sizeof(*p)) }

// Cast returns the memory of s, with its spare capacity, as whole elements of another type.
// Either neither type holds pointers, or both hold them in the same places.
func Cast[To, From any](s []From) []To {
	from, to := int(unsafe.Sizeof(s[0])), int(unsafe.Sizeof(*new(To)))
	return unsafe.Slice((*To)(Pointer(unsafe.SliceData(s))), cap(s)*from/to)[:len(s)*from/to]
}

// View returns the n elements at an offset in memory, and panics if they do not fit. It is how
// headers and atomics are laid over mapped memory. T holds no pointers, and the offset is aligned for it.
func View[T any](memory []byte, offset, n int) []T {
	room := memory[offset : offset+n*int(unsafe.Sizeof(*new(T))) : len(memory)]
	return unsafe.Slice((*T)(Pointer(unsafe.SliceData(room))), n)
}

// Foreign returns a pointer to memory that Go does not manage, such as a C program's buffer.
func Foreign(address uintptr) Pointer { return *(*Pointer)(Pointer(&address)) }

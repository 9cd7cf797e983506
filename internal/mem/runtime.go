package mem

// Address returns p as a number. The number keeps nothing alive. It stays true of an object on the
// heap, which the collector never moves, but not of one on a goroutine's stack.
func Address(p Pointer) uintptr { return uintptr(p) }

// AddressOf is the [Address] of the first element of s.
func AddressOf[T any](s []T) uintptr { return uintptr(Base(s)) }

// NoEscape hides p from escape analysis, so that a local variable can be passed to a function
// value that is known not to keep it. The result is a real pointer, which the runtime adjusts if
// the stack grows. The stack cannot move between the two conversions, since no call lies there.
// Inlined, the result would be kept in the caller's frame as a number, and so go stale.
//
//go:noinline
//go:nosplit
//go:nocheckptr
func NoEscape(p *uint64) Pointer {
	address := uintptr(Pointer(p))
	return *(*Pointer)(Pointer(&address))
}

// TypeID returns a number that is unique to the dynamic type of v. It is the first word of the
// interface: the address of the type's descriptor, which never moves.
func TypeID(v any) uintptr { return *(*uintptr)(Pointer(&v)) }

// IsClosure reports whether f, a func value that is not nil, was made at run time and so may have
// captured variables. A func value points to a record that starts with the address of its code. The
// record of any other function is part of the executable, and so lies within 2 GiB of that code.
func IsClosure[F any](f F) bool {
	record := *(**uintptr)(Pointer(&f))
	code, address := *record, uintptr(Pointer(record))
	return max(code, address)-min(code, address) >= 1<<31
}

// ArenaBytes is how many addresses the heap takes from the system at a time. The process dies if
// it is refused them.
const ArenaBytes = 64 << 20

// GrowStack gives the calling goroutine a stack of 512 KiB, without making it resident. The
// collector halves it again unless GODEBUG has gcshrinkstackoff=1.
func GrowStack() { largeFrame(nil) }

// largeFrame has a frame of over half the size that the stack is to have, since stacks double. The
// frame is not zeroed unless use is set, which the compiler cannot know it never is.
//
//go:noinline
func largeFrame(use *int) {
	if use != nil {
		var a, b, c [100 << 10]byte
		a[*use], b[*use], c[*use] = 1, 1, 1
		*use = int(a[0] + b[1] + c[2])
	}
}

package mem

// CacheLine is the size of a cache line, in bytes.
const CacheLine = 64

// PrefetchRead asks for the cache lines of b, or the line at its start if it is empty. It never faults.
func PrefetchRead(b []byte) { prefetchRead(Base(b), len(b)) }

// PrefetchWrite is like [PrefetchRead], but takes the lines from other cores, ready for a store.
func PrefetchWrite(b []byte) { prefetchWrite(Base(b), len(b)) }

//go:noescape
func prefetchRead(p Pointer, n int)

//go:noescape
func prefetchWrite(p Pointer, n int)

// PrefetchInOrder asks for one line to read and one to write. It first keeps the processor from starting
// these, or later loads, early: that would take a line away from the peer that is about to write it.
//
//go:noescape
func PrefetchInOrder(read, write Pointer)

// Fence orders all earlier loads and stores before all later ones. An atomic operation does
// not: on arm64 without LSE it is a load and a store, and other accesses may meet between them.
func Fence()

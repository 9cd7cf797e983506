package mem

import "unsafe"

// Settle keeps the processor from starting later loads early. One that came too soon would
// take a cache line away from the peer that is about to write it.
func Settle()

// Own asks for the cache lines of n bytes at p in a writable state. It never faults.
//
//go:noescape
func Own(p unsafe.Pointer, n int)

// Fetch asks for the cache lines of n bytes at p for reading. It never faults.
//
//go:noescape
func Fetch(p unsafe.Pointer, n int)

// Fence orders all earlier loads and stores before all later ones. An atomic operation does
// not: on arm64 without LSE it is a load and a store, and other accesses may meet between them.
func Fence()

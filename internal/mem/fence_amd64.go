package mem

import "sync/atomic"

var neverStored atomic.Uint32

// LoadFence orders all earlier loads before all later loads and stores. The processor does
// that anyway, so only the compiler has to be told, which moves no load across an atomic one.
func LoadFence() { neverStored.Load() }

// FenceAfterAtomic makes a [Fence] of the atomic store or update before it. Here it is one already.
func FenceAfterAtomic() {}

package mem

import (
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

var neverStored atomic.Uint32

// LoadFence orders all earlier loads before all later loads and stores. The processor does
// that anyway, so only the compiler has to be told, which moves no load across an atomic one.
func LoadFence() { neverStored.Load() }

// FenceAfterAtomic makes a [Fence] of the atomic store or update before it. Here it is one already.
func FenceAfterAtomic() {}

// HasNonTemporal reports whether [CopyNonTemporal] differs from copy on this processor.
var HasNonTemporal = cpu.X86.HasAVX2

// CopyNonTemporal is copy with stores that bypass the caches, which spares the read of each line
// that an ordinary store begins with. Other cores see the bytes after the caller's next atomic
// write or [StoreFence].
func CopyNonTemporal(dst, src []byte) {
	head := int(-AddressOf(dst) % CacheLine)
	lines := (min(len(dst), len(src)) - head) / CacheLine
	if !HasNonTemporal || lines <= 0 {
		copy(dst, src)
		return
	}
	if head > 0 { // even an empty copy is a call
		copy(dst[:head], src)
	}
	copyLines(&dst[head], &src[head], lines)
	if end := head + lines*CacheLine; end < len(src) {
		copy(dst[end:], src[end:])
	}
}

//go:noescape
func copyLines(dst, src *byte, lines int)

// StoreFence orders the stores of [CopyNonTemporal] before all later stores.
func StoreFence()

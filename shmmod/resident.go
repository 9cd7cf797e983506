package shmmod

import (
	"os"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// MakeResident gives pages to a new buffer on Go's heap, all of which is about to be written. A fault
// on each small page would take ten times as long as the writing. A frame of which the buffer is more
// than half becomes a huge page, if it has no pages yet; a collapse would cost three times as much.
func MakeResident(buf []byte) {
	if len(buf) < tune.PrefaultBytes {
		return
	}
	start := mem.AddressOf(buf)
	nearestFrame := func(address uintptr) uintptr { return (address + frameSize/2) &^ (frameSize - 1) }
	first, end := nearestFrame(start), nearestFrame(start+uintptr(len(buf)))
	if len(buf) >= frameSize {
		preferHugePages(first, end-first)
	}
	prefault(buf[-start%uintptr(os.Getpagesize()):])
}

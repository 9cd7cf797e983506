package shm

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/methane/methane/internal/mem"
)

func TestAControlBlockKeepsItsLocksOnLinesOfTheirOwn(t *testing.T) {
	var c control
	distance := mem.Address(mem.PointerTo(&c.tickets)) - mem.Address(mem.PointerTo(&c.updates))
	if size := mem.SizeOf[control](); size != 4*line || distance != 2*line {
		t.Errorf("it has %d bytes, and its locks are %d apart", size, distance)
	}
}

func TestNextAtomicLineAgreesWithASearchByteByByte(t *testing.T) {
	const size = 3*wordSpan + 100
	random := rand.New(rand.NewPCG(1, 2))
	target, marked := Target{atomicLines: make([]atomic.Uint64, bitmapWords(size))}, map[int]bool{}
	for range 8 {
		for range 100 {
			offset := random.IntN(size)
			end := offset + 1 + random.IntN(size-offset)
			want := offset
			for want < end && !marked[want/line] {
				want++
			}
			if got := min(target.nextAtomicLine(offset, end), end); got != want {
				t.Fatalf("from %d to %d with the lines %v: got %d, want %d", offset, end, marked, got, want)
			}
		}
		next := random.IntN(size / line)
		marked[next] = true
		target.atomicLines[next/64].Or(1 << (next % 64))
	}
}

package shm

import (
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/core/region"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// Package coll checks the algorithms against a serial model, with failures and skips. These tests
// check the layout that they rest on.

func unshared(ranks, depth int) *Buffer {
	b := New(new(algo.State), algo.Ranks{Size: ranks}, &region.Region{Memory: make([]byte, ranks*FlagBytes(depth))}, depth, ch4.Span{})
	b.AddData(&region.Region{Memory: make([]byte, ranks*DataBytes())})
	return b
}

func TestFlagSlotsAndTheirRecordsLieApart(t *testing.T) {
	for _, ranks := range []int{2, 3, 256} {
		b := unshared(ranks, 16)
		marks := mem.AddressOf(b.transposed[:])
		if mem.SizeOf[slot]() != slotSize || mem.AddressOf(b.slots)+uintptr(len(b.slots)*slotSize) > marks || marks+mem.CacheLine > mem.AddressOf(b.turns) {
			t.Errorf("%d ranks: slots at %x, marks at %x, turns at %x", ranks, mem.AddressOf(b.slots), marks, mem.AddressOf(b.turns))
		}
	}
}

// A rank may fill its cells for a round while a slower one still reads its own of the round before.
func TestACellIsWrittenOnlyWhenNoOtherRankCanBeReadingIt(t *testing.T) {
	for _, ranks := range []int{2, 3, 8} {
		b, readers := unshared(ranks, 16), map[uintptr]int{}
		for b.round = 1; b.round < 10; b.round++ {
			next := map[uintptr]int{}
			b.place = inDataBuffer
			b.adoptTerms()
			b.slot(0, b.round).flag.Store(posted(b.round) + uint64(b.pair.next))
			for pair := range ranks * ranks {
				from, to := pair/ranks, pair%ranks
				if from == to {
					continue
				}
				at := mem.AddressOf(b.cell(from, to, tune.CollDataBuffer/8))
				_, taken := next[at]
				if reader, read := readers[at]; taken || read && reader != from {
					t.Fatalf("%d ranks, round %d: the cell from %d to %d is in use", ranks, b.round, from, to)
				}
				next[at] = to
			}
			readers = next
		}
	}
}

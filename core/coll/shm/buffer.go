// Package shm holds the collective algorithms on shared memory, for the ranks of one level. It
// chooses none of them: that is the job of package coll.
//
// The ranks share a collective buffer. In it each has a ring of flag slots, which also carry
// short data, a ring of extensions to those, and, once the level needs them, two data buffers. All ranks go through the same
// numbered rounds, and in each one every rank does this:
//
//	startRound  waits until its memory for the round is free, and fills it
//	post        writes the collective's fingerprint and the round's number to its flag slot
//	await       waits for the flags of the ranks whose data it wants, if any
//	dataOf      reads that data
//
// A flag for one round says that its rank has finished reading the round before, which is all
// that reusing the memory needs. As a rank posts before it waits, and compares each fingerprint
// that it waited for, ranks that disagree find out rather than hang.
//
// This file has the memory's layout, round.go the steps above, and the others the algorithms.
package shm

import (
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/core/region"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// A Buffer is one rank's view of a shared collective buffer. All its ranks call the same algorithm.
type Buffer struct {
	*algo.State
	algo.Ranks
	flags *region.Region
	data  *region.Region // nil until some data has not fitted in a flag slot
	mates ch4.Span       // the ranks that take turns on this one's core, if any

	// These are in the shared memory.
	slots      []slot                    // depth for each rank
	extensions []byte                    // extensionDepth for each rank
	turns      []uint64                  // the collective that each slot belongs to
	transposed *[dataDepth]atomic.Uint64 // the last round in which a rank wrote to the others' data buffers

	depth     uint64 // a power of two
	round     uint64
	place     place    // of this round's data
	size      int      // the most that a rank posts in this round
	pair      pair     // see pair.go
	seen      uint64   // a round that all ranks are known to have posted
	awaited   []uint64 // a round past seen in which each rank was awaited, if any
	unread    []uint16 // where the next block in its slot of that round starts; see sparse.go
	unheard   int      // how many other ranks that round has not awaited
	caughtUp  uint64   // the last round in which a rank that this one follows was late
	misses    int      // short waits in a row that somebody was late for
	lost      bool     // this rank has skipped a collective, and must rejoin the others
	trying    bool     // see try.go
	blockedBy ch4.CounterWait
	operands  [][]byte
	spare     []byte // for folding the shortest operands
}

type slot struct {
	flag        atomic.Uint64 // asking, begun or posted
	fingerprint algo.Fingerprint
	data        [SlotData]byte
}

const (
	slotSize = 256
	// SlotData is how many bytes of data a flag slot carries.
	SlotData       = slotSize - 16
	besideFlag     = mem.CacheLine - 16 // the bytes of data in the cache line of the flag
	mostExtensions = 32                 // for each rank
	dataDepth      = 2                  // data buffers for each rank
)

// A flag has three values in each round. A rank that is lost asks which collective the round
// belongs to. One tells that it has begun only if it may be some time before it posts.
// Rank 0 adds [terms] to the posted value.
const flagsPerRound = 8

func asking(round uint64) uint64 { return flagsPerRound*round - 2 }
func begun(round uint64) uint64  { return flagsPerRound*round - 1 }
func posted(round uint64) uint64 { return flagsPerRound * round }

// A place is where the data of a round goes.
type place uint8

const (
	inSlot place = iota
	// The slots' extensions are a ring too, so that a rank that only sends can run ahead. They lie
	// apart, and take no pages unless they are used.
	inExtension
	inDataBuffer
)

// FlagBytes returns the shared memory that New needs for each rank.
func FlagBytes(depth int) int {
	return recordBytes(depth) + min(depth, mostExtensions)*tune.CollSlotExtension
}

func recordBytes(depth int) int { return depth*(slotSize+8) + mem.CacheLine }

// DataBytes returns the shared memory that AddData needs for each rank.
func DataBytes() int { return dataDepth * tune.CollDataBuffer }

// New lays out depth flag slots for each rank, a power of two, in a fresh region.
func New(s *algo.State, ranks algo.Ranks, flags *region.Region, depth int, mates ch4.Span) *Buffer {
	n := ranks.Size
	return &Buffer{
		State:      s,
		Ranks:      ranks,
		flags:      flags,
		mates:      mates,
		depth:      uint64(depth),
		slots:      mem.View[slot](flags.Memory, 0, n*depth),
		transposed: &mem.View[[dataDepth]atomic.Uint64](flags.Memory, n*depth*slotSize, 1)[0],
		turns:      mem.View[uint64](flags.Memory, n*(depth*slotSize+mem.CacheLine), n*depth),
		extensions: flags.Memory[n*recordBytes(depth):],
		awaited:    make([]uint64, n),
		unread:     make([]uint16, n),
		operands:   make([][]byte, n),
		spare:      make([]byte, algo.TreeOf(n).Spare(mem.CacheLine)),
	}
}

// AddData gives b its data buffers. Without them, a rank can post only SlotData bytes at a time.
func (b *Buffer) AddData(data *region.Region) { b.data = data }

// Close unmaps b in this process.
func (b *Buffer) Close() {
	b.flags.Close()
	if b.data != nil {
		b.data.Close()
	}
}

func (b *Buffer) index(rank int, round uint64) int {
	return rank*int(b.depth) + int(round&(b.depth-1))
}

func (b *Buffer) slot(rank int, round uint64) *slot {
	return &b.slots[b.index(rank, round)]
}

// Writing cache lines that this core has just read saves fetching them from another. So two
// ranks swap their data buffers after each use, and more swap the cells that they have for
// each other. Without that, a long allgather of two ranks takes three times as long.

// dataOf returns the memory that a rank posts in this round.
func (b *Buffer) dataOf(rank int) []byte {
	if b.place == inSlot {
		return b.slot(rank, b.round).data[:]
	}
	return b.longDataOf(rank)
}

func (b *Buffer) extensionDepth() uint64 { return min(b.depth, mostExtensions) }

func (b *Buffer) extension(rank int, round uint64) []byte {
	depth := b.extensionDepth()
	return b.extensions[(rank*int(depth)+int(round&(depth-1)))*tune.CollSlotExtension:][:tune.CollSlotExtension]
}

func (b *Buffer) longDataOf(rank int) []byte {
	if b.place == inExtension {
		return b.extension(rank, b.round)
	}
	i := rank*dataDepth + int(b.round%dataDepth)
	if b.Size == 2 {
		i = rank ^ int(b.pair.now&swapped)
	}
	return b.data.Memory[i*tune.CollDataBuffer:][:tune.CollDataBuffer]
}

// cellSize returns how much of a data buffer there is for each rank, in whole units.
func (b *Buffer) cellSize(unit int) int {
	return tune.CollDataBuffer / b.Size / unit * unit
}

// cell returns the memory that one rank posts for another, in a round that has so many bytes for each.
func (b *Buffer) cell(from, to, size int) []byte {
	if b.transposes() {
		from, to = to, from
	}
	return b.ownCell(from, to, size)
}

func (b *Buffer) transposes() bool {
	return b.place == inDataBuffer && b.Size > 2 && b.round/dataDepth%2 == 1
}

// ownCell is a cell in the memory of the rank that posts it.
func (b *Buffer) ownCell(from, to, size int) []byte {
	if b.Size == 2 && b.place == inDataBuffer { // the cell that has just been read
		to = 0
	}
	return b.dataOf(from)[to*size:][:size]
}

package shmmod

import (
	"sync/atomic"
	"unsafe"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/netmod"
)

// A ring carries packets one way between two processes, so a peer that dies or is
// stopped in mid-write can hold up nobody else. Its reader makes the segment:
//
//	ringHeader | transfer slots | cells | arena
//
// Each packet is one cell. A body that does not fit there lies in the arena, at a
// place that both ends work out from the lengths alone.

const (
	cacheLine  = 64
	inlineBody = 32
	lengthBits = 24
	// Above this, one copy by both processes beats two copies through the arena.
	maxBody = 16 << 10
)

// A cell is one cache line: a small message costs the reader a single miss.
type cell struct {
	context, match, check uint64
	kind                  uint32
	stamp                 atomic.Uint32 // lap<<lengthBits | body length; written last
	body                  [inlineBody]byte
}

func (c *cell) head() netmod.Head {
	return netmod.Head{Context: c.context, Match: c.match, Check: c.check, Kind: c.kind}
}

// The header's groups are two lines apart, since processors fetch lines in pairs.
type ringHeader struct {
	unwatched atomic.Uint32 // the reader is not polling this ring, and needs its bell rung
	withdrawn atomic.Uint32 // the writer has taken back a buffer that it exposed
	_         [2*cacheLine - 8]byte
	cellsRead atomic.Uint64
	arenaRead atomic.Uint64
	_         [2*cacheLine - 16]byte
}

// A geometry is the size of a ring. Both counts are powers of two.
type geometry struct{ cells, arena int }

// A rank's first few peers get the large rings, which bounds its memory in a
// large job where everybody talks to everybody.
var (
	geometries   = [...]geometry{{1024, 256 << 10}, {256, 64 << 10}, {64, 32 << 10}}
	geometryCaps = [len(geometries) - 1]int{4, 12}
)

const (
	slotsOffset = int(unsafe.Sizeof(ringHeader{}))
	cellsOffset = slotsOffset + slotCount*cacheLine
)

func (g geometry) bytes() int { return cellsOffset + g.cells*cacheLine + g.arena }

// A ring is one end's view of the segment, and its position there.
type ring struct {
	header *ringHeader
	cells  []cell
	arena  []byte
	cell   int    // the next cell
	lap    uint32 // the stamp's high bits for this pass over the cells

	cellsDone, arenaDone uint64 // totals that this end has written or read
	cellsRead, arenaRead uint64 // the header's values, as last loaded or stored

	slots   []slot
	segment Segment
}

func newRing(s Segment, g geometry) ring {
	return ring{
		header:  &mem.View[ringHeader](s, 0, 1)[0],
		slots:   mem.View[slot](s, slotsOffset, slotCount),
		cells:   mem.View[cell](s, cellsOffset, g.cells),
		arena:   s[g.bytes()-g.arena:],
		lap:     1,
		segment: s,
	}
}

// A body takes at most a quarter of the arena, and so does the gap that it leaves
// at the end. A writer that finds no room therefore has half the ring in use, and
// a reader that reports after every quarter is sure to free it.
func (r *ring) maxBody() int { return min(maxBody, len(r.arena)/4) }

// place returns where the next body of n bytes starts, and arenaDone after it.
func (r *ring) place(n int) (start int, done uint64) {
	if n <= inlineBody {
		return 0, r.arenaDone
	}
	n = (n + cacheLine - 1) &^ (cacheLine - 1)
	start = int(r.arenaDone) & (len(r.arena) - 1)
	if start+n > len(r.arena) {
		return 0, r.arenaDone + uint64(len(r.arena)-start+n)
	}
	return start, r.arenaDone + uint64(n)
}

func (r *ring) body(start, n int) []byte {
	if n <= inlineBody {
		return r.cells[r.cell].body[:n]
	}
	return r.arena[start : start+n : start+n]
}

func (r *ring) advance(arenaDone uint64) {
	r.arenaDone = arenaDone
	r.cellsDone++
	if r.cell++; r.cell == len(r.cells) {
		r.cell, r.lap = 0, (r.lap+1)&(1<<(32-lengthBits)-1)
	}
}

// ---- the writer

func (r *ring) fits(arenaDone uint64) bool {
	return r.cellsDone-r.cellsRead < uint64(len(r.cells)) && arenaDone-r.arenaRead <= uint64(len(r.arena))
}

// hasRoom looks at the reader's line only when the last sight of it is not enough.
func (r *ring) hasRoom(arenaDone uint64) bool {
	if r.fits(arenaDone) {
		return true
	}
	r.cellsRead, r.arenaRead = r.header.cellsRead.Load(), r.header.arenaRead.Load()
	return r.fits(arenaDone)
}

func (r *ring) publish(h netmod.Head, n int, arenaDone uint64) {
	c := &r.cells[r.cell]
	c.context, c.match, c.check, c.kind = h.Context, h.Match, h.Check, h.Kind
	mem.Edge()
	c.stamp.Store(r.lap<<lengthBits | uint32(n))
	r.advance(arenaDone)

	// The reader cached these lines a lap ago. Taking them back now keeps that miss
	// out of the next sends. The very next cell is left alone: the reader polls it.
	const ahead = 8
	mem.PrefetchWrite(mem.BytesOf(&r.cells[(r.cell+ahead)&(len(r.cells)-1)]))
	if n > inlineBody && n < maxBody {
		if start, done := r.place(n); r.fits(done) {
			mem.PrefetchWrite(r.arena[start:][:min(n, 4<<10)])
		}
	}
}

// ---- the reader

// peek returns the next cell and its body's length, or nil.
func (r *ring) peek() (*cell, int) {
	c := &r.cells[r.cell]
	stamp := c.stamp.Load()
	if stamp>>lengthBits != r.lap {
		return nil, 0
	}
	return c, int(stamp & (1<<lengthBits - 1))
}

// consume passes the next packet, and reports whether it told the writer of new room.
func (r *ring) consume(arenaDone uint64) bool {
	r.advance(arenaDone)
	if r.cellsDone-r.cellsRead < uint64(len(r.cells)/4) && r.arenaDone-r.arenaRead < uint64(len(r.arena)/4) {
		return false
	}
	r.cellsRead, r.arenaRead = r.cellsDone, r.arenaDone
	r.header.arenaRead.Store(r.arenaRead)
	r.header.cellsRead.Store(r.cellsRead)
	return true
}

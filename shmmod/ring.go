package shmmod

import (
	"sync/atomic"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// A ring carries packets one way between two processes, so a peer that dies or is
// stopped in mid-write can hold up nobody else. Its reader makes the segment:
//
//	ringHeader | transfer slots | cells | shuttle | arena
//
// Each packet is one cell. A body that does not fit there lies in the arena, at a
// place that both ends work out from the lengths alone, or in a shuttle (shuttle.go).

const (
	inlineBody = 32 // the longest body that fits in a cell
	lengthBits = 24
)

// A cell is one cache line: a small message costs the reader a single miss.
type cell struct {
	context, match, check uint64
	kind                  uint32
	stamp                 uint32 // lap<<lengthBits | body length; written last
	body                  [inlineBody]byte
}

func (c *cell) head() netmod.Head {
	return netmod.Head{Context: c.context, Match: c.match, Check: c.check, Kind: c.kind}
}

// The header's groups are two lines apart, since processors fetch lines in pairs.
type ringHeader struct {
	needsDoorbell atomic.Uint32 // the reader is not polling this ring
	withdrawn     atomic.Uint32 // the writer has taken back a buffer that it exposed
	_             [2*mem.CacheLine - 8]byte
	cellsRead     atomic.Uint64
	arenaRead     atomic.Uint64
	_             [2*mem.CacheLine - 16]byte
	slotsLeft     atomic.Uint64 // the writer flips a transfer slot's bit when it is done with that
	_             [2*mem.CacheLine - 8]byte
}

// A ringSize is a number of cells, and the bytes of an arena and of a shuttle. The first two are powers of two.
type ringSize struct{ cells, arena, shuttle int }

// A rank's first few peers get the large rings.
var ringSizes = [...]ringSize{{1024, 256 << 10, 128 << 10}, {256, 64 << 10, 0}, {64, 32 << 10, 0}}

const (
	slotsOffset = 6 * mem.CacheLine // the size of a ringHeader
	cellsOffset = slotsOffset + slotCount*mem.CacheLine
)

func (size ringSize) bytes() int {
	return cellsOffset + size.cells*mem.CacheLine + size.shuttle + size.arena
}

// A ring is one end's view of the segment, and its position there.
type ring struct {
	header *ringHeader
	cells  []cell
	arena  []byte
	cell   int    // the next cell
	lap    uint32 // the stamp's high bits for this pass over the cells

	cellsDone, arenaDone uint64 // totals that this end has written or read
	cellsRead, arenaRead uint64 // the header's values, as last loaded or stored

	maxBody int
	shuttle []byte
	slots   []slot
	segment Segment
}

func ringIn(s Segment, size ringSize) ring {
	return ring{
		header:  &mem.View[ringHeader](s, 0, 1)[0],
		slots:   mem.View[slot](s, slotsOffset, slotCount),
		cells:   mem.View[cell](s, cellsOffset, size.cells),
		arena:   s[size.bytes()-size.arena:],
		shuttle: s[size.bytes()-size.arena-size.shuttle:][:size.shuttle],
		lap:     1,
		segment: s,
		// A body takes at most a quarter of the arena, and so does the gap that it leaves
		// at the end. A writer that finds no room therefore has half the ring in use, and
		// a reader that reports after every quarter is sure to free it.
		maxBody: min(tune.ShmMaxPacket, size.arena/4),
	}
}

func wholeLines(n int) int { return (n + mem.CacheLine - 1) &^ (mem.CacheLine - 1) }

// place returns where in the arena the next body of n bytes starts, and arenaDone after it.
func (r *ring) place(n int) (start int, done uint64) {
	if n <= inlineBody {
		return 0, r.arenaDone
	}
	n = wholeLines(n)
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
	r.cell++
	if r.cell == len(r.cells) {
		r.cell = 0
		r.lap = (r.lap + 1) & (1<<(32-lengthBits) - 1)
	}
}

// ---- the writer

func (r *ring) fits(cells, arenaDone uint64) bool {
	return r.cellsDone+cells-r.cellsRead <= uint64(len(r.cells)) && arenaDone-r.arenaRead <= uint64(len(r.arena))
}

// hasRoom loads the reader's position, which is a cache miss, only if the one it has loaded before leaves no room.
func (r *ring) hasRoom(cells, arenaDone uint64) bool {
	if r.fits(cells, arenaDone) {
		return true
	}
	r.cellsRead = r.header.cellsRead.Load()
	r.arenaRead = r.header.arenaRead.Load()
	return r.fits(cells, arenaDone)
}

// stamp fills in the next cell, whose body of n bytes is in place, and so gives it to the reader.
// An atomic store would first wait for the others, and let the polling reader take the line away in between.
func (r *ring) stamp(h netmod.Head, n int) {
	c := &r.cells[r.cell]
	c.context = h.Context
	c.match = h.Match
	c.check = h.Check
	c.kind = h.Kind
	mem.Edge()
	mem.StoreRelease(&c.stamp, r.lap<<lengthBits|uint32(n))
}

// prefetchArena takes the first lines of the place for a next body of n bytes, if that is free.
func (r *ring) prefetchArena(n int) {
	if start, done := r.place(n); r.fits(1, done) {
		mem.PrefetchWrite(r.arena[start:][:min(n, 4<<10)])
	}
}

// ---- the reader

func (r *ring) hasPacket() bool {
	return atomic.LoadUint32(&r.cells[r.cell].stamp)>>lengthBits == r.lap
}

// nextStamp returns the word that holds the next cell's kind and stamp.
func (r *ring) nextStamp() *atomic.Uint64 {
	return mem.At[atomic.Uint64](mem.PointerTo(&r.cells[r.cell].kind))
}

// peek returns the next cell and its body's length, or nil.
func (r *ring) peek() (*cell, int) {
	c := &r.cells[r.cell]
	stamp := atomic.LoadUint32(&c.stamp)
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
	r.cellsRead = r.cellsDone
	r.arenaRead = r.arenaDone
	r.header.arenaRead.Store(r.arenaRead)
	r.header.cellsRead.Store(r.cellsRead)
	return true
}

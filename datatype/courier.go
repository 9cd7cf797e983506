package datatype

import (
	"slices"
	"time"

	"github.com/methane/methane/internal/spin"
)

// A Courier packs a stream of pieces into a ring that another core reads. If the two cores share
// no cache, each store must first take its line back from the reader, and it is twice as fast to
// write past the cache. If they do, that is slower. Nothing tells a virtual machine which holds,
// and it changes as threads move, so a courier keeps timing both ways.
//
// The zero value is ready for use, by one goroutine at a time.
type Courier struct {
	pieces int
	bypass bool
	times  *[2][timedPieces]time.Duration // through the cache, and past it
}

const (
	minBypass = 8 << 10
	// A trial of one way lasts for more than a lap of the ring before its last pieces are timed.
	trialPieces = 24
	timedPieces = 7
	cyclePieces = 2048
)

// Pack is [Buffer.Pack], for a dst that b can fill.
func (c *Courier) Pack(b Buffer, dst []byte, offset int) {
	if len(dst) < minBypass || !canBypass(dst) {
		b.Pack(dst, offset)
		return
	}
	turn := c.pieces
	c.pieces = (turn + 1) % cyclePieces
	if turn >= 2*trialPieces {
		packOneWay(b, dst, offset, c.bypass)
		return
	}
	if c.times == nil {
		c.times = new([2][timedPieces]time.Duration)
	}
	way, start := turn/trialPieces, spin.Clock()
	packOneWay(b, dst, offset, way == 1)
	c.times[way][turn%timedPieces] = (spin.Clock() - start) * minBypass / time.Duration(len(dst))
	if c.pieces == 2*trialPieces {
		// The margin is for the reader, which has to fetch bypassed lines from memory.
		c.bypass = 2*median(c.times[0][:]) > 3*median(c.times[1][:])
	}
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func packOneWay(b Buffer, dst []byte, offset int, bypass bool) {
	done := 0
	if bypass {
		done = packPastCache(b, dst, offset)
	}
	b.Pack(dst[done:], offset+done)
}

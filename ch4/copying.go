package ch4

import (
	"math"
	"math/bits"
	"time"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
)

// On shared memory a long message can go through the ring, where one core copies it in while the
// other copies it out, or directly, by the kernel's copy. Which is quicker depends on its size, on
// the size of its pages and on whether the cores share a cache, and the last changes as threads
// move. So a sender times both on its own messages, for each peer, in cycles:
//
//  1. Messages go through the ring until the packer has finished its trials.
//  2. The next few of each size go directly.
//  3. The rest go the way that has taken less of the cores' time.
//
// Only the copying differs. Matching, order and results do not.

// copying is a connection's part in this.
type copying struct {
	packer datatype.Packer
	direct [directSizes]directCost
	budget int // the bytes still to be sent before the cycle may end
	began  time.Duration
}

// A directCost is what direct transfers of one size have cost in this cycle.
type directCost struct {
	tries int
	last  [2]datatype.Cost // 0 if unknown. The lesser counts, as anything may have interrupted a copy.
}

const (
	// There is a directCost for each power of two from the shortest size on. The last serves all above it.
	shortestDirect = 8 << 10
	directSizes    = 10

	neverDirect datatype.Cost = math.MaxInt32
)

func (c *copying) directCostOf(size int) *directCost {
	return &c.direct[min(bits.Len(uint(size-1)/(2*shortestDirect)), directSizes-1)]
}

// noteDirect records the cost of a direct transfer.
func (c *copying) noteDirect(size int, cost datatype.Cost) {
	d := c.directCostOf(size)
	d.last = [2]datatype.Cost{cost, d.last[0]}
}

// prefersPackets chooses the way of a contiguous message that is too long for one packet.
func (p *peer) prefersPackets(size int) bool {
	switch {
	case p.fastPath == nil || size > tune.MaxPipelined:
		return false
	case p.dev.engine.Crowded(): // every wait for the peer costs a turn on the core, so the fewest win
		return size <= tune.MaxLongEager
	}
	p.budget -= size
	if p.budget < 0 {
		p.restartIfDue()
	}
	packing, d := p.packer.Cost(), p.directCostOf(size)
	if packing == 0 {
		p.budget = tune.CopyCycleBytes + tune.CopyCycleMessages*size
		return true
	}
	d.tries++
	direct := d.last[0]
	if d.last[1] != 0 {
		direct = min(direct, d.last[1])
	}
	return d.tries > len(d.last) && direct != 0 && 2*packing < direct+datatype.CostOf(size, tune.DirectOverhead)
}

func (c *copying) restartIfDue() {
	c.budget = tune.CopyCycleBytes / 8 // until the next look at the clock
	if now := spin.Clock(); now-c.began >= tune.CopyCycleTime {
		c.began = now
		c.packer.Restart()
		c.direct = [directSizes]directCost{}
	}
}

// carry tells the link of a buffer whose first bytes go in packets, though they might have gone directly.
func (p *peer) carry(buf datatype.Buffer, size int) {
	if size >= tune.MinCarried && p.fastPath != nil && buf.Layout == nil {
		p.fastPath.Carry(buf.Bytes()[:size])
	}
}

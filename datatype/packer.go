package datatype

import (
	"slices"
	"time"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
)

// A Packer packs the fragments of messages into a ring that another core reads. If the two cores
// share no cache, each store must first take its line back from the reader, and non-temporal
// stores are twice as fast. If they share one, those are slower. Nothing tells a virtual machine
// which holds, and it changes as threads move. So a packer starts each cycle of fragments with
// a timed trial of either kind of store, and keeps the faster for the rest of the cycle.
//
// The zero value is ready for use, by one goroutine at a time.
type Packer struct {
	trial       int // ordinary, nonTemporal or over
	bytes       int // in this trial
	fragments   int // in this trial, or since the last
	nonTemporal bool
	cost        Cost                        // of the faster kind
	costs       *[over][timedFragments]Cost // of each trial's last fragments
}

// The trials of a cycle.
const (
	ordinary = iota
	nonTemporal
	over
)

const (
	// A trial lasts for more than a lap of the ring, and its last fragments are the ones that count.
	trialBytes     = 384 << 10
	timedFragments = 7
)

// A Cost is the nanoseconds that a core spends on copying a mebibyte.
type Cost int64

// CostOf returns the cost of a copy of size bytes that has taken the given time.
func CostOf(size int, took time.Duration) Cost { return max(Cost(took<<20)/Cost(size), 1) }

// Cost returns what the last trials have found packing to cost, or 0 during the trials.
func (p *Packer) Cost() Cost { return p.cost }

// Restart starts a cycle.
func (p *Packer) Restart() { *p = Packer{costs: p.costs} }

// Pack is [Buffer.Pack], for a dst that b can fill.
func (p *Packer) Pack(b Buffer, dst []byte, offset int) {
	switch {
	case len(dst) < tune.PackNonTemporalMin || mem.AddressOf(dst)%mem.CacheLine != 0:
		b.Pack(dst, offset)
	case p.trial < over:
		p.packTimed(b, dst, offset)
	default:
		packWith(p.nonTemporal, b, dst, offset)
		p.fragments++
		if p.fragments >= tune.PackTrialPeriod {
			p.Restart()
		}
	}
}

func (p *Packer) packTimed(b Buffer, dst []byte, offset int) {
	if p.costs == nil {
		p.costs = new([over][timedFragments]Cost)
	}
	start := spin.Clock()
	packWith(p.trial == nonTemporal, b, dst, offset)
	mem.Fence() // or the last stores would go untimed
	p.costs[p.trial][p.fragments%timedFragments] = CostOf(len(dst), spin.Clock()-start)
	p.fragments++
	p.bytes += len(dst)
	if p.bytes < trialBytes || p.fragments < timedFragments {
		return
	}
	p.trial++
	p.bytes, p.fragments = 0, 0
	if p.trial == over {
		// The margin is for the reader, which has to fetch from memory what bypassed the caches.
		cached, uncached := median(p.costs[ordinary][:]), median(p.costs[nonTemporal][:])*3/2
		p.nonTemporal, p.cost = uncached < cached, min(cached, uncached)
	}
}

func median(costs []Cost) Cost {
	slices.Sort(costs)
	return costs[len(costs)/2]
}

func packWith(nonTemporal bool, b Buffer, dst []byte, offset int) {
	switch {
	case !nonTemporal || !mem.HasNonTemporal:
		b.Pack(dst, offset)
		return
	case b.Layout == nil:
		mem.CopyNonTemporal(dst, b.Bytes()[offset:])
	default:
		packStaged(b, dst, offset)
	}
	mem.StoreFence()
}

// packStaged gathers into a staging buffer, which is short so that its non-temporal stores to dst
// drain while it is filled again.
func packStaged(b Buffer, dst []byte, offset int) {
	const stageBytes = 2 << 10
	var room [stageBytes + mem.CacheLine]byte
	stage := room[-mem.AddressOf(room[:])%mem.CacheLine:][:stageBytes]
	for done := 0; done < len(dst); done += stageBytes {
		chunk := stage[:min(stageBytes, len(dst)-done)]
		b.Pack(chunk, offset+done)
		mem.CopyNonTemporal(dst[done:], chunk)
	}
}

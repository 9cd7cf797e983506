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
	fragment    int // within the cycle
	nonTemporal bool
	times       *[2][timedFragments]time.Duration // of ordinary stores, and of non-temporal ones
}

const (
	// A trial lasts for more than a lap of the ring, and its last fragments are the ones that count.
	trialFragments = 24
	timedFragments = 7
)

// Pack is [Buffer.Pack], for a dst that b can fill.
func (p *Packer) Pack(b Buffer, dst []byte, offset int) {
	if len(dst) < tune.PackNonTemporalMin || !mem.HasNonTemporal || mem.AddressOf(dst)%mem.CacheLine != 0 {
		b.Pack(dst, offset)
		return
	}
	turn := p.fragment
	p.fragment = (turn + 1) % tune.PackTrialPeriod
	if turn >= 2*trialFragments {
		packWith(p.nonTemporal, b, dst, offset)
		return
	}
	if p.times == nil {
		p.times = new([2][timedFragments]time.Duration)
	}
	trial, start := turn/trialFragments, spin.Clock()
	packWith(trial == 1, b, dst, offset)
	p.times[trial][turn%timedFragments] = (spin.Clock() - start) << 10 / time.Duration(len(dst)) // for each KiB
	if p.fragment == 2*trialFragments {
		// The margin is for the reader, which has to fetch from memory what bypassed the caches.
		p.nonTemporal = 2*median(p.times[0][:]) > 3*median(p.times[1][:])
	}
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func packWith(nonTemporal bool, b Buffer, dst []byte, offset int) {
	if nonTemporal {
		packNonTemporal(b, dst, offset)
	} else {
		b.Pack(dst, offset)
	}
}

// packNonTemporal gathers into a staging buffer, which is short so that its stores to dst drain
// while it is filled again.
func packNonTemporal(b Buffer, dst []byte, offset int) {
	const stageBytes = 2 << 10
	var room [stageBytes + mem.CacheLine]byte
	stage := room[-mem.AddressOf(room[:])%mem.CacheLine:][:stageBytes]
	for done := 0; done < len(dst); done += stageBytes {
		chunk := stage[:min(stageBytes, len(dst)-done)]
		b.Pack(chunk, offset+done)
		mem.CopyNonTemporal(dst[done:], chunk)
	}
	mem.StoreFence()
}

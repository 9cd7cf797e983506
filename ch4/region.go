package ch4

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/shmmod"
)

// A Region is memory that some members of a communicator, all on one host, share.
// They signal through counters in it: a writer calls [Region.Publish], and a reader
// [Region.Await], which sleeps and fails as a receive does.
//
// The memory stays mapped until [Region.Close], or until the communicator is released.
// Whoever touches it must therefore be between [Comm.Hold] and [Comm.Release].
type Region struct {
	Memory shmmod.Segment // zeroed at first, and aligned to a page
	// Unmapped, if set, is called when the memory goes. It must not call the device.
	Unmapped func()
	// Tag, if set, is that of the collective that uses the memory now. A wait for a member that has quit it fails.
	Tag Tag

	comm     *Comm
	members  []int
	me       int // in members
	segment  shmmod.Segment
	sleepers *atomic.Int32  // in all members
	sleeping []atomic.Int32 // in each
	yields   atomic.Uint32  // waits on a crowded host
}

// Close unmaps the region in this process.
func (r *Region) Close() {
	r.comm.dev.lock()
	defer r.comm.dev.unlock()
	r.unmap()
}

func (r *Region) unmap() {
	if r.segment != nil && r.Unmapped != nil {
		r.Unmapped()
	}
	r.segment.Unmap()
	r.segment = nil
	r.comm.regions = slices.DeleteFunc(r.comm.regions, func(other *Region) bool { return other == r })
}

// Publish stores to a counter in the region, after all earlier writes, and wakes whoever awaits it.
func (r *Region) Publish(counter *atomic.Uint64, value uint64) {
	r.PublishTo(AnySource, counter, value)
}

// PublishTo is like Publish, but wakes only the given member, or all for AnySource.
func (r *Region) PublishTo(member int, counter *atomic.Uint64, value uint64) {
	mem.Edge()
	if counter.Store(value); r.sleepers.Load() != 0 {
		r.nudge(member)
	}
}

// Wake follows any other atomic change to a counter that a member may await.
func (r *Region) Wake() {
	if r.sleepers.Load() != 0 {
		r.nudge(AnySource)
	}
}

func (r *Region) nudge(member int) {
	c := r.comm
	c.dev.lock()
	defer c.dev.unlock()
	for i := range r.sleeping {
		switch {
		case r.sleeping[i].Load() == 0 || c.dev.closing || member != AnySource && member != r.members[i]:
		case i == r.me:
			c.dev.checkAwaits()
		default:
			if p := c.reachable(r.members[i]); p != nil {
				p.tell(packetNudge, 0, 0, 0, "")
			}
		}
	}
}

// Await returns when a counter in the region has reached want. It fails if the
// communicator is revoked, or if the member that is to advance the counter is gone.
// For AnySource, that is a death of any member.
func (r *Region) Await(ctx context.Context, counter *atomic.Uint64, want uint64, from int) error {
	d := r.comm.dev
	if counter.Load() >= want || r.soon(counter, want) {
		mem.Edge()
		return nil
	}
	defer mem.Edge()
	d.lock()
	defer d.unlock()
	c, tag := r.comm, cmp.Or(r.Tag, Collective.Tag(Turns))
	o := c.newOp(opAwait, from, tag)
	o.extras().word, o.extra.want, o.extra.region = counter, want, r
	p, err := c.route(from, tag, true)
	if p != nil {
		o.dependOn(p)
	}
	if err == nil {
		err = c.hopeless(o)
	}
	if err != nil {
		o.abort(err)
	}
	d.startPatrol()
	_, err = o.finish(ctx)
	return err
}

const spreadEvery = 64

// soon reports whether a counter has reached want after a short wait, which is not worth
// the lock, nor a look at the transports.
func (r *Region) soon(counter *atomic.Uint64, want uint64) bool {
	d, tries, pass := r.comm.dev, 256, spin.Pause
	switch {
	case d.sharesP():
		return false
	case d.crowded.Load():
		tries, pass = 32, spin.YieldCore
		// Ranks in lockstep go at the pace of the fullest core, and as they never sleep, the
		// scheduler is slow to even the cores out.
		if r.yields.Add(1)%spreadEvery == 0 && len(r.members) == d.cfg.LocalSize {
			topology.SpreadOut(r.me, len(r.members))
		}
	case d.sharesCore.Load():
		tries = 16 // enough for a peer that has moved away since
	}
	for range tries {
		if pass(); counter.Load() >= want {
			return true
		}
	}
	return false
}

func (o *op) reached() bool { return o.extra.word.Load() >= o.extra.want }

// sleep asks for nudges. A writer stores and then looks for sleepers, so looking at the
// counter once more afterwards closes the gap.
func (r *Region) sleep(o *op) {
	r.sleeping[r.me].Add(1)
	r.sleepers.Add(1)
	o.dev.awaits = append(o.dev.awaits, o)
	o.dev.checkAwaits()
}

func (r *Region) wakeUp(o *op) {
	r.sleepers.Add(-1)
	r.sleeping[r.me].Add(-1)
	o.dev.awaits = slices.DeleteFunc(o.dev.awaits, func(other *op) bool { return other == o })
}

func (d *Device) checkAwaits() {
	for _, o := range d.awaits {
		if o.state != opDone && o.reached() {
			o.complete(nil)
		}
	}
}

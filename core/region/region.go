// Package region gives the members of a communicator that are on one host a piece of shared
// memory, and a way to wait for counters in it. Collectives and windows are built on it.
package region

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/shmmod"
)

// A Region is memory that some members of a communicator share. They signal through counters
// in it: a writer calls [Region.Publish], and a reader [Region.Await], which sleeps and fails
// as a receive does.
//
// The memory stays mapped until [Region.Close], or until the communicator is released.
// Whoever touches it must therefore hold the communicator.
type Region struct {
	Memory shmmod.Segment // zeroed at first, and aligned to a page
	// Unmapped, if set, is called when the memory goes. It must not call the device.
	Unmapped func()
	// Tag is that of the collective that uses the memory. A wait for a member that has skipped it fails.
	Tag ch4.Tag

	comm     *ch4.Comm
	members  []int
	me       int // in members
	unmap    func()
	sleepers ch4.Sleepers
	sleeping []atomic.Int32 // how many waiters sleep in each member
	waits    atomic.Uint32  // counted only on an oversubscribed host
}

// A region's memory follows a header, which counts the sleepers of all members, and then of each.
const sleepingOffset = 2 * mem.CacheLine

func headerBytes(members []int) int {
	const page = 4096
	return (sleepingOffset + 4*len(members) + page - 1) &^ (page - 1)
}

// regionIn lays a region out in zeroed memory, which release gives up.
func regionIn(segment shmmod.Segment, c *ch4.Comm, members []int, release func()) *Region {
	r := &Region{
		Memory:   segment[headerBytes(members):],
		Tag:      ch4.Collective.Tag(UnskippedTag),
		comm:     c,
		members:  slices.Clone(members),
		me:       slices.Index(members, c.Me()),
		sleeping: mem.View[atomic.Int32](segment, sleepingOffset, len(members)),
	}
	r.sleepers.All = &mem.View[atomic.Int32](segment, 0, 1)[0]
	r.sleepers.Own = &r.sleeping[r.me]
	r.unmap = func() {
		if r.Unmapped != nil {
			r.Unmapped()
		}
		release()
	}
	c.Attach(&r.unmap)
	return r
}

// Close unmaps the region in this process.
func (r *Region) Close() { r.comm.Detach(&r.unmap) }

// Publish stores to a counter in the region, after all earlier writes, and wakes whoever awaits it.
func (r *Region) Publish(counter *atomic.Uint64, value uint64) {
	r.PublishTo(ch4.AnySource, counter, value)
}

// PublishTo is like Publish, but wakes only the given member, or all for AnySource.
func (r *Region) PublishTo(member int, counter *atomic.Uint64, value uint64) {
	mem.Edge()
	// An atomic store would first wait for those writes, and let a polling reader take the line away in between.
	mem.StoreRelease64(counter, value)
	mem.Fence() // a member says that it sleeps before it looks for the last time, so one of the two sees the other
	if r.sleepers.All.Load() != 0 {
		r.wake(member)
	}
}

// Wake follows any other atomic change to a counter that a member may await.
func (r *Region) Wake() {
	if r.sleepers.All.Load() != 0 {
		r.wake(ch4.AnySource)
	}
}

func (r *Region) wake(only int) {
	for i, member := range r.members {
		if r.sleeping[i].Load() != 0 && (only == ch4.AnySource || only == member) {
			r.comm.Wake(member)
		}
	}
}

// Await returns when a counter in the region has reached want. It fails if the
// communicator is revoked, or if the member that is to advance the counter is gone.
// For AnySource, that is a death of any member.
func (r *Region) Await(ctx context.Context, counter *atomic.Uint64, want uint64, from int) (err error) {
	// Ranks in lockstep go at the pace of the fullest core, and as they never sleep, the
	// scheduler is slow to even the cores out.
	const spreadEvery = 64
	if counter.Load() < want {
		if r.comm.Device().Crowded() && r.waits.Add(1)%spreadEvery == 1 && r.spreads() {
			topology.SpreadOut(r.me, len(r.members))
		}
		if !r.soonPolling(counter, want) {
			err = r.comm.AwaitCounter(ctx, r.Wait(counter, want, from))
		}
	}
	mem.Edge()
	return err
}

// soonPolling is the short wait of Await. It polls if this rank has an inbox, since the member that it
// waits for may be waiting there.
func (r *Region) soonPolling(counter *atomic.Uint64, want uint64) bool {
	device := r.comm.Device()
	if !device.HasInboxes() {
		return r.Soon(counter, want, math.MaxInt)
	}
	for b := device.Backoff(); counter.Load() < want; {
		device.Progress()
		if counter.Load() < want && !b.Wait() {
			return false
		}
	}
	return true
}

// Wait describes an Await to the device.
func (r *Region) Wait(counter *atomic.Uint64, want uint64, from int) ch4.CounterWait {
	return ch4.CounterWait{Counter: counter, Want: want, From: from, Tag: r.Tag, Sleepers: &r.sleepers}
}

// CoreMates returns the places of the members that [Region.Await] keeps on this one's core, itself
// included. There are none unless the members are all of the host's ranks, unbound, and outnumber its cores.
func (r *Region) CoreMates() (mates ch4.Span) {
	if cores := r.comm.Device().Cores(); len(r.members) > cores && cores == runtime.NumCPU() && r.spreads() {
		mates.Start, mates.Size = topology.SameCore(r.me, len(r.members), cores)
	}
	return mates
}

// spreads reports whether the members are all of the host's ranks, and this one may move among their cores.
func (r *Region) spreads() bool {
	d := r.comm.Device()
	return len(r.members) == d.LocalSize() && topology.Unbound(d.Cores())
}

// Soon reports whether a counter that was just seen below want reaches it within a short wait of
// at most so many tries. It pauses first: another load at once would only hold up the writer.
func (r *Region) Soon(counter *atomic.Uint64, want uint64, tries int) bool {
	for b := r.comm.Device().Backoff(); tries > 0 && b.Wait(); tries-- {
		if counter.Load() >= want {
			return true
		}
	}
	return false
}

package coll

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/methane/methane/core/coll/shm"
	"github.com/methane/methane/core/region"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// A level on one host starts with messages, so that making a communicator stays cheap. It gets a
// shared collective buffer once it has proved busy, and data buffers when it first needs them.
// Each is a collective step. If any rank cannot have the memory, all go on with messages.

// What this process's levels have taken.
var bufferCount, dataBytes atomic.Int64

// A retry counts the occasions for getting shared memory, and spaces out the attempts.
type retry struct{ occasions, next int }

func (r *retry) due(first int) bool {
	r.occasions++
	if r.occasions < max(r.next, first) {
		return false
	}
	r.next = 16 * r.occasions
	return true
}

// onThisHost returns the level that may have a buffer: l, or its ranks on this host.
func (l *level) onThisHost() *level {
	if l.hosts != nil {
		return &l.hosts.local
	}
	return l
}

func (l *level) addBuffer() {
	// The number of flag slots is how far a rank that only sends may run ahead.
	depth := 16
	oversubscribed := l.anybody(l.Comm.Device().Crowded())
	if oversubscribed {
		depth *= 2
	}
	if r := l.newRegion(shm.FlagBytes(depth), &bufferCount, 1, tune.CollBuffers); r != nil {
		l.buffer = shm.New(l.State, l.Ranks, r, depth, r.CoreMates())
		l.room, l.oversubscribed = shm.SlotData, oversubscribed
	}
}

// addDataBuffers follows a barrier, as it would hang if the ranks' arguments differed.
func (l *level) addDataBuffers() bool {
	if l.Err != nil || !l.forData.due(1) {
		return false
	}
	size := shm.DataBytes()
	if r := l.newRegion(size, &dataBytes, size, tune.CollDataBudget); r != nil {
		l.buffer.AddData(r)
		l.room = tune.CollDataBuffer
	}
	return l.hasData()
}

// newRegion returns a region with size bytes for each rank, or nil on all ranks if any of them
// cannot have it, or cannot add cost to its account within the limit.
func (l *level) newRegion(size int, account *atomic.Int64, cost, limit int) *region.Region {
	if l.Persistent { // a program may make any number, and must not starve its communicators
		limit /= 2
	}
	refund := func() { account.Add(-int64(cost)) }
	tooMuch := account.Add(int64(cost)) > int64(limit)
	if l.anybody(tooMuch || !l.Comm.Device().SharesMemory()) || l.Err != nil {
		refund()
		return nil
	}
	members := make([]int, l.Size)
	for rank := range members {
		members[rank] = l.Member(rank)
	}
	r, err := region.New(l.Ctx, l.Comm, members, l.Tag, l.Size*size)
	if err != nil {
		refund()
		if !errors.Is(err, fault.NoMemory) {
			l.Fail(err)
		}
		return nil
	}
	r.Unmapped = refund
	if l.Persistent { // closing it is optional, and it is reachable while in flight
		cleanup := runtime.AddCleanup(l.State, (*region.Region).Close, r)
		r.Unmapped = func() {
			refund()
			cleanup.Stop()
		}
	}
	return r
}

// anybody reports whether any rank says yes.
func (l *level) anybody(yes bool) bool {
	var mine uint64
	if yes {
		mine = 1
	}
	return slices.Contains(l.AllgatherWords(mine), 1)
}

package coll

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/methane/methane/core/coll/shm"
	"github.com/methane/methane/core/region"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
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
	// The number of flag slots is how far a rank that only sends may run ahead. Ranks that take turns
	// on the cores get twice as many. Others never touch the memory for those.
	const most = 32
	r, oversubscribed := l.newRegion(shm.FlagBytes(most), &bufferCount, 1, tune.CollBuffers)
	if r == nil {
		return
	}
	depth := most / 2
	if oversubscribed {
		depth = most
	}
	l.buffer = shm.New(l.State, l.Ranks, r, depth, r.CoreMates())
	l.room, l.oversubscribed = shm.SlotData, oversubscribed
}

// addDataBuffers follows a barrier, as it would hang if the ranks' arguments differed.
func (l *level) addDataBuffers() bool {
	if l.Err != nil || !l.forData.due(1) {
		return false
	}
	size := shm.DataBytes()
	if r, _ := l.newRegion(size, &dataBytes, size, tune.CollDataBudget); r != nil {
		l.buffer.AddData(r)
		l.room = tune.CollDataBuffer
	}
	return l.hasData()
}

// newRegion returns a region with size bytes for each rank, or nil on all ranks if any of them
// cannot have it, or cannot add cost to its account within the limit.
func (l *level) newRegion(size int, account *atomic.Int64, cost, limit int) (_ *region.Region, oversubscribed bool) {
	if l.Persistent { // a program may make any number, and must not starve its communicators
		limit /= 2
	}
	refund := func() { account.Add(-int64(cost)) }
	r, oversubscribed := l.share(l.Size*size, account.Add(int64(cost)) <= int64(limit))
	if r == nil {
		refund()
		return nil, false
	}
	r.Unmapped = refund
	if l.Persistent { // closing it is optional, and it is reachable while in flight
		cleanup := runtime.AddCleanup(l.State, (*region.Region).Close, r)
		r.Unmapped = func() {
			refund()
			cleanup.Stop()
		}
	}
	return r, oversubscribed
}

// share returns a region if all ranks are willing, and whether any has found its host oversubscribed.
// One allgather settles both, and is all that it takes while the host's pool has room.
func (l *level) share(size int, willing bool) (r *region.Region, oversubscribed bool) {
	const refuses, crowded = 1, 2 // in the region.SpareBits
	members := make([]int, l.Size)
	for rank := range members {
		members[rank] = l.Member(rank)
	}
	reservation := region.Reserve(l.Comm, members, size)
	mine, d := reservation.Word(), l.Comm.Device()
	if !willing || !d.SharesMemory() {
		mine |= refuses
	}
	if d.Crowded() {
		mine |= crowded
	}
	words := mem.Cast[region.Word](l.AllgatherWords(uint64(mine)))
	var anybody region.Word
	for _, word := range words {
		anybody |= word
	}
	switch {
	case l.Err != nil:
		reservation.Abandon()
		return nil, false
	case anybody&refuses != 0:
		reservation.Cancel()
		return nil, false
	}
	if r = reservation.Take(words); r == nil {
		var err error
		if r, err = region.New(l.Ctx, l.Comm, members, l.Tag, size); !errors.Is(err, fault.NoMemory) {
			l.Fail(err)
		}
	}
	return r, anybody&crowded != 0
}

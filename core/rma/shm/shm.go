// Package shm is shared-memory RMA. All parts of the window lie in one region that every rank
// maps, and an origin works on the target's memory itself, so each access is complete when its call
// returns. The region holds, in this order:
//
//	for each target, a control block with its two locks (lock.go)
//	for each origin, its lock state at every target (lock.go)
//	for each target, the bitmap of its atomic lines (atomic.go)
//	the parts of the window
//
// A rank may hold a target's window lock while it takes the accumulate lock, never the reverse.
package shm

import (
	"context"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/region"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/internal/mem"
)

// A Target is one rank's part of the window, as this process reaches it.
type Target struct {
	Base mem.Pointer

	control     *control
	atomicLines []atomic.Uint64
	rank        int
	*window
}

// A window is what this process's targets have in common.
type window struct {
	comm       *ch4.Comm
	region     *region.Region
	me         int
	lockStates [][]atomic.Uint64 // by origin, and then by target
	fail       func(operation string, err error) error
}

const page = 4096

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// New maps parts of the given sizes, one for each rank of c, and is collective. With spread, each
// part starts on a page of its own. fail revokes the window when a wait for a lock has failed.
func New(
	k *coll.Call, c *ch4.Comm, sizes []int, spread bool, fail func(string, error) error,
) ([]Target, error) {
	ranks := len(sizes)
	members, bitmaps, parts := make([]int, ranks), make([]int, ranks), make([]int, ranks)
	states := ranks * mem.SizeOf[control]()
	row := roundUp(ranks*wordBytes, 2*line) // no two origins share a line
	end := states + ranks*row
	for rank, size := range sizes {
		members[rank] = rank
		bitmaps[rank] = end
		end += bitmapWords(size) * wordBytes
	}
	for rank, size := range sizes {
		if spread || rank == 0 {
			end = roundUp(end, page)
		}
		parts[rank] = end
		end += size
	}
	// The extra byte gives an empty last part an address.
	shared, err := region.New(k.Context(), c, members, k.Tag(), end+1)
	if err != nil {
		return nil, err
	}
	w := &window{comm: c, region: shared, me: c.Rank(), fail: fail}
	w.lockStates = make([][]atomic.Uint64, ranks)
	targets := make([]Target, ranks)
	for rank, size := range sizes {
		w.lockStates[rank] = mem.View[atomic.Uint64](shared.Memory, states+rank*row, ranks)
		targets[rank] = Target{
			Base:        mem.Base(shared.Memory[parts[rank]:]),
			rank:        rank,
			window:      w,
			control:     &mem.View[control](shared.Memory, 0, ranks)[rank],
			atomicLines: mem.View[atomic.Uint64](shared.Memory, bitmaps[rank], bitmapWords(size)),
		}
	}
	return targets, nil
}

// Issue carries out an access at a place that has been checked. It never needs a request.
func (t *Target) Issue(ctx context.Context, a access.Access, at access.Place) (ch4.Request, error) {
	if a.Kind >= access.Accumulate {
		return ch4.Request{}, t.update(ctx, &a, at)
	}
	a.Copy(at.In(t.Base))
	return ch4.Request{}, nil
}

// Package rma holds MPI's one-sided communication. It is untyped, and serves every front end.
//
// A window whose memory the runtime allocates, and whose ranks share a host, is direct:
// it lies in one shared region, and an access is a load, a store or an atomic instruction
// (atomic.go, ticket.go). Any other window sends its accesses (origin.go, wire.go) to a
// server at the target (server.go), which works on while the target computes.
//
// A call that its context ends in mid-wait leaves work half done at the target, so it
// revokes the window. So does the death of a rank that a fence or a start waits for, or that
// holds a lock which another wants. A rank whose call has failed so opens no more epochs.
package rma

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/region"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/shmmod"
)

// A Flavor says where a window's memory comes from.
type Flavor uint8

// The flavors.
const (
	Allocated Flavor = iota // the runtime, zeroed and aligned to a page (MPI_Win_allocate)
	Shared                  // the same, and every rank maps all of it (MPI_Win_allocate_shared)
	User                    // the caller (MPI_Win_create)
	Dynamic                 // [Window.Attach] (MPI_Win_create_dynamic)
)

// A Spec describes one rank's part of a window.
type Spec struct {
	Flavor Flavor
	Base   unsafe.Pointer // of a User window
	Size   int            // in bytes; 0 for a Dynamic window
	Unit   int            // the bytes in one step of a displacement
	// Spread lets the parts of a Shared window start on pages of their own, if all ranks
	// ask for it. Otherwise each follows the last (alloc_shared_noncontig).
	Spread bool
	// Element is any number that all ranks must agree on, such as a type's signature.
	Element uint64
	Err     error // a bad argument that the front end has found
}

// A Window is memory that the ranks of a communicator expose to each other. Its methods
// are safe from any goroutine, but none may be running when it is freed.
type Window struct {
	targets []target
	direct  bool
	epochs  epochs
	copies  atomic.Bool // there has been a put or a get; updates are barriers themselves
	groups  groups

	comm   *coll.Comm
	me     int
	flavor Flavor

	region  *region.Region // if the memory is shared
	private shmmod.Segment // if it is allocated, and not shared

	updating sync.Mutex // in place of the region's latches, if the window is not direct
	attached attachments
	server   *server // if it is not direct
}

// A target is one rank's part of the window.
type target struct {
	base       unsafe.Pointer // nil unless it is mapped here
	size, unit int
	grant      atomic.Uint32 // how it is open

	control *control        // if the window is direct
	hot     []atomic.Uint64 // likewise
	stands  []atomic.Uint64 // likewise: this rank's, at each part
	stand   *atomic.Uint64  // likewise: this process's, at this part
	link    atomic.Pointer[link]
}

var wire = binary.LittleEndian

// A ballot is what each rank tells the others when a window is made.
type ballot struct {
	Size, Unit           int64
	Host, Element        uint64
	Flavor               Flavor
	Spread, SharesMemory bool
}

// New makes a window, and is collective. Memory that cannot be had is fault.NoMemory on
// all ranks, and c stays usable.
func New(ctx context.Context, c *coll.Comm, spec Spec) (*Window, error) {
	if err := spec.check(c); err != nil {
		return nil, c.Run(ctx, "window", func(*coll.Call) error { return err })
	}
	own, err := construct.Dup(ctx, c, "window")
	if err != nil {
		return nil, err
	}
	// The hold keeps the region mapped until Free, even past the end of the session.
	if err := own.Hold(ch4.Service); err != nil {
		return nil, errors.Join(err, own.Close())
	}
	w := &Window{comm: coll.New(own, false), me: own.Rank(), flavor: spec.Flavor, targets: make([]target, own.Local().Size)}
	if err := w.comm.Run(ctx, "window", func(k *coll.Call) error { return w.build(k, spec) }); err != nil {
		w.release()
		return nil, err
	}
	if !w.direct {
		w.startServer()
	}
	return w, nil
}

func (s Spec) check(c *coll.Comm) error {
	switch {
	case s.Err != nil:
		return s.Err
	case c.IsInter():
		return fault.Arg.Errorf("a window needs an intracommunicator; merge this one first")
	case s.Size < 0:
		return fault.Count.Errorf("the size is %d bytes", s.Size)
	case s.Unit <= 0:
		return fault.Arg.Errorf("the displacement unit is %d bytes", s.Unit)
	}
	return nil
}

// build is collective over the window's own communicator.
func (w *Window) build(k *coll.Call, spec Spec) error {
	device := w.comm.Device()
	mine := ballot{int64(spec.Size), int64(spec.Unit), device.Host(), spec.Element, spec.Flavor, spec.Spread, device.SharesMemory()}
	ballots, err := coll.Exchange(k, mine)
	if err != nil {
		return err
	}
	oneHost, sharesMemory, spread := true, true, true
	total, onThisHost := 0, 0
	for rank, b := range ballots {
		if b.Flavor != ballots[0].Flavor || b.Element != ballots[0].Element || b.Size < 0 || b.Unit <= 0 {
			return coll.Agreed(fault.Mismatch.Errorf("ranks 0 and %d make windows of different kinds or element types", rank))
		}
		w.targets[rank].size, w.targets[rank].unit = int(b.Size), int(b.Unit)
		oneHost, sharesMemory, spread = oneHost && b.Host == mine.Host, sharesMemory && b.SharesMemory, spread && b.Spread
		if spec.Flavor > Shared {
			continue
		}
		if b.Size > maxAllocation-int64(total) {
			return coll.Agreed(fault.NoMemory.Errorf("rank %d wants %d bytes", rank, b.Size))
		}
		if total += int(b.Size); b.Host == mine.Host {
			onThisHost += int(b.Size)
		}
	}
	direct := oneHost && sharesMemory && len(ballots) <= maxDirectRanks
	switch spec.Flavor {
	case Shared:
		if !oneHost {
			return coll.Agreed(fault.Flavor.Errorf("the ranks of a shared window must be on one host"))
		}
		return w.share(k, direct, spread)
	case Allocated:
		if direct {
			return w.share(k, true, true)
		}
		return w.allocate(k, total, onThisHost)
	case User:
		w.targets[w.me].base = spec.Base
	case Dynamic:
	}
	return nil
}

const (
	page          = 4096
	maxAllocation = math.MaxInt / 4 // leaves room for padding and bookkeeping
)

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// share puts all parts in one region: the controls, the stands, the maps of hot lines, and the memory.
func (w *Window) share(k *coll.Call, direct, spread bool) error {
	members, maps, parts := make([]int, len(w.targets)), make([]int, len(w.targets)), make([]int, len(w.targets))
	firstRow, row := len(w.targets)*int(unsafe.Sizeof(control{})), standWords(len(w.targets))
	end := firstRow + len(w.targets)*row*wordBytes
	for rank := range w.targets {
		members[rank], maps[rank] = rank, end
		end += 8 * hotWords(w.targets[rank].size)
	}
	for rank := range w.targets {
		if spread || rank == 0 {
			end = roundUp(end, page)
		}
		parts[rank] = end
		end += w.targets[rank].size
	}
	// The extra byte gives an empty last part an address.
	shared, err := region.New(k.Context(), w.comm.Comm, members, k.Tag(), end+1)
	if errors.Is(err, fault.NoMemory) {
		return coll.Agreed(err)
	} else if err != nil {
		return err
	}
	w.region, w.direct = shared, direct
	controls := mem.View[control](shared.Memory, 0, len(w.targets))
	stands := mem.View[atomic.Uint64](shared.Memory, firstRow, len(w.targets)*row)
	for rank := range w.targets {
		t := &w.targets[rank]
		if t.base = unsafe.Pointer(&shared.Memory[parts[rank]]); direct {
			t.control, t.hot = &controls[rank], mem.View[atomic.Uint64](shared.Memory, maps[rank], hotWords(t.size))
			t.stands, t.stand = stands[rank*row:][:row], &stands[w.me*row+rank]
		}
	}
	return nil
}

// allocate gives each rank memory of its own.
func (w *Window) allocate(k *coll.Call, total, onThisHost int) (err error) {
	// Ranks that each fit may not fit together, so they look before any of them takes.
	if total >= 4<<20 {
		if room := topology.MemoryHeadroom(); int64(onThisHost) > room {
			err = fault.NoMemory.Errorf("%d bytes wanted on one host, %d available", onThisHost, room)
		}
		if err := k.Unanimous(err); err != nil {
			return err
		}
	}
	if t := &w.targets[w.me]; t.size > 0 {
		segment, file, err := shmmod.NewSparseSegment(k.Context(), t.size)
		if err != nil {
			return k.Unanimous(err)
		}
		file.Close()
		w.private, t.base = segment, unsafe.Pointer(&segment[0])
	}
	return k.Unanimous(nil)
}

// Comm returns the window's own communicator, for its name, group and ranks.
func (w *Window) Comm() *ch4.Comm { return w.comm.Comm }

// Flavor returns the flavor that the window was made with.
func (w *Window) Flavor() Flavor { return w.flavor }

// Part describes a rank's memory (MPI_Win_shared_query). Base is nil unless this process
// can load from it: its own part, any of a Shared window, and any of an Allocated one that
// is direct.
func (w *Window) Part(rank int) (base unsafe.Pointer, size, unit int, err error) {
	t, err := w.target(rank)
	if err != nil {
		return nil, 0, 0, err
	}
	return t.base, t.size, t.unit, nil
}

var errFreed = fault.Closed.Errorf("the window has been freed")

func (w *Window) target(rank int) (*target, error) {
	if w.epochs.has(freed) {
		return nil, errFreed
	}
	if uint(rank) >= uint(len(w.targets)) {
		return nil, fault.Rank.Errorf("%d is not between 0 and %d", rank, len(w.targets)-1)
	}
	return &w.targets[rank], nil
}

// Free completes this rank's accesses, waits for the other ranks, and releases the
// window. It is collective. With a lock, a start or a post still open it returns
// fault.Epoch and does nothing; after any other error the window is gone all the same.
func (w *Window) Free(ctx context.Context) error {
	if err := w.checkQuiet(); err != nil {
		return err
	}
	err := w.meet(ctx)
	w.release()
	return err
}

// Abandon revokes the window, so that no rank waits for this one, and releases it here.
func (w *Window) Abandon(cause error) {
	if !w.epochs.has(freed) {
		w.comm.Revoke(cause)
		_ = w.flushEach(context.Background(), false, everyPart) // which only collects what the revocation ended
		w.release()
	}
}

func (w *Window) release() {
	if w.epochs.Swap(freed)&freed != 0 {
		return
	}
	for rank := range w.targets {
		w.targets[rank].grant.Store(closed)
	}
	w.groups.abandon()
	if w.server != nil {
		w.server.stop()
	}
	w.private.Unmap()
	_ = w.comm.Close() // its user plane is never used, so nothing can have leaked
	w.comm.Release()
}

// fail revokes the window, and returns err. This rank is then out of step with the others,
// and what it did in a new epoch could land in one that they are still in.
func (w *Window) fail(operation string, err error) error {
	w.comm.RevokeAfter(operation, err)
	w.epochs.Or(outOfStep)
	return err
}

// interrupted is fail, if err is the context's or a revocation.
func (w *Window) interrupted(ctx context.Context, err error) error {
	if err != nil && (errors.Is(err, fault.Revoked) || ctx.Err() != nil && errors.Is(err, ctx.Err())) {
		return w.fail("a one-sided call", err)
	}
	return err
}

package rma

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/core/rma/am"
	"github.com/methane/methane/core/rma/shm"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/shmmod"
)

// A backend is the way to one target's memory. The window has checked the epoch and the
// bounds before it calls one.
type backend interface {
	// Issue starts an access. It takes the access by value, or the interface would make it escape
	// to the heap. The request is the zero one unless it was asked for and there is a wait.
	Issue(context.Context, access.Access, access.Place) (ch4.Request, error)
}

// A remoteBackend is one whose accesses and unlocks go on after their calls. Starting and waiting
// are separate, so that the round trips to many targets overlap.
type remoteBackend interface {
	backend
	Lock(ctx context.Context, exclusive bool) error
	Unlock()
	// TryLock asks for a shared lock that needs no wait. A call of Granted must follow.
	TryLock()
	Granted(context.Context) bool
	// Reachable returns an error if the target is known to have gone, or the window to be revoked.
	Reachable() error
	// Flush starts to complete all accesses at the target.
	Flush()
	// Wait returns when all that has been started is complete at the origin.
	Wait(context.Context) error
}

// A target is one rank's part of the window.
type target struct {
	size, unit int
	epoch      atomic.Uint32 // a targetEpoch
	// One of mapped and remote is set, and backend is the same. The fast paths call mapped directly.
	mapped  *shm.Target
	remote  remoteBackend
	backend backend
	lock    *shm.Target // has the window lock, unless that goes by messages
	base    mem.Pointer // nil unless this process maps the part
}

// A part is what each rank tells the others when a window is made.
type part struct {
	Size, Unit   int
	Element      datatype.Signature
	Flavor       Flavor
	Spread       bool
	Host         uint64
	SharesMemory bool
	Memory       shmmod.Exposure // of a User window
}

const maxAllocation = math.MaxInt / 4 // leaves room for padding and bookkeeping

// A plan is what follows from the parts of all ranks.
type plan struct {
	sizes             []int
	total, onThisHost int  // bytes
	oneHost           bool // all ranks can map one region
	useShm            bool // and the runtime allocates the parts, so they can lie in it
	spread            bool // each part starts on a page of its own
}

// newPlan fails on all ranks or on none, since all have the same parts.
func newPlan(parts []part, mine part) (plan, error) {
	all, element := plan{oneHost: len(parts) <= shm.MaxRanks, spread: true}, datatype.Any
	for rank, p := range parts {
		element = cmp.Or(element, p.Element)
		switch {
		case p.Flavor != parts[0].Flavor || !p.Element.Matches(element) || p.Size < 0 || p.Unit <= 0:
			return all, fault.Mismatch.Errorf("rank %d makes a window of another kind or element type",
				rank)
		case p.Flavor == Shared && p.Host != parts[0].Host:
			return all, fault.Flavor.Errorf("the ranks of a shared window must be on one host")
		case p.Flavor <= Shared && p.Size > maxAllocation-all.total:
			return all, fault.NoMemory.Errorf("rank %d wants %d bytes", rank, p.Size)
		case p.Host == mine.Host:
			all.onThisHost += p.Size
		}
		all.sizes = append(all.sizes, p.Size)
		all.total += p.Size
		all.oneHost = all.oneHost && p.Host == mine.Host && p.SharesMemory
		all.spread = all.spread && (p.Spread || p.Flavor == Allocated)
	}
	all.useShm = all.oneHost && mine.Flavor <= Shared
	return all, nil
}

// connect gets the window's memory, and chooses the backend of each target. It is collective over
// the window's own communicator.
//
// All origins must reach a target's lock and updates in the same way, or those would not exclude
// each other. So shared-memory RMA needs every rank to map the target's part.
func (w *Window) connect(k *coll.Call, spec Spec) error {
	c, d := w.comm.Comm, w.comm.Device()
	mine := part{
		spec.Size, spec.Unit, spec.Element, spec.Flavor, spec.Spread,
		d.Host(), d.SharesMemory(), shmmod.Expose(spec.Base),
	}
	parts, err := coll.Exchange(k, mine)
	if err != nil {
		return err
	}
	all, err := newPlan(parts, mine)
	if err != nil {
		return coll.Agreed(err)
	}
	own := &am.Memory{Base: spec.Base, Size: spec.Size, Dynamic: spec.Flavor == Dynamic}
	var mapped, controls []shm.Target
	switch {
	case all.useShm || spec.Flavor == Shared:
		mapped, err = shm.New(k, c, all.sizes, all.spread, w.epochs.fail)
	case spec.Flavor == Allocated:
		own.Base, err = all.allocate(k, c)
	case all.oneHost && len(parts) > 1:
		controls, err = w.shareControls(k, len(parts))
	}
	if errors.Is(err, fault.NoMemory) {
		return coll.Agreed(err)
	} else if err != nil {
		return err
	}

	w.targets = make([]target, len(parts))
	w.targets[c.Rank()].base = own.Base
	origins := make([]*am.Origin, len(parts))
	interrupted := w.epochs.interrupted
	for rank, p := range parts {
		t := &w.targets[rank]
		t.size, t.unit = p.Size, p.Unit
		if mapped != nil {
			t.base = mapped[rank].Base
		}
		if all.useShm {
			t.mapped = &mapped[rank]
			t.backend, t.lock = t.mapped, t.mapped
		} else {
			origins[rank] = am.NewOrigin(c, rank, own, interrupted)
			t.backend, t.remote = origins[rank], origins[rank]
			w.remote = append(w.remote, t)
		}
	}
	if !all.useShm {
		own.Base = w.targets[c.Rank()].base
		w.am = am.Serve(c, own, w.useControls(controls, parts, own, origins))
	}
	return nil
}

// allocate gives each rank memory of its own, which goes with c, or else fails on all.
func (p *plan) allocate(k *coll.Call, c *ch4.Comm) (_ mem.Pointer, err error) {
	// Ranks that each fit on a host may not fit together, so all look before any of them allocates.
	if p.total >= tune.RMAHeadroomBytes {
		if room := topology.MemoryHeadroom(); int64(p.onThisHost) > room {
			err = fault.NoMemory.Errorf("%d bytes wanted on one host, %d available",
				p.onThisHost, room)
		}
		if err := k.Unanimous(err); err != nil {
			return nil, err
		}
	}
	var segment shmmod.Segment
	if size := p.sizes[c.Rank()]; size > 0 {
		var file *os.File
		segment, file, err = shmmod.NewSparseSegment(k.Context(), size)
		file.Close()
		c.Attach(new(func() { segment.Unmap() }))
	}
	return mem.Base(segment), k.Unanimous(err)
}

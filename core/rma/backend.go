package rma

import (
	"context"
	"errors"
	"math"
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

// A backend is the way to one target's memory and lock. The window has checked the epoch and the
// bounds before it calls one.
type backend interface {
	// Issue starts an access. It takes the access by value, or the interface would make it escape
	// to the heap. The request is the zero one unless it was asked for and there is a wait.
	Issue(context.Context, access.Access, access.Place, access.Completion) (ch4.Request, error)
	Lock(ctx context.Context, exclusive bool) error
	Unlock()
}

// A remoteBackend is one whose accesses and unlocks go on after their calls. Starting and waiting
// are separate, so that the round trips to many targets overlap.
type remoteBackend interface {
	backend
	// TryLock asks for a shared lock that needs no wait. The caller must call granted, once.
	TryLock() (granted func(context.Context) bool)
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
	base    mem.Pointer // nil unless this process maps the part
}

// A part is what each rank tells the others when a window is made.
type part struct {
	Size, Unit           int
	Host                 uint64
	Element              datatype.Signature
	Flavor               Flavor
	Spread, SharesMemory bool
}

// A survey sums up the parts of all ranks.
type survey struct {
	sizes                         []int
	total, onThisHost             int // bytes to allocate
	oneHost, sharesMemory, spread bool
}

const maxAllocation = math.MaxInt / 4 // leaves room for padding and bookkeeping

// surveyParts fails on all ranks or on none, since all have the same parts.
func surveyParts(parts []part, mine part) (survey, error) {
	s := survey{oneHost: true, sharesMemory: true, spread: true}
	typed := 0 // the first rank that names an element type
	for rank, p := range parts {
		if parts[typed].Element == datatype.Any {
			typed = rank
		}
		if p.Flavor != parts[0].Flavor || !p.Element.Matches(parts[typed].Element) || p.Size < 0 || p.Unit <= 0 {
			return s, fault.Mismatch.Errorf("rank %d makes a window of another kind or element type than the ranks before it", rank)
		}
		s.sizes = append(s.sizes, p.Size)
		s.oneHost = s.oneHost && p.Host == mine.Host
		s.sharesMemory = s.sharesMemory && p.SharesMemory
		s.spread = s.spread && p.Spread
		if p.Flavor <= Shared && p.Size > maxAllocation-s.total {
			return s, fault.NoMemory.Errorf("rank %d wants %d bytes", rank, p.Size)
		}
		s.total += p.Size
		if p.Host == mine.Host {
			s.onThisHost += p.Size
		}
	}
	if mine.Flavor == Shared && !s.oneHost {
		return s, fault.Flavor.Errorf("the ranks of a shared window must be on one host")
	}
	return s, nil
}

// connect gets the window's memory, and chooses the backend of each target. It is collective over
// the window's own communicator.
//
// All origins must reach a target's lock and updates in the same way, or those would not exclude
// each other. So shared-memory RMA needs every rank to map the target's part.
func (w *Window) connect(k *coll.Call, spec Spec) error {
	c := w.comm.Comm
	mine := part{spec.Size, spec.Unit, c.Device().Host(), spec.Element, spec.Flavor, spec.Spread, c.Device().SharesMemory()}
	parts, err := coll.Exchange(k, mine)
	if err != nil {
		return err
	}
	s, err := surveyParts(parts, mine)
	if err != nil {
		return coll.Agreed(err)
	}
	useShm := spec.Flavor <= Shared && s.oneHost && s.sharesMemory && len(parts) <= shm.MaxRanks
	own := &am.Memory{Base: spec.Base, Size: spec.Size, Dynamic: spec.Flavor == Dynamic}
	var mapped []shm.Target
	if useShm || spec.Flavor == Shared {
		mapped, err = shm.New(k.Context(), c, k.Tag(), s.sizes, s.spread || spec.Flavor == Allocated, w.epochs.fail)
	} else if spec.Flavor == Allocated {
		w.private, err = allocate(k, spec.Size, s)
		own.Base = mem.Base(w.private)
	}
	if errors.Is(err, fault.NoMemory) {
		return coll.Agreed(err)
	} else if err != nil {
		return err
	}

	w.targets = make([]target, len(parts))
	w.targets[c.Rank()].base = own.Base
	interrupted := w.epochs.interrupted
	for rank, p := range parts {
		t := &w.targets[rank]
		t.size, t.unit = p.Size, p.Unit
		if mapped != nil {
			t.base = mapped[rank].Base
		}
		if useShm {
			t.mapped = &mapped[rank]
			t.backend = t.mapped
		} else {
			t.remote = am.NewOrigin(c, rank, own, interrupted)
			t.backend = t.remote
			w.remote = append(w.remote, t)
		}
	}
	if !useShm {
		own.Base = w.targets[c.Rank()].base
		w.am = am.Serve(c, own)
	}
	return nil
}

// allocate gives each rank memory of its own, or else fails on all.
func allocate(k *coll.Call, size int, s survey) (segment shmmod.Segment, err error) {
	// Ranks that each fit on a host may not fit together, so all look before any of them allocates.
	if s.total >= tune.RMAHeadroomBytes {
		if room := topology.MemoryHeadroom(); int64(s.onThisHost) > room {
			err = fault.NoMemory.Errorf("%d bytes wanted on one host, %d available", s.onThisHost, room)
		}
		if err := k.Unanimous(err); err != nil {
			return nil, err
		}
	}
	if size == 0 {
		return nil, k.Unanimous(nil)
	}
	segment, file, err := shmmod.NewSparseSegment(k.Context(), size)
	if err == nil {
		file.Close()
	}
	return segment, k.Unanimous(err)
}

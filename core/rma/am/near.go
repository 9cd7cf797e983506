package am

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/core/rma/cma"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// Near has the ways to a target on this host that need no message.
type Near struct {
	Inbox  *Inbox       // the target's
	Server *InboxServer // of this rank's own
	Direct *cma.Target  // nil in a dynamic window
}

// Gates are this rank's ends of those ways. Either may be nil. They last as long as the [Target], so
// that after a revocation all accesses become messages, and fail.
type Gates struct {
	Server *InboxServer
	Direct *cma.Window
}

// shut lets no more accesses begin.
func (g Gates) shut() {
	if g.Server != nil {
		g.Server.stopped.Store(true)
	}
	if g.Direct != nil {
		g.Direct.Close()
	}
}

// release also waits for those that have begun.
func (g Gates) release(c *ch4.Comm) {
	g.shut()
	c.CloseInbox()
	if g.Direct != nil {
		g.Direct.Release()
	}
}

// SetNear must come before the first access.
func (o *Origin) SetNear(near Near) { o.near = near }

// tryNear makes an access without a message, if that is possible and quicker. If it is not done, a and
// at say what is left of it.
//
//	                               the target polls     it does not
//	a short put or get             inbox                direct
//	a longer one                   direct               direct
//	one that both should copy      message              direct
//	an update                      inbox                message
//	a short access in a burst      message              as above
func (o *Origin) tryNear(ctx context.Context, a *access.Access, at *access.Place) (done bool, err error) {
	mustWait := a.Done == access.OnReturn && a.Kind.Fetches()
	if at.Size <= tune.RMABurstBytes && !mustWait && o.countInBurst() && o.near.Inbox.isAttended() {
		return false, nil
	}
	isUpdate := a.Kind >= access.Accumulate
	switch {
	case !suitsInbox(a, *at), isUpdate && o.busy.Load(): // an update must not overtake a message
	case !isUpdate && o.near.Direct != nil && o.comm.Device().Crowded(): // the target is unlikely to have a core
	case at.Size <= inboxData:
		done, err = o.tryInbox(ctx, a, *at)
	case !isUpdate && at.Size >= tune.RMAJointCopyMin && at.Size < tune.RMAJointCopyMax:
		probe := access.Access{Kind: access.Get, Dst: datatype.Bytes(o.probed[:])}
		if polls, err := o.tryInbox(ctx, &probe, access.Place{Offset: at.Offset, Size: 1}); polls || err != nil {
			return false, err
		}
	default:
		done, err = o.accumulateInPieces(ctx, a, at)
	}
	if done || err != nil || isUpdate || o.near.Direct == nil {
		return done, err
	}
	return o.near.Direct.Issue(a, *at), nil
}

// accumulateInPieces is for an access that is longer than the inbox.
func (o *Origin) accumulateInPieces(ctx context.Context, a *access.Access, at *access.Place) (bool, error) {
	// A dynamic window refuses an access as a whole.
	if a.Kind != access.Accumulate || !a.IsContiguous() || o.own.Dynamic {
		return false, nil
	}
	for at.Size > 0 {
		n := min(at.Size, pulledData) // a whole number of any scalar
		if done, err := o.tryInbox(ctx, a, access.Place{Offset: at.Offset, Size: n}); !done {
			return false, err
		}
		a.Src = datatype.Bytes(a.Src.Bytes()[n:])
		at.Offset, at.Size = at.Offset+n, at.Size-n
	}
	return true, nil
}

// countInBurst counts an access, and reports whether so many have come since the last Wait that
// they had better overlap, as messages do. Goroutines may lose each other's counts.
func (o *Origin) countInBurst() bool {
	n := o.burst.Load()
	if n >= uint64(tune.RMABurstAccesses) {
		return true
	}
	mem.StoreRelease64(&o.burst, n+1)
	return false
}

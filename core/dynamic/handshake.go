// Package dynamic joins groups that share no communicator: through a port, by spawning
// one of them, or through two leaders that have a communicator in common.
//
// All use one handshake, between the groups' roots. In each round the root gathers a
// part from every rank of its group, swaps the lot with the other root, and broadcasts
// both halves, or else what went wrong:
//
//  1. Cards: each process's name, secret and host.
//  2. Only if the hosts differ: the cards again, with network addresses.
//  3. Context ids, once every rank holds the address tables that the cards name.
package dynamic

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// A channel leads from one root to the other. Only a root uses its channel.
type channel interface {
	// swap sends this group's parts and returns the other's. The first call makes contact.
	swap(ctx context.Context, mine parts) (parts, error)
	// end takes the handshake's result. It is called once, even if there has been no swap.
	end(err error)
	// leads reports whether this group comes first among the new communicator's members.
	leads() bool
}

// A handshake is one rank's part in joining its group to another.
type handshake struct {
	operation  string
	comm       *coll.Comm
	root       int
	channel    channel
	connection *connection // nil unless the launcher is to know of the connection

	call    *coll.Call
	ctx     context.Context // for the root's dealings with the other root: it also ends at a revocation
	arrived atomic.Bool     // the whole group is known to be in the call
}

var (
	errAgain    = errors.New("try another partner")
	errNotIntra = fault.Arg.Errorf("not an intracommunicator")
)

// join returns the new intercommunicator. A failure to reach the other group, or the
// end of the root's context, is the same error on every rank, and leaves c usable.
func join(
	ctx context.Context, c *coll.Comm, operation string, root int, other channel, connection *connection,
) (inter *ch4.Comm, err error) {
	h := &handshake{
		operation:  operation,
		comm:       c,
		root:       root,
		channel:    other,
		connection: connection,
	}
	// The end of ctx is for the root to act on and report, so that all fail alike. Messages within the
	// group therefore have a context that ends only if the group has still not all arrived a while later.
	groupCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	giveUp := func() {
		if !h.arrived.Load() {
			cancel()
		}
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(tune.GroupArrival, giveUp) })()

	err = c.Run(groupCtx, operation, func(k *coll.Call) (err error) {
		switch {
		case c.IsInter():
			return coll.Agreed(errNotIntra)
		case !c.Local().Has(root):
			return fault.Rank.Errorf("the root %d is not between 0 and %d", root, c.Local().Size-1)
		case c.Rank() == root:
			var stop func()
			h.ctx, stop = whileUsable(ctx, c)
			defer stop()
		}
		h.call = k
		for err = errAgain; errors.Is(err, errAgain); {
			inter, err = h.run()
		}
		return err
	})
	if errors.Is(err, context.Canceled) && groupCtx.Err() != nil {
		err = fmt.Errorf("the rest of the group did not arrive: %w", ctx.Err())
	}
	if c.Rank() == root {
		other.end(err)
	}
	connection.finish(err)
	return inter, err
}

// whileUsable returns a context that also ends when c is revoked or its session closed. Those
// are the only ends of a receive that nobody will ever match.
func whileUsable(ctx context.Context, c *coll.Comm) (_ context.Context, stop func()) {
	usable, cancel := context.WithCancel(ctx)
	sentinel := c.Irecv(datatype.Buffer{}, ch4.AnySource, ch4.Service.Tag(math.MaxInt32))
	ended := sentinel.Done()
	go func() {
		<-ended
		cancel()
	}()
	return usable, func() {
		if !sentinel.Cancel() {
			_, _ = sentinel.Wait(context.Background()) // the handshake has met the same error
		}
	}
}

func (h *handshake) run() (*ch4.Comm, error) {
	// The first broadcast waits for the other group, so it cannot show that all of this one have come.
	if err := construct.Barrier(h.call, h.comm.Comm); err != nil {
		return nil, err
	}
	h.arrived.Store(true)
	cards, err := h.swapCards()
	if err != nil {
		return nil, err
	}
	d := h.comm.Device()
	var mine reservation
	members, err := d.Meet(context.WithoutCancel(h.call.Context()), cards)
	switch {
	case errors.Is(err, fault.Port): // perhaps on this rank alone
		mine.Refusal = err.Error()
	case err != nil:
		return nil, err
	default:
		defer d.ReleaseGroup(members)
	}

	h.connection.hold(cards)
	inter := d.NewComm()
	mine.Context = inter.ID()
	r, err := round(h, mine, func(all []reservation) error {
		return checkReservations(all, len(cards))
	})
	if err == nil {
		parent := h.comm.Comm
		if parent == d.Base() { // which the program knows as its world
			parent = d.World()
		}
		shape := ch4.Shape{Name: construct.Name(parent, h.operation), Members: members}
		shape.Boundary = len(r.Groups[0])
		shape.Me = r.Ours*shape.Boundary + h.comm.Rank()
		for _, p := range r.all() {
			shape.Contexts = append(shape.Contexts, p.Context)
		}
		err = inter.Bind(&shape)
	}
	if err != nil {
		_ = inter.Close() // nothing was promised a receive on it
		return nil, err
	}
	inter.ConnectRemote()
	return inter, nil
}

// swapCards returns the cards of both groups.
func (h *handshake) swapCards() (cards []ch4.Card, _ error) {
	d := h.comm.Device()
	for _, otherHosts := range []bool{false, true} {
		card, err := d.Card(otherHosts)
		if err != nil {
			return nil, err
		}
		r, err := round(h, hostCard{card, d.Host()}, checkCards)
		if err != nil {
			return nil, err
		}
		cards = cards[:0]
		oneHost := true
		for _, p := range r.all() {
			cards = append(cards, p.Card)
			oneHost = oneHost && p.Host == d.Host()
		}
		if oneHost {
			break
		}
	}
	return cards, nil
}

// round gathers, swaps and broadcasts. The root checks both groups' parts first, so that
// whatever the other root has sent, this group reaches one verdict.
func round[T any](h *handshake, mine T, check func(all []T) error) (r report[T], err error) {
	data, _ := json.Marshal(mine) // parts and reports have only types that it accepts
	gathered, err := h.call.GatherBlobs(h.root, data)
	if err != nil {
		return r, err
	}
	var failed error // which the root has first hand
	if h.comm.Rank() == h.root {
		ours := fmt.Appendf(nil, "[%s]", bytes.Join(gathered, []byte(",")))
		var theirs parts
		theirs, failed = h.channel.swap(h.ctx, ours)
		if failed == nil {
			r, failed = newReport(ours, theirs, h.channel.leads(), check)
		}
		if failed != nil {
			server, accepts := h.channel.(*acceptor)
			r = report[T]{Failure: newFailure(failed), Again: accepts && server.passOver(failed)}
		}
		data, _ = json.Marshal(r)
	}
	data, err = h.call.BcastBlob(h.root, data)
	if err == nil && h.comm.Rank() != h.root {
		err = json.Unmarshal(data, &r)
	}
	if err != nil || r.Failure == nil {
		return r, err
	}
	if r.Again {
		return r, errAgain
	}
	// In a group of one, no message has failed to say that the cause is a revocation.
	return r, coll.Agreed(cmp.Or[error](h.comm.Revoked(), failed, r.Failure))
}

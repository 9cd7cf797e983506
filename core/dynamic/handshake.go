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
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// A channel leads from one root to the other. Only roots have one.
type channel interface {
	// swap sends this group's parts and returns the other's. The first call makes contact.
	swap(ctx context.Context, mine parts) (parts, error)
	// end follows the last swap, with the handshake's result. It reports whether a
	// failure was only this partner's, so that the handshake can start again with another.
	end(err error) (again bool)
	// leads reports whether this group comes first among the new communicator's members.
	leads() bool
}

// A failedChannel is the channel of a root whose arguments are wrong.
type failedChannel struct{ err error }

func (b failedChannel) swap(context.Context, parts) (parts, error) { return nil, b.err }
func (failedChannel) end(error) bool                               { return false }
func (failedChannel) leads() bool                                  { return false }

// A handshake is one rank's part in joining its group to another.
type handshake struct {
	comm       *ch4.Comm
	call       *coll.Call
	root       int // a member index
	channel    channel
	caller     context.Context // the program's
	ctx        context.Context // for the root's dealings with the other root: it also ends at a revocation
	arrived    func()          // the whole group is known to be in the call
	connection *connection     // nil unless the launcher is to know of the connection
	ended      bool            // the channel has been told of a failure
}

var (
	errAgain    = errors.New("try another partner")
	errNotIntra = fault.Arg.Errorf("not an intracommunicator")
)

// join returns the new intercommunicator. A failure to reach the other group, or the
// end of the root's context, is the same error on every rank, and leaves c usable.
func join(
	ctx context.Context, c *coll.Comm, operation string, root int, connection *connection, open func() channel,
) (inter *ch4.Comm, err error) {
	if connection != nil {
		defer func() { connection.finish(err) }()
	}
	groupCtx, arrived, release := groupContext(ctx)
	defer release()
	err = c.Run(groupCtx, operation, func(k *coll.Call) (err error) {
		h := handshake{comm: c.Comm, call: k, root: c.Local().Start + root, caller: ctx, ctx: ctx}
		h.arrived, h.connection = arrived, connection
		if err := checkRoot(c.Comm, root); err != nil {
			return err
		}
		if h.root == c.Me() {
			var stop func()
			h.ctx, stop = whileUsable(ctx, c.Comm)
			defer stop()
			h.channel = open()
		}
		for err = errAgain; errors.Is(err, errAgain); {
			inter, err = h.run(operation)
		}
		return err
	})
	if errors.Is(err, context.Canceled) && groupCtx.Err() != nil {
		err = fmt.Errorf("the rest of the group did not arrive: %w", ctx.Err())
	}
	return inter, err
}

// whileUsable returns a context that also ends when c is revoked or its session closed. Those
// are the only ends of a receive that nobody will ever match.
func whileUsable(ctx context.Context, c *ch4.Comm) (_ context.Context, stop func()) {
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

func checkRoot(c *ch4.Comm, root int) error {
	if c.IsInter() {
		return coll.Agreed(errNotIntra)
	}
	if !c.Local().Has(root) {
		return fault.Rank.Errorf("the root %d is not between 0 and %d", root, c.Local().Size-1)
	}
	return nil
}

// groupContext returns the context for talk within the group. The end of ctx is for
// the root to act on and report, so that all fail alike. This context therefore ends only
// if the group has still not all arrived a while later.
func groupContext(ctx context.Context) (_ context.Context, arrived, release func()) {
	extended, cancel := context.WithCancel(context.WithoutCancel(ctx))
	waiting, arrived := context.WithCancel(extended)
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(tune.GroupArrival):
			cancel()
		case <-waiting.Done():
		}
	})
	return extended, arrived, func() {
		stop()
		cancel()
	}
}

func (h *handshake) run(operation string) (_ *ch4.Comm, err error) {
	h.ended = false
	defer func() {
		if h.channel != nil && !h.ended {
			h.channel.end(err)
		}
	}()
	// The first broadcast waits for the other group, so it cannot show that all of this one have come.
	if err := construct.Barrier(h.call, h.comm); err != nil {
		return nil, err
	}
	h.arrived()
	cards, err := h.swapCards()
	if err != nil {
		return nil, err
	}
	d := h.comm.Device()
	var mine reservation
	members, err := d.Meet(context.WithoutCancel(h.ctx), cards)
	switch {
	case errors.Is(err, fault.Port): // perhaps on this rank alone
		mine.Refusal = err.Error()
	case err != nil:
		return nil, err
	default:
		defer d.ReleaseGroup(members)
	}

	if h.connection != nil {
		h.connection.hold(cards)
	}
	inter := d.NewComm()
	mine.Context = inter.ID()
	r, err := round(h, mine, func(all []reservation) error { return checkReservations(all, len(cards)) })
	if err == nil {
		var contexts []uint64
		for _, p := range r.all() {
			contexts = append(contexts, p.Context)
		}
		boundary, parent := len(r.Groups[0]), h.comm
		if parent == d.Base() { // which the program knows as its world
			parent = d.World()
		}
		err = inter.Bind(&ch4.Shape{
			Name: construct.Name(parent, operation), Members: members,
			Me: r.Ours*boundary + h.comm.Rank(), Boundary: boundary, Contexts: contexts,
		})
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
		for _, i := range r.all() {
			cards, oneHost = append(cards, i.Card), oneHost && i.Host == d.Host()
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
	data, err := json.Marshal(mine)
	if err != nil {
		return r, err
	}
	gathered, err := h.call.GatherBlobs(h.comm.Local(), h.root, data)
	if err != nil {
		return r, err
	}
	var rootErr error
	if h.channel != nil {
		if r, rootErr = swap(h, gathered, check); rootErr != nil {
			r, h.ended = report[T]{Failure: newFailure(rootErr), Again: h.channel.end(rootErr)}, true
		}
		if data, err = json.Marshal(r); err != nil {
			return r, err
		}
	}
	if data, err = h.call.BcastBlob(h.comm.Local(), h.root, data); err != nil {
		return r, err
	}
	if rootErr != nil && h.caller.Err() == nil && h.ctx.Err() != nil {
		// The communicator is revoked or its session closed. In a group of one, no message has failed to say so.
		return r, cmp.Or(h.comm.Revoked(), rootErr)
	}
	if h.channel == nil {
		if err := json.Unmarshal(data, &r); err != nil {
			return r, err
		}
	}
	switch {
	case r.Again:
		return r, errAgain
	case rootErr != nil:
		return r, coll.Agreed(rootErr)
	case r.Failure != nil:
		return r, coll.Agreed(r.Failure)
	}
	return r, nil
}

func swap[T any](h *handshake, gathered [][]byte, check func([]T) error) (report[T], error) {
	ours := make(parts, len(gathered))
	for i := range ours {
		ours[i] = gathered[i]
	}
	theirs, err := h.channel.swap(h.ctx, ours)
	if err != nil {
		return report[T]{}, err
	}
	return newReport(ours, theirs, h.channel.leads(), check)
}

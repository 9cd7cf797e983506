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
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/coll"
	"github.com/methane/methane/ch4/construct"
	"github.com/methane/methane/internal/fault"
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

// parts has one value for each rank of a group.
type parts []json.RawMessage

// A report is what a root broadcasts after a swap.
type report struct {
	Groups  [2]parts
	Ours    int      // which of them
	Failure *failure `json:",omitempty"`
	Again   bool     `json:",omitempty"`
}

type introduction struct {
	ch4.Card
	Host uint64
}

// A handshake is one rank's part in joining its group to another.
type handshake struct {
	comm    *ch4.Comm
	call    *coll.Call
	root    int // a member index
	channel channel
	ctx     context.Context // the caller's, for the root's dealings with the other root
	arrived func()          // the whole group is known to be in the call
}

var errAgain = errors.New("try another partner")

// join returns the new intercommunicator. A failure to reach the other group, or the
// end of the root's context, is the same error on every rank, and leaves c usable.
func join(ctx context.Context, c *coll.Comm, operation string, root int, open func() channel) (inter *ch4.Comm, err error) {
	groupCtx, arrived, release := patientContext(ctx)
	defer release()
	err = c.Run(groupCtx, operation, func(k *coll.Call) (err error) {
		h := handshake{comm: c.Comm, call: k, root: c.Comm.Local().Start + root, ctx: ctx, arrived: arrived}
		if err := checkRoot(c.Comm, root); err != nil {
			return err
		}
		if h.root == c.Comm.Me() {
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

func checkRoot(c *ch4.Comm, root int) error {
	if c.IsInter() {
		return coll.Agreed(fault.Arg.Errorf("not an intracommunicator"))
	}
	if !c.Local().Has(root) {
		return fault.Rank.Errorf("the root %d is not between 0 and %d", root, c.Local().Size-1)
	}
	return nil
}

// patientContext returns the context for talk within the group. The end of ctx is for
// the root to act on and report, so this one ends only if the group has still not all
// arrived a while later.
func patientContext(ctx context.Context) (_ context.Context, arrived, release func()) {
	const patience = 2 * time.Second
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	waiting, arrived := context.WithCancel(patient)
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(patience):
			cancel()
		case <-waiting.Done():
		}
	})
	return patient, arrived, func() {
		stop()
		cancel()
	}
}

func (h *handshake) run(operation string) (_ *ch4.Comm, err error) {
	ended := false
	defer func() {
		if h.channel != nil && !ended {
			h.channel.end(err)
		}
	}()
	round := func(mine, all any) (report, error) {
		r, err := h.round(mine)
		if ended = r.Failure != nil; err == nil {
			err = json.Unmarshal(joinParts(r.Groups), all)
		}
		return r, err
	}
	// The first broadcast may be long in coming, so arrival is established by itself.
	if err := h.call.Allgather(h.comm.Local(), make([]byte, h.comm.Local().Size)); err != nil {
		return nil, err
	}
	h.arrived()

	d := h.comm.Device()
	var everyone []introduction
	for _, otherHosts := range []bool{false, true} {
		card, err := d.Card(otherHosts)
		if err != nil {
			return nil, err
		}
		if _, err := round(introduction{card, d.Host()}, &everyone); err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(everyone, func(i introduction) bool { return i.Host != d.Host() }) {
			break
		}
	}
	cards := make([]ch4.Card, len(everyone))
	for i := range cards {
		cards[i] = everyone[i].Card
	}
	members, err := d.Meet(context.WithoutCancel(h.ctx), cards)
	if err != nil {
		return nil, err
	}
	defer d.Unhold(members)

	inter := d.NewComm()
	var contexts []uint64
	r, err := round(inter.ID(), &contexts)
	if err == nil && len(contexts) != len(cards) {
		err = fault.Port.Errorf("the other group has changed its size")
	}
	if err == nil {
		boundary := len(r.Groups[0])
		err = inter.Bind(ch4.Shape{
			Name: construct.Name(h.comm, operation), Members: members,
			Me: r.Ours*boundary + h.comm.Rank(), Boundary: boundary, Contexts: contexts,
		})
	}
	if err != nil {
		_ = inter.Close() // nothing was promised a receive on it
		return nil, err
	}
	inter.Greet()
	return inter, nil
}

func joinParts(groups [2]parts) []byte {
	list, _ := json.Marshal(slices.Concat(groups[0], groups[1])) // they were decoded as JSON
	return list
}

// round gathers, swaps and broadcasts.
func (h *handshake) round(mine any) (r report, err error) {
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
		r, rootErr = h.swap(gathered)
		if data, err = json.Marshal(r); err != nil {
			return r, err
		}
	}
	if data, err = h.call.BcastBlob(h.comm.Local(), h.root, data); err != nil {
		return r, err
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

func (h *handshake) swap(gathered [][]byte) (r report, err error) {
	ours := make(parts, len(gathered))
	for i := range ours {
		ours[i] = gathered[i]
	}
	theirs, err := h.channel.swap(h.ctx, ours)
	if err == nil && len(theirs) == 0 {
		err = fault.Port.Errorf("the other group is empty")
	}
	if err != nil {
		return report{Failure: newFailure(err), Again: h.channel.end(err)}, err
	}
	if h.channel.leads() {
		return report{Groups: [2]parts{ours, theirs}}, nil
	}
	return report{Groups: [2]parts{theirs, ours}, Ours: 1}, nil
}

// A failure is a root's error, as the rest of its group sees it.
type failure struct {
	Text               string
	Class              fault.Class
	Canceled, TimedOut bool
}

func newFailure(err error) *failure {
	class, _ := errors.AsType[fault.Class](err)
	return &failure{err.Error(), class, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded)}
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool {
	return target == f.Class || f.Canceled && target == context.Canceled || f.TimedOut && target == context.DeadlineExceeded
}

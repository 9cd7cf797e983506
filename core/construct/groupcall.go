package construct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// Some calls involve only a list of a communicator's members: MPI_Comm_create_group, and the two
// leaders' part in MPI_Intercomm_create. They are not ordered with its collectives, and their
// messages go under the program's tag. A member sends only to those that are 1, 2, 4, ... places
// before it in the list.
//
// A member with a bad argument must fail the call for the others, though the tag may be what is
// bad. So each pair of members counts the calls that both were in, and an error message goes
// under that count, in place of the data. Whoever receives one passes it on. Data that was sent
// for a failed call is never received, so later tags are offset by the pair's count of failures.

// A Parent is a communicator on which such calls are made. There must be only one for each.
type Parent struct {
	Comm *ch4.Comm

	mu     sync.Mutex
	counts map[int]callCounts // by member
}

type callCounts struct{ calls, failures uint32 }

// A GroupCall is this member's part in one call. It holds the communicator until it ends.
type GroupCall struct {
	parent  *Parent
	members []int
	counts  map[int]callCounts // of its partners, as they were when it began
	tag     uint64
	sends   []ch4.Request
}

// Begin starts a call among the given members, which must include this process.
func (p *Parent) Begin(members []int, tag uint64) (*GroupCall, error) {
	offset := ch4.Creation
	if len(members) == 1 { // it needs no message, so it works even on a revoked communicator
		offset = ch4.Agreement
	}
	if err := p.Comm.Hold(offset); err != nil {
		return nil, err
	}
	return &GroupCall{parent: p, members: members, counts: p.count(members, 1, 0), tag: tag}, nil
}

// count adds to the counts of the pairs that exchange messages in a call, and returns them.
func (p *Parent) count(members []int, calls, failures uint32) map[int]callCounts {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.counts == nil {
		p.counts = map[int]callCounts{}
	}
	partners := map[int]callCounts{}
	for _, member := range p.atPowersOfTwo(members, -1, 1) {
		before := p.counts[member]
		partners[member] = callCounts{before.calls + calls, before.failures + failures}
	}
	maps.Copy(p.counts, partners)
	return partners
}

// atPowersOfTwo returns the members that are 1, 2, 4, ... places from this one in the given directions.
func (p *Parent) atPowersOfTwo(members []int, directions ...int) (found []int) {
	me, n := slices.Index(members, p.Comm.Me()), len(members)
	for distance := 1; distance < n; distance *= 2 {
		for _, direction := range directions {
			found = append(found, members[(me+direction*distance+n)%n])
		}
	}
	return found
}

// Fail takes the place of a call among the given members, for one that has a bad argument. The
// others get [fault.Arg] with the cause, and the communicator stays usable. It does not wait.
func (p *Parent) Fail(members []int, cause error) {
	if !slices.Contains(members, p.Comm.Me()) {
		return
	}
	if call, err := p.Begin(members, 0); err == nil { // otherwise the others' call fails likewise
		call.Fail(cause)
	}
}

// Fail is [Parent.Fail] for a call that has begun, and has sent nothing yet.
func (g *GroupCall) Fail(cause error) {
	text := strings.TrimPrefix(cause.Error(), fault.Arg.Error()+": ")
	text = fmt.Sprintf("%s (on rank %d)", text, g.parent.Comm.Rank())
	_ = g.End(context.Background(), "", badArgument(text))
}

// A badArgument is the text of an error message.
type badArgument string

func (b badArgument) Error() string { return fault.Arg.Error() + ": " + string(b) }
func (badArgument) Unwrap() error   { return fault.Arg }

func (g *GroupCall) dataTag(member int) ch4.Tag {
	const stride = 0x9e3779b1 // far from the distance between any two tags that a program picks
	return ch4.Creation.Tag(g.tag + stride*uint64(g.counts[member].failures))
}

func (g *GroupCall) errorTag(member int) ch4.Tag {
	return ch4.Service.Tag(uint64(g.counts[member].calls))
}

// Sendrecv starts a send of out, which must stay unchanged, and returns a member's next message.
func (g *GroupCall) Sendrecv(ctx context.Context, out []byte, to, from int) (in []byte, _ error) {
	c := g.parent.Comm
	g.sends = append(g.sends, c.Isend(datatype.Bytes(out), to, g.dataTag(to)))
	var text []byte
	var receives [2]ch4.Request
	receives[0] = irecvBytes(c, &text, from, g.errorTag(from))
	receives[1] = irecvBytes(c, &in, from, g.dataTag(from))
	first, _, err := ch4.WaitAny(ctx, len(receives), func(i int) *ch4.Request { return &receives[i] })
	switch {
	case first == 0 && err == nil:
		err = badArgument(text)
	case first == 0: // the member has gone, perhaps after it sent its data
		_, err = receives[1].Finish(ctx)
	}
	for i := range receives {
		if !receives[i].Cancel() {
			_, _ = receives[i].Finish(ctx) // the other receive has decided the result
		}
	}
	return in, err
}

// irecvBytes starts a receive of any length that a control message may have.
func irecvBytes(c *ch4.Comm, data *[]byte, from int, tag ch4.Tag) ch4.Request {
	return c.IrecvAny(func(s ch4.Status) datatype.Buffer {
		*data = make([]byte, min(s.Bytes, control.MaxMessage))
		return datatype.Bytes(*data)
	}, from, tag)
}

// End finishes the call, whose result so far is err. Unless the cause is a member's bad argument,
// a failure revokes the communicator, since the others would go on waiting for this one.
func (g *GroupCall) End(ctx context.Context, operation string, err error) error {
	c := g.parent.Comm
	defer c.Release()
	if text, ok := errors.AsType[badArgument](err); ok {
		g.parent.count(g.members, 0, 1)
		for _, member := range g.parent.atPowersOfTwo(g.members, -1) {
			g.sends = append(g.sends, c.Isend(datatype.Bytes([]byte(text)), member, g.errorTag(member)))
		}
		go finishAll(context.Background(), g.sends) //nolint:errcheck // a member may never receive them
		return err
	}
	if err != nil {
		c.RevokeAfter(operation, err) // which ends the sends
	}
	if sendErr := finishAll(ctx, g.sends); err == nil && sendErr != nil {
		c.RevokeAfter(operation, sendErr)
		return sendErr
	}
	return err
}

// finishAll finishes the requests, and returns the first error.
func finishAll(ctx context.Context, requests []ch4.Request) (first error) {
	for i := range requests {
		_, err := requests[i].Finish(ctx)
		first = cmp.Or(first, err)
	}
	return first
}

package coll

import (
	"context"
	"errors"
	"fmt"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// A Call is one collective in progress. It is valid until the function that got it returns.
//
// Its first failure sticks: it revokes the communicator, and turns every later step into
// a no-op. So an algorithm reads as its message flow, without a check after each line.
// Collectives that were already queued start out failed: this rank no longer knows how far
// the others have read, and would overwrite what a slower one still needs.
type Call struct {
	c     *Comm
	ctx   context.Context
	name  string
	tag   ch4.Tag // of all its messages; each pair's order tells the steps apart
	print fingerprint
	op    *op.Op
	err   error
	room  *arena
	only  [1]datatype.Buffer // a list of one block, which on the stack would escape
	aside bool               // among some members only, so that a failure does not revoke
	typed bool               // see Args.Typed
}

func (c *Comm) open(ctx context.Context, name string) *Call {
	if c.stage == nil {
		c.stage = &stage{group: c.spanTeam(c.Local())}
		c.group.oneHost = c.OnOneHost()
	}
	k := &c.call
	k.c, k.ctx, k.name, k.err = c, ctx, name, c.failure
	k.tag, k.print, k.typed = c.nextTurn(), 0, false
	return k
}

// The tags of the Collective plane: first one for each turn, and then these.
const (
	extraTags      = turns     // for Call.Tag
	persistentTags = 2 * turns // one for each persistent collective
)

// nextTurn returns the tag of a collective that starts.
func (c *Comm) nextTurn() ch4.Tag {
	c.turn++
	if c.apart {
		return c.ownTag
	}
	tag := ch4.Collective.Tag(c.turn % turns)
	if c.turn%expireEvery == 0 {
		c.hook().expire(tag)
	}
	return tag
}

// close ends the call with the result of its work.
func (k *Call) close(err error) error {
	if a, ok := err.(agreed); ok && k.err == nil { //nolint:errorlint // only the outermost counts
		k.err = a.error
	} else if err != nil {
		k.fail(err)
		k.err = err
	}
	if k.room != nil {
		k.finish()
		k.room.recycle()
		k.room = nil
	}
	err = k.err
	k.ctx, k.err = nil, nil
	return err
}

var errAbandoned = errors.New("the goroutine panicked or exited")

// abandon ends the call for the others' sake, unless it has been closed.
func (k *Call) abandon() {
	if k.ctx != nil {
		_ = k.close(errAbandoned)
	}
}

// Context returns the context of the collective.
func (k *Call) Context() context.Context { return k.ctx }

// Tag returns a fresh tag of the Collective plane, for the caller's own messages or
// [ch4.Comm.Share]. It is equal on all members if all ask equally often.
func (k *Call) Tag() ch4.Tag {
	k.c.tags++
	return ch4.Collective.Tag(extraTags + k.c.tags%(persistentTags-extraTags))
}

func (k *Call) fail(err error) {
	if err != nil && k.err == nil {
		k.failFirst(err)
	}
}

func (k *Call) failFirst(err error) {
	if cause, ok := k.followsQuit(err); ok {
		k.quit(err, cause.reason)
		return
	}
	k.err = err
	if !k.aside {
		k.c.RevokeAfter(k.name, err)
		k.c.failure = k.c.Revoked()
	}
}

func (k *Call) stamp(b datatype.Buffer) datatype.Buffer {
	b.Signature = datatype.Signature(k.print)
	return b
}

// sent takes the result of a send.
func (k *Call) sent(err error) {
	if err == nil {
		return
	}
	if other, ok := errors.AsType[*ch4.SignatureError](err); ok {
		err = k.mismatch(other.Member, fingerprint(other.Signature))
	}
	k.fail(err)
}

// received takes the result of a receive of size bytes.
func (k *Call) received(status ch4.Status, err error, size int) {
	switch {
	case err == nil && status.Bytes == size:
	case err == nil:
		k.wrongSize(status.Source, status.Bytes, size)
	case errors.Is(err, fault.Truncate):
		k.fail(fault.Mismatch.Errorf("%s sent more than the %d bytes that were expected", k.nameOf(status.Source), size))
	default:
		k.sent(err)
	}
}

func (k *Call) wrongSize(member, sent, expected int) {
	k.fail(fault.Mismatch.Errorf("%s sent %d bytes, where %d were expected", k.nameOf(member), sent, expected))
}

func (k *Call) nameOf(member int) string {
	if local := k.c.Local(); local.Has(member) {
		return fmt.Sprint("rank ", member-local.Start)
	}
	return fmt.Sprint("remote rank ", member-k.c.Remote().Start)
}

func (k *Call) send(data []byte, to int) {
	if k.err == nil {
		k.sent(k.c.Send(k.ctx, k.stamp(datatype.Bytes(data)), to, k.tag))
	}
}

func (k *Call) recv(data []byte, from int) {
	if k.err == nil {
		status, err := k.c.Recv(k.ctx, k.stamp(datatype.Bytes(data)), from, k.tag)
		k.received(status, err, len(data))
	}
}

func (k *Call) sendrecv(out []byte, to int, in []byte, from int) {
	k.trade(datatype.Bytes(out), to, datatype.Bytes(in), from)
}

func (k *Call) trade(out datatype.Buffer, to int, in datatype.Buffer, from int) {
	if k.err == nil {
		status, err := k.c.Sendrecv(k.ctx, k.stamp(out), to, k.tag, k.stamp(in), from, k.tag)
		k.received(status, err, in.Size)
	}
}

// A transfer is a message in flight.
type transfer struct {
	request ch4.Request
	size    int // to be received, or -1 for a send
	print   fingerprint
}

// printOf returns the fingerprint of a block, which may have an element type of its own.
func (k *Call) printOf(b datatype.Buffer) fingerprint {
	if k.typed && b.Size > 0 {
		return k.print | typeField(b.Signature)
	}
	return k.print
}

func (k *Call) stampBlock(b *datatype.Buffer) fingerprint {
	print := k.printOf(*b)
	b.Signature = datatype.Signature(print)
	return print
}

// isend starts a send that finish waits for.
func (k *Call) isend(b datatype.Buffer, to int) {
	if k.err == nil {
		room, print := k.arena(), k.stampBlock(&b)
		room.transfers = append(room.transfers, transfer{k.c.Isend(b, to, k.tag), -1, print})
	}
}

// irecv starts a receive that finish waits for.
func (k *Call) irecv(b datatype.Buffer, from int) {
	if k.err == nil && from != ch4.ProcNull {
		room, print := k.arena(), k.stampBlock(&b)
		room.transfers = append(room.transfers, transfer{k.c.Irecv(b, from, k.tag), b.Size, print})
	}
}

// finish waits for all transfers. After a failure, the revocation or the quit ends them.
func (k *Call) finish() {
	room, print := k.room, k.print
	if room == nil {
		return
	}
	for i := range room.transfers {
		t := &room.transfers[i]
		if k.err != nil && t.request.Cancel() {
			continue
		}
		k.print = t.print // for the wording of a mismatch
		if status, err := t.request.Finish(k.ctx); t.size < 0 {
			k.sent(err)
		} else {
			k.received(status, err, t.size)
		}
	}
	room.transfers, k.print = room.transfers[:0], print
}

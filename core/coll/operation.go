package coll

import (
	"context"
	"errors"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/topology"
)

// An operation is the collective that has the turn. It connects the algorithms to the device, as
// their [p2p.Transport] and their [algo.Reporter].
//
// Its first failure revokes the communicator, unless it is a skip. Collectives that were already
// queued then start out failed: this rank does not know how far the others have read, and would
// overwrite what a slower one still needs.
type operation struct {
	algo.State
	c         *Comm
	name      string
	transfers []transfer
	single    [2]datatype.Buffer // lists of one block, which on the stack would escape
	inSetup   bool               // see setup
}

// A transfer is a message in flight.
type transfer struct {
	request     ch4.Request
	size        int // to be received, or -1 for a send
	fingerprint algo.Fingerprint
}

// The tags of the Collective context: first one for each turn, and then these.
const (
	extraTags      = turns     // for Call.Tag
	persistentTags = 2 * turns // one for each persistent collective
)

// open starts the collective that has got the turn.
func (c *Comm) open(ctx context.Context, name string) *Call {
	if c.running == nil {
		c.makeRunning()
	}
	o := &c.call.operation
	o.Ctx, o.name, o.Err, o.Fingerprint, o.Typed = ctx, name, c.failure, 0, false
	o.Turn++
	o.Tag = ch4.Collective.Tag(o.Turn % turns)
	if c.persistent {
		o.Tag = c.ownTag
	} else if o.Turn%expireEvery == 0 {
		c.expire(o.Tag)
	}
	return &c.call
}

// close ends the collective with the result of its work.
func (o *operation) close(err error) error {
	if err != nil || o.Err != nil {
		err = o.closeFailed(err)
	}
	o.ReleaseAll()
	o.Ctx = nil
	return err
}

func (o *operation) closeFailed(err error) error {
	if a, ok := err.(agreed); ok && o.Err == nil { //nolint:errorlint // only the outermost counts
		return a.error
	}
	o.Fail(err)
	o.Wait()
	if err == nil {
		return o.Err
	}
	return err
}

var errAbandoned = errors.New("the goroutine panicked or exited")

// abandon ends the collective for the others' sake, unless it has been closed.
func (o *operation) abandon() {
	if o.Ctx != nil {
		_ = o.close(errAbandoned)
	}
}

// setInternal starts a step of the runtime's own, whose ranks must agree on detail.
func (o *operation) setInternal(detail int) { o.Fingerprint = algo.Fingerprint(0).WithLength(detail) }

func (o *operation) Fail(err error) {
	if err == nil || o.Err != nil || o.followSkip(err) {
		return
	}
	o.Err = err
	o.c.RevokeAfter(o.name, err)
	o.c.failure = o.c.Revoked()
}

func stamp(b datatype.Buffer, f algo.Fingerprint) datatype.Buffer {
	b.Signature = datatype.Signature(f)
	return b
}

// ended takes the result of a transfer.
func (o *operation) ended(t transfer, status ch4.Status, err error) {
	if err == nil && (t.size < 0 || status.Bytes == t.size || status.Source == ch4.ProcNull) {
		return
	}
	switch other, differs := errors.AsType[*ch4.SignatureError](err); {
	case err == nil:
		o.WrongSize(status.Source, status.Bytes, t.size)
	case differs:
		o.Mismatch(other.Member, t.fingerprint, algo.Fingerprint(other.Signature))
	case errors.Is(err, fault.Truncate):
		o.Fail(fault.Mismatch.Errorf("%s sent more than the %d bytes that were expected", o.c.nameOf(status.Source), t.size))
	default:
		o.Fail(err)
	}
}

func (o *operation) Send(data []byte, to int) {
	if o.Err == nil {
		err := o.c.Send(o.Ctx, stamp(datatype.Bytes(data), o.Fingerprint), to, o.Tag)
		o.ended(transfer{size: -1, fingerprint: o.Fingerprint}, noStatus, err)
	}
}

func (o *operation) Recv(data []byte, from int) {
	if o.Err == nil {
		status, err := o.c.Recv(o.Ctx, stamp(datatype.Bytes(data), o.Fingerprint), from, o.Tag)
		o.ended(transfer{size: len(data), fingerprint: o.Fingerprint}, status, err)
	}
}

func (o *operation) Sendrecv(out datatype.Buffer, to int, in datatype.Buffer, from int) {
	if o.Err == nil {
		status, err := o.c.Sendrecv(o.Ctx, stamp(out, o.Fingerprint), to, o.Tag, stamp(in, o.Fingerprint), from, o.Tag)
		o.ended(transfer{size: in.Size, fingerprint: o.Fingerprint}, status, err)
	}
}

func (o *operation) Isend(b datatype.Buffer, to int) {
	if o.Err == nil {
		f := o.FingerprintOf(b)
		o.transfers = append(o.transfers, transfer{o.c.Isend(stamp(b, f), to, o.Tag), -1, f})
	}
}

func (o *operation) Irecv(b datatype.Buffer, from int) {
	if o.Err == nil {
		f := o.FingerprintOf(b)
		o.transfers = append(o.transfers, transfer{o.c.Irecv(stamp(b, f), from, o.Tag), b.Size, f})
	}
}

// Wait waits even after a failure, when the revocation or the skip ends the transfers.
func (o *operation) Wait() {
	for i := range o.transfers {
		if t := &o.transfers[i]; o.Err == nil || !t.request.Cancel() {
			status, err := t.request.Finish(o.Ctx)
			o.ended(*t, status, err)
		}
	}
	o.transfers = o.transfers[:0]
}

// recvAppend receives a message of any length, and appends it to data.
func (o *operation) recvAppend(data []byte, from int) []byte {
	if o.Err != nil {
		return data
	}
	status, err := o.c.Probe(o.Ctx, from, o.Tag)
	if err == nil {
		err = topology.CheckRoom(status.Bytes)
	}
	if err != nil {
		o.Fail(err)
		return data
	}
	grown := slices.Grow(data, status.Bytes)[:len(data)+status.Bytes]
	o.Recv(grown[len(data):], from)
	return grown
}

package coll

import (
	"errors"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/topology"
)

// A transport connects the algorithms to the device, as their [p2p.Transport] and their
// [algo.Reporter].
//
// A collective's first failure revokes the communicator, unless it is a skip. Collectives that were
// already queued then start out failed: this rank does not know how far the others have read, and
// would overwrite what a slower one still needs.
type transport struct {
	algo.State
	name      string // of the collective
	transfers []transfer
	inSetup   bool  // see operation.setup
	failure   error // of every further collective
}

// A transfer is a message in flight.
type transfer struct {
	request     ch4.Request
	size        int // to be received, or sending
	fingerprint algo.Fingerprint
}

const sending = -1

func (t *transport) Fail(err error) {
	if err == nil || t.Err != nil || t.followSkip(err) {
		return
	}
	t.Err = err
	t.Comm.RevokeAfter(t.name, err)
	t.failure = t.Comm.Revoked()
}

func stamp(b datatype.Buffer, f algo.Fingerprint) datatype.Buffer {
	b.Signature = datatype.Signature(f)
	return b
}

// ended takes the result of a transfer that had the given size and fingerprint.
func (t *transport) ended(size int, f algo.Fingerprint, status ch4.Status, err error) {
	if err == nil && (size == sending || status.Bytes == size || status.Source == ch4.ProcNull) {
		return
	}
	switch other, differs := errors.AsType[*ch4.SignatureError](err); {
	case err == nil:
		t.WrongSize(status.Source, status.Bytes, size)
	case differs:
		t.Mismatch(other.Member, f, algo.Fingerprint(other.Signature))
	case errors.Is(err, fault.Truncate):
		sender := nameOf(t.Comm, status.Source)
		t.Fail(fault.Mismatch.Errorf("%s sent more than the %d bytes that were expected", sender, size))
	default:
		t.Fail(err)
	}
}

func (t *transport) Send(data []byte, to int) {
	if t.Err == nil {
		err := t.Comm.Send(t.Ctx, stamp(datatype.Bytes(data), t.Fingerprint), to, t.Tag)
		t.ended(sending, t.Fingerprint, noStatus, err)
	}
}

func (t *transport) Recv(data []byte, from int) {
	if t.Err == nil {
		status, err := t.Comm.Recv(t.Ctx, stamp(datatype.Bytes(data), t.Fingerprint), from, t.Tag)
		t.ended(len(data), t.Fingerprint, status, err)
	}
}

func (t *transport) Sendrecv(out datatype.Buffer, to int, in datatype.Buffer, from int) {
	if t.Err == nil {
		f := t.Fingerprint
		status, err := t.Comm.Sendrecv(t.Ctx, stamp(out, f), to, t.Tag, stamp(in, f), from, t.Tag)
		t.ended(in.Size, f, status, err)
	}
}

func (t *transport) Isend(b datatype.Buffer, to int) {
	if t.Err == nil {
		f := t.FingerprintOf(b)
		request := t.Comm.Isend(stamp(b, f), to, t.Tag)
		t.transfers = append(t.transfers, transfer{request, sending, f})
	}
}

func (t *transport) Irecv(b datatype.Buffer, from int) {
	if t.Err == nil {
		f := t.FingerprintOf(b)
		request := t.Comm.Irecv(stamp(b, f), from, t.Tag)
		t.transfers = append(t.transfers, transfer{request, b.Size, f})
	}
}

// Wait waits even after a failure, when the revocation or the skip ends the transfers.
func (t *transport) Wait() {
	for i := range t.transfers {
		if x := &t.transfers[i]; t.Err == nil || !x.request.Cancel() {
			status, err := x.request.Finish(t.Ctx)
			t.ended(x.size, x.fingerprint, status, err)
		}
	}
	t.transfers = t.transfers[:0]
}

// recvAny receives a message of any length.
func (t *transport) recvAny(from int) []byte {
	if t.Err != nil {
		return nil
	}
	status, err := t.Comm.Probe(t.Ctx, from, t.Tag)
	if err == nil {
		err = topology.CheckRoom(status.Bytes)
	}
	if err != nil {
		t.Fail(err)
		return nil
	}
	data := make([]byte, status.Bytes)
	t.Recv(data, from)
	return data
}

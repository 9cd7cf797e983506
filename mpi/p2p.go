package mpi

import (
	"context"
	"math"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/topology"
)

// A Tag labels a message, from 0 to [MaxTag].
type Tag int32

// The wildcards and the null rank are far from -1, so that a mistaken rank-1 is [ErrRank].
const (
	AnySource     = ch4.AnySource   // receive from any rank
	ProcNull      = ch4.ProcNull    // a rank with which every transfer completes at once
	AnyTag    Tag = Tag(ch4.AnyTag) // receive any tag
	MaxTag    Tag = math.MaxInt32   // on every transport
)

// A Status describes a message that was received or probed.
type Status struct {
	Source int
	Tag    Tag
	Count  int // elements; 0 from Probe, which does not know the type
	Bytes  int
}

func status(s ch4.Status) Status { return Status{s.Source, Tag(s.Tag), s.Count(), s.Bytes} }

func probeStatus(s ch4.Status) Status { return Status{s.Source, Tag(s.Tag), 0, s.Bytes} }

// buffer checks the arguments that every typed call has. In this form it is just cheap enough for
// the compiler to inline, which a direct return is not.
func buffer[T any](c *Comm, s []T) (b datatype.Buffer, err error) {
	b, err = c.buffer((*T)(nil), mem.Base(s), len(s))
	return b, err
}

func (c *Comm) buffer(pointer any, base mem.Pointer, n int) (datatype.Buffer, error) {
	if c == nil {
		return datatype.Buffer{}, errNilComm
	}
	e := datatype.Pointee(pointer)
	return e.Buffer(base, n), e.Err
}

// Send sends buf to rank dest, and returns when buf may be reused (MPI_Send). A
// message of up to 8 KiB does not wait for its receive, unless the receiver already
// holds a mebibyte of this rank's messages.
func Send[T any](ctx context.Context, c *Comm, buf []T, dest int, tag Tag) error {
	b, err := buffer(c, buf)
	if err == nil {
		err = c.comm.Send(ctx, b, dest, ch4.Tag(tag))
	}
	return c.fail("send", err)
}

// Ssend is like [Send], but returns only after a receive has matched the message (MPI_Ssend).
func Ssend[T any](ctx context.Context, c *Comm, buf []T, dest int, tag Tag) error {
	b, err := buffer(c, buf)
	if err == nil {
		err = c.comm.Ssend(ctx, b, dest, ch4.Tag(tag))
	}
	return c.fail("ssend", err)
}

// Recv waits for a message from rank src, which may be shorter than buf (MPI_Recv).
// Messages from one rank that could match are received in the order they were sent.
func Recv[T any](ctx context.Context, c *Comm, buf []T, src int, tag Tag) (Status, error) {
	var st ch4.Status
	b, err := buffer(c, buf)
	if err == nil {
		st, err = c.comm.Recv(ctx, b, src, ch4.Tag(tag))
	}
	return status(st), c.fail("recv", err)
}

// Sendrecv sends out and receives into in at the same time, so that a ring of such
// calls cannot deadlock (MPI_Sendrecv). If out and in overlap, out is copied first
// (MPI_Sendrecv_replace).
func Sendrecv[T any](ctx context.Context, c *Comm, out []T, dest int, in []T, src int, tag Tag) (Status, error) {
	recv, err := buffer(c, in)
	if err != nil {
		return Status{}, c.fail("sendrecv", err)
	}
	send, _ := datatype.Slice(out) // of the same type
	return c.sendrecv(ctx, send, dest, recv, src, tag)
}

// RecvAppend receives a message of any length, and appends it to buf. One that is larger
// than the memory that is left is [ErrTruncate].
func RecvAppend[T any](ctx context.Context, c *Comm, buf []T, src int, tag Tag) ([]T, Status, error) {
	spare, err := buffer(c, buf[len(buf):cap(buf)])
	if err != nil {
		return buf, Status{}, c.fail("recv", err)
	}
	if st, ok := c.comm.RecvIfNext(ctx, spare, src, ch4.Tag(tag)); ok {
		return buf[:len(buf)+st.Count()], status(st), nil
	}
	msg, st, err := c.comm.Mprobe(ctx, src, ch4.Tag(tag))
	if err != nil {
		return buf, status(st), c.fail("recv", err)
	}
	grown, b := extend(buf, st)
	if st, err = msg.Recv(ctx, b); err != nil {
		return buf, status(st), c.fail("recv", err)
	}
	return grown, status(st), nil
}

// extend appends room for a probed message to buf, or none if it is of another type or
// larger than memory.
func extend[T any](buf []T, st ch4.Status) (grown []T, room datatype.Buffer) {
	n := 0
	if e := datatype.Of[T](); e.Size > 0 && st.Signature.Matches(e.Signature) {
		if st.Bytes <= (cap(buf)-len(buf))*e.Size || topology.CheckRoom(st.Bytes) == nil {
			n = (st.Bytes + e.Size - 1) / e.Size
		}
	}
	grown = slices.Grow(buf, n)[:len(buf)+n]
	room, _ = datatype.Slice(grown[len(buf):]) // the caller has checked the type
	return grown, room
}

// SendValue is [Send] for one value, without an allocation.
func SendValue[T any](ctx context.Context, c *Comm, v T, dest int, tag Tag) error {
	room, loan := borrow[T](1)
	room[0] = v
	err := Send(ctx, c, room, dest, tag)
	loan.giveBack()
	return err
}

// RecvValue is [Recv] for a message of one value, without an allocation.
func RecvValue[T any](ctx context.Context, c *Comm, src int, tag Tag) (v T, _ Status, _ error) {
	room, loan := borrow[T](1)
	st, err := Recv(ctx, c, room, src, tag)
	switch {
	case err != nil || src == ProcNull:
	case st.Bytes < datatype.Of[T]().Size:
		err = c.fail("recv", fault.Count.Errorf(
			"rank %d sent an empty message with tag %d, where a value was expected", st.Source, st.Tag))
	default:
		v = room[0]
	}
	loan.giveBack()
	return v, st, err
}

// Probe waits until a matching message could be received, and describes it (MPI_Probe).
// Where other goroutines may receive it first, use [Comm.Mprobe].
func (c *Comm) Probe(ctx context.Context, src int, tag Tag) (Status, error) {
	if c == nil {
		return Status{}, c.fail("probe", errNilComm)
	}
	st, err := c.comm.Probe(ctx, src, ch4.Tag(tag))
	return probeStatus(st), failed(err)
}

// TryProbe is [Comm.Probe] without the wait (MPI_Iprobe).
func (c *Comm) TryProbe(src int, tag Tag) (st Status, ok bool, err error) {
	if c == nil {
		return Status{}, false, c.fail("probe", errNilComm)
	}
	found, ok, err := c.comm.TryProbe(src, ch4.Tag(tag))
	return probeStatus(found), ok, failed(err)
}

// A Message has been matched by [Comm.Mprobe], and only [Mrecv] or [Imrecv] can receive it.
type Message struct{ msg ch4.Message }

// Mprobe is like [Comm.Probe], but keeps the message from every other receive (MPI_Mprobe).
func (c *Comm) Mprobe(ctx context.Context, src int, tag Tag) (Message, Status, error) {
	if c == nil {
		return Message{}, Status{}, c.fail("mprobe", errNilComm)
	}
	msg, st, err := c.comm.Mprobe(ctx, src, ch4.Tag(tag))
	return Message{msg}, probeStatus(st), failed(err)
}

// TryMprobe is [Comm.Mprobe] without the wait (MPI_Improbe).
func (c *Comm) TryMprobe(src int, tag Tag) (m Message, st Status, ok bool, err error) {
	if c == nil {
		return Message{}, Status{}, false, c.fail("mprobe", errNilComm)
	}
	msg, found, ok, err := c.comm.TryMprobe(src, ch4.Tag(tag))
	return Message{msg}, probeStatus(found), ok, failed(err)
}

// Mrecv receives a matched message into buf, and zeroes *m (MPI_Mrecv).
func Mrecv[T any](ctx context.Context, m *Message, buf []T) (Status, error) {
	r := Imrecv(m, buf)
	st, err := r.request.Finish(ctx)
	return status(st), failed(err)
}

// Imrecv starts an [Mrecv] (MPI_Imrecv).
func Imrecv[T any](m *Message, buf []T) Request {
	b, err := datatype.Slice(buf)
	if m == nil {
		err = fault.Arg.Errorf("the message is nil")
	}
	if err != nil {
		return Request{ch4.Failed(err)}
	}
	return Request{m.msg.Irecv(b)}
}

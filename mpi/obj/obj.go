// Package obj sends values that hold pointers: strings, slices, maps, trees, interfaces.
// It encodes them, so it allocates, and numbers in bulk go faster through package mpi.
//
// Types are prepared as for [encoding/gob]. One that is sent inside an interface must be given to
// [encoding/gob.Register] on both sides, unless it is basic, a slice of a basic type, []any or
// map[string]any.
//
// Numbers, structs and arrays of numbers, and slices of these travel as they lie in memory, at any
// depth in a value, which is many times faster. Their fields need not be exported. The strings and
// such slices of a value that has been received may share an allocation, though they never overlap:
// to keep one keeps up to 512 bytes alive, or if it is long, up to 12 times its own size.
//
// A value arrives as it was sent, also where gob would alter it: numbers keep every bit,
// nil and empty stay apart, a pointer to a zero stays one, and a slice or a map may hold nil pointers.
// Two pointers to one value arrive as two copies. A type may encode itself with a GobEncode or
// MarshalBinary method of its own, which then decides what arrives. A [time.Time] keeps its location
// if the receiver's host knows that, and loses its monotonic reading.
//
// A struct that inherits such a method from an embedded field arrives with its other fields too,
// exported or not. A lock, and a field that cannot travel, such as a func, arrive as zero. If the
// embedded field is a pointer, the latter is an error, and so is such a struct in an interface.
//
// Any other value is [mpi.ErrType] if it has a cycle, or an unexported field in a struct that holds
// pointers. In an interface, so is a struct with no exported field or an array with a nil pointer,
// which gob refuses. So is a value that is received as a type with other fields or kinds, or with its
// fields in another order. The names of types matter only where they encode themselves. Package mpi
// can receive a value only as bytes, to pass it on.
//
// As in package mpi, a collective that fails on one rank revokes the communicator.
package obj

import (
	"cmp"
	"context"
	"errors"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// describe words an error of the codec as package mpi would.
func describe(c *mpi.Comm, op string, tag mpi.Tag, err error) error {
	e := &mpi.OpError{Op: op, Tag: tag, Err: err}
	if c != nil {
		e.Comm, e.Rank = c.Name(), c.Rank()
	}
	return e
}

func encode[T any](c *mpi.Comm, room *codec.Scratch, v T, tag mpi.Tag) error {
	if err := codec.Put(room, v); err != nil {
		return describe(c, "send", tag, err)
	}
	return nil
}

// decode takes the results of a receive.
func decode[T any](c *mpi.Comm, room *codec.Scratch, st mpi.Status, err error) (v T, _ mpi.Status, _ error) {
	if err != nil || st.Source == mpi.ProcNull {
		return v, st, err
	}
	if v, err = codec.Take[T](room); err != nil {
		return v, st, describe(c, "recv", st.Tag, err)
	}
	st.Count = 1
	return v, st, nil
}

// Send sends v to rank dest, as one message. See [mpi.Send].
func Send[T any](ctx context.Context, c *mpi.Comm, v T, dest int, tag mpi.Tag) error {
	room := codec.NewScratch()
	defer room.Release()
	if err := encode(c, room, v, tag); err != nil {
		return err
	}
	return mpi.Send(ctx, c, codec.Encoded(room.Data), dest, tag)
}

// Ssend is like [Send], but returns only after a receive has matched the message.
func Ssend[T any](ctx context.Context, c *mpi.Comm, v T, dest int, tag mpi.Tag) error {
	room := codec.NewScratch()
	defer room.Release()
	if err := encode(c, room, v, tag); err != nil {
		return err
	}
	return mpi.Ssend(ctx, c, codec.Encoded(room.Data), dest, tag)
}

// Recv waits for a value from rank src. From [mpi.ProcNull] it is the zero value.
func Recv[T any](ctx context.Context, c *mpi.Comm, src int, tag mpi.Tag) (T, mpi.Status, error) {
	room := codec.NewScratch()
	defer room.Release()
	data, st, err := mpi.RecvAppend(ctx, c, codec.Encoded(room.Data), src, tag)
	room.Data = codec.Bytes(data)
	return decode[T](c, room, st, err)
}

// Sendrecv sends v and receives a value at the same time, so that a ring of such calls cannot
// deadlock.
func Sendrecv[T any](
	ctx context.Context, c *mpi.Comm, v T, dest, src int, tag mpi.Tag,
) (got T, _ mpi.Status, _ error) {
	if err := ctx.Err(); err != nil {
		return got, mpi.Status{}, describe(c, "sendrecv", tag, err)
	}
	room := codec.NewScratch()
	defer room.Release()
	if err := encode(c, room, v, tag); err != nil {
		return got, mpi.Status{}, err
	}
	send := mpi.Isend(c, codec.Encoded(room.Data), dest, tag)
	if _, _, err := send.Test(); err != nil {
		return got, mpi.Status{}, err
	}
	got, st, err := Recv[T](ctx, c, src, tag)
	var sendErr error
	if !errors.Is(err, mpi.ErrRank) { // or dest may be just as mistaken, and never receive
		_, sendErr = send.Wait(ctx)
	}
	err = cmp.Or(err, sendErr)
	if send.Live() {
		c.Revoke(err)
		_, _ = send.Wait(context.WithoutCancel(ctx)) // which the revocation ends
	}
	return got, st, err
}

// Isend starts a [Send]. It has encoded v when it returns, so v may then be changed.
func Isend[T any](c *mpi.Comm, v T, dest int, tag mpi.Tag) mpi.Request {
	data, err := codec.Append(nil, v)
	if err != nil {
		return c.Go("send", func() error { return err })
	}
	return mpi.Isend(c, codec.Encoded(data), dest, tag)
}

// A Future is a value that is being received. Its methods are those of an [mpi.Request],
// except that the result can be asked for again.
type Future[T any] struct {
	request mpi.Request
	comm    *mpi.Comm
	room    *codec.Scratch
	data    []datatype.Encoded // the room's, while the request is live

	value  T
	status mpi.Status
	err    error
}

// Irecv starts a [Recv] of any size. It keeps its place among the other receives.
func Irecv[T any](c *mpi.Comm, src int, tag mpi.Tag) *Future[T] {
	room := codec.NewScratch()
	f := &Future[T]{comm: c, room: room, data: codec.Encoded(room.Data)}
	f.request = mpi.IrecvAppend(c, &f.data, src, tag)
	return f
}

// Wait waits for the value. If ctx ends first, the receive stays under way.
func (f *Future[T]) Wait(ctx context.Context) (T, mpi.Status, error) {
	if f.request.Live() {
		st, err := f.request.Wait(ctx)
		if f.request.Live() {
			return f.value, st, err
		}
		f.complete(st, err)
	}
	return f.value, f.status, f.err
}

// Test is [Future.Wait] without the waiting.
func (f *Future[T]) Test() (v T, st mpi.Status, done bool, err error) {
	if f.request.Live() {
		if st, done, err := f.request.Test(); done {
			f.complete(st, err)
		}
	}
	return f.value, f.status, !f.request.Live(), f.err
}

func (f *Future[T]) complete(st mpi.Status, err error) {
	f.room.Data = codec.Bytes(f.data)
	f.value, f.status, f.err = decode[T](f.comm, f.room, st, err)
	f.room.Release()
	f.room, f.data = nil, nil
}

// Cancel withdraws the receive if no message has matched it, and reports whether it did.
// The result is then [context.Canceled].
func (f *Future[T]) Cancel() bool {
	cancelled := f.request.Cancel()
	if cancelled {
		f.err = context.Canceled
	}
	return cancelled
}

// Done returns a channel that is closed when [Future.Wait] would not block.
func (f *Future[T]) Done() <-chan struct{} { return f.request.Done() }

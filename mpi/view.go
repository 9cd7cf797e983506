package mpi

import (
	"cmp"
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A View selects elements of a slice, in an order, as a derived datatype does in C. A
// message sent from one view may be received into any view or slice of the same element
// type. The zero View selects nothing.
//
// Its bounds are checked when it is made, and a bad one fails the calls that use it. A
// view that selects an element twice can be sent, but not received into. Making a view
// allocates and using one does not, so make them outside loops.
type View struct {
	buf     datatype.Buffer
	err     error
	repeats bool // it selects an element twice
}

func newView(buf datatype.Buffer, err error) View {
	return View{buf, err, buf.Layout != nil && buf.Layout.Overlaps()}
}

// Slice selects all of buf.
func Slice[T any](buf []T) View { return newView(datatype.Slice(buf)) }

// Strided selects count blocks of block elements, which start stride elements apart
// (MPI_Type_vector).
func Strided[T any](buf []T, count, block, stride int) View {
	return newView(datatype.Strided(buf, count, block, stride))
}

// Subarray selects the box of the given start and size from buf, which is an array of
// that shape whose last index varies fastest (MPI_Type_create_subarray).
func Subarray[T any](buf []T, shape, start, size []int) View {
	return newView(datatype.Subarray(buf, shape, start, size))
}

// Indexed selects buf[index[0]], buf[index[1]] and so on (MPI_Type_indexed). It does not
// keep index. Runs of consecutive elements are moved as blocks.
func Indexed[T any](buf []T, index []int) View { return newView(datatype.Indexed(buf, index)) }

// Err returns why the view is unusable, or nil.
func (v View) Err() error { return v.err }

// Len returns the number of elements selected, or 0 if they have no size.
func (v View) Len() int { return v.buf.Size / v.buf.Signature.Size() }

var errRepeats = fault.Arg.Errorf("the view selects an element twice, so it cannot be received into")

// unwritable returns why nothing can be stored in the view, or nil.
func (v View) unwritable() error {
	if v.repeats {
		return errRepeats
	}
	return v.err
}

// check returns what is wrong with the view of a call, unless the communicator is nil.
func (c *Comm) check(viewErr error) error {
	if c == nil {
		return errNilComm
	}
	return viewErr
}

// Copy copies the elements of src to those of dst, which must be as many and of the same
// type. With a [Slice] on one side, it is MPI_Pack or MPI_Unpack. Unless both are
// contiguous, they must have no element in common.
func Copy(dst, src View) error {
	err := cmp.Or(src.err, dst.unwritable())
	switch {
	case err != nil:
	case src.buf.Size > 0 && !src.buf.Signature.Matches(dst.buf.Signature):
		err = fault.Type.Errorf("%v given, %v expected", src.buf.Signature, dst.buf.Signature)
	case src.buf.Size != dst.buf.Size:
		err = fault.Count.Errorf("%d elements given, %d expected", src.Len(), dst.Len())
	default:
		datatype.Copy(dst.buf, src.buf)
	}
	return noComm.fail("copy", err)
}

// SendView is [Send] from a view.
func (c *Comm) SendView(ctx context.Context, v View, dest int, tag Tag) error {
	err := c.check(v.err)
	if err == nil {
		err = c.comm.Send(ctx, v.buf, dest, ch4.Tag(tag))
	}
	return c.fail("send", err)
}

// RecvView is [Recv] into a view.
func (c *Comm) RecvView(ctx context.Context, v View, src int, tag Tag) (Status, error) {
	var st ch4.Status
	err := c.check(v.unwritable())
	if err == nil {
		st, err = c.comm.Recv(ctx, v.buf, src, ch4.Tag(tag))
	}
	return status(st), c.fail("recv", err)
}

// SendrecvView is [Sendrecv] between views. If they are the same view, or contiguous and
// overlapping, out is copied first. Otherwise they must have no element in common.
func (c *Comm) SendrecvView(ctx context.Context, out View, dest int, in View, src int, tag Tag) (Status, error) {
	if err := c.check(cmp.Or(in.unwritable(), out.err)); err != nil {
		return Status{}, c.fail("sendrecv", err)
	}
	return c.sendrecv(ctx, out.buf, dest, in.buf, src, tag)
}

func (c *Comm) sendrecv(ctx context.Context, out datatype.Buffer, dest int,
	in datatype.Buffer, src int, tag Tag) (Status, error) {
	out, copied := apartFrom(out, in)
	st, err := c.comm.Sendrecv(ctx, out, dest, ch4.Tag(tag), in, src, ch4.Tag(tag))
	copied.Release()
	return status(st), failed(err)
}

// apartFrom returns send, or a packed copy and its scratch if it plainly shares memory with recv.
func apartFrom(send, recv datatype.Buffer) (datatype.Buffer, *datatype.Scratch) {
	a, b := mem.Address(send.Base), mem.Address(recv.Base)
	shared := a < b+uintptr(recv.Size) && b < a+uintptr(send.Size)
	if send.Layout != nil || recv.Layout != nil {
		shared = a == b && send.Layout == recv.Layout
	}
	if !shared {
		return send, nil
	}
	copied := datatype.Packed(send)
	return copied.Buffer, copied
}

// IsendView is [Isend] from a view.
func (c *Comm) IsendView(v View, dest int, tag Tag) Request {
	if err := c.check(v.err); err != nil {
		return c.failedRequest("send", err)
	}
	return c.sending(c.comm.Isend(v.buf, dest, ch4.Tag(tag)))
}

// IssendView is [Issend] from a view.
func (c *Comm) IssendView(v View, dest int, tag Tag) Request {
	if err := c.check(v.err); err != nil {
		return c.failedRequest("ssend", err)
	}
	return c.sending(c.comm.Issend(v.buf, dest, ch4.Tag(tag)))
}

// IrecvView is [Irecv] into a view.
func (c *Comm) IrecvView(v View, src int, tag Tag) Request {
	if err := c.check(v.unwritable()); err != nil {
		return c.failedRequest("recv", err)
	}
	return Request{c.comm.Irecv(v.buf, src, ch4.Tag(tag))}
}

package front

import (
	"cmp"
	"math"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/datatype"
)

// buffered is the part of an object to which a buffer for MPI_Bsend can be attached.
type buffered struct{ attached atomic.Pointer[attachment] }

// An attachment is memory that the program has given. Only its size is used.
type attachment struct {
	pt2pt.SendBuffer
	base abi.Address
	size int
}

// noAttachment has no room, and so never holds a send.
var noAttachment attachment

// process has the buffer of MPI_Buffer_attach.
var process buffered

func bsend(b datatype.Buffer, dest int, tag ch4.Tag, c *comm) error {
	if dest == ch4.ProcNull {
		return nil
	}
	a := c.attached.Load()
	if a == nil && c.session != nil {
		a = c.session.attached.Load()
	}
	a = cmp.Or(a, process.attached.Load(), &noAttachment)
	limit := a.size
	if a.base == abi.BufferAutomatic {
		limit = math.MaxInt
	}
	if err := a.Send(c.Comm.Comm, b, dest, tag, b.Size+abi.BsendOverhead, limit); err != nil {
		return abi.ErrBuffer.Errorf("%w", err)
	}
	return nil
}

func (b *buffered) attachBuffer(base abi.Address, size int) error {
	if base == abi.BufferAutomatic {
		size = 0
	} else if size < 0 || size > 0 && base.Special() {
		return abi.ErrBuffer.Errorf("%d bytes at address %#x", size, uintptr(base))
	}
	if !b.attached.CompareAndSwap(nil, &attachment{base: base, size: size}) {
		return abi.ErrBuffer.Errorf("one is attached already")
	}
	return nil
}

func (b *buffered) detachBuffer() (base abi.Address, size int, _ error) {
	err := b.flushBuffer()
	a := cmp.Or(b.attached.Swap(nil), &noAttachment)
	return a.base, a.size, err
}

func (b *buffered) flushBuffer() error {
	a, r := b.attached.Load(), current.Load()
	if a == nil || r == nil {
		return nil
	}
	started := a.Flush(r.self.Comm.Comm)
	_, err := started.Wait(forever)
	return err
}

func (b *buffered) iflushBuffer(r *instance) (abi.Handle, error) {
	return newRequest(nil, cmp.Or(b.attached.Load(), &noAttachment).Flush(r.self.Comm.Comm), sendRequest)
}

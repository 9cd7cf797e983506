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

type hasBuffer interface{ sendBuffer() *buffered }

func (b *buffered) sendBuffer() *buffered { return b }

// process has the buffer of MPI_Buffer_attach.
var process buffered

func (c *comm) bufferedSend(b datatype.Buffer, dest int, tag ch4.Tag) error {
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

func attachBuffer(object hasBuffer, base abi.Address, size int) error {
	if base == abi.BufferAutomatic {
		size = 0
	} else if size < 0 || size > 0 && base.Special() {
		return abi.ErrBuffer.Errorf("%d bytes at address %#x", size, uintptr(base))
	}
	if !object.sendBuffer().attached.CompareAndSwap(nil, &attachment{base: base, size: size}) {
		return abi.ErrBuffer.Errorf("one is attached already")
	}
	return nil
}

func detachBuffer(object hasBuffer) (base abi.Address, size int, _ error) {
	err := flushBuffer(object)
	a := cmp.Or(object.sendBuffer().attached.Swap(nil), &noAttachment)
	return a.base, a.size, err
}

func flushBuffer(object hasBuffer) error {
	if a := object.sendBuffer().attached.Load(); a != nil {
		return a.StartFlush()()
	}
	return nil
}

func iflushBuffer(object hasBuffer, r *instance) (abi.Handle, error) {
	wait := cmp.Or(object.sendBuffer().attached.Load(), &noAttachment).StartFlush()
	task, started := r.self.StartTask("flush")
	go func() { task.End(ch4.Status{}, wait()) }()
	return newRequest(nil, started, sendRequest)
}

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
type buffered struct {
	buffer   pt2pt.SendBuffer
	attached atomic.Pointer[attachment]
}

// An attachment is memory that the program has given. Only its size is used.
type attachment struct {
	base abi.Address
	size int
}

type hasBuffer interface{ sendBuffer() *buffered }

func (b *buffered) sendBuffer() *buffered { return b }

// process has the buffer of MPI_Buffer_attach.
var process buffered

func (c *comm) bufferedSend(b datatype.Buffer, dest int, tag ch4.Tag) error {
	owner, limit := &process, 0
	if c.attached.Load() != nil {
		owner = &c.buffered
	} else if c.session != nil && c.session.attached.Load() != nil {
		owner = &c.session.buffered
	}
	if a := owner.attached.Load(); a != nil && a.base == abi.BufferAutomatic {
		limit = math.MaxInt
	} else if a != nil {
		limit = a.size
	}
	if err := owner.buffer.Send(c.Comm.Comm, b, dest, tag, b.Size+abi.BsendOverhead, limit); err != nil {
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
	if !object.sendBuffer().attached.CompareAndSwap(nil, &attachment{base, size}) {
		return abi.ErrBuffer.Errorf("one is attached already")
	}
	return nil
}

func detachBuffer(object hasBuffer) (base abi.Address, size int, _ error) {
	err := flushBuffer(object)
	a := cmp.Or(object.sendBuffer().attached.Swap(nil), new(attachment))
	return a.base, a.size, err
}

func flushBuffer(object hasBuffer) error { return object.sendBuffer().buffer.Flush() }

func iflushBuffer(object hasBuffer) (abi.Handle, error) {
	r, err := currentInstance()
	if err != nil {
		return 0, err
	}
	wait := object.sendBuffer().buffer.StartFlush()
	task, started := r.self.StartTask("flush")
	go func() { task.End(ch4.Status{}, wait()) }()
	return newRequest(nil, started, sendRequest)
}

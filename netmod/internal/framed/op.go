package framed

import (
	"runtime"
	"slices"

	"github.com/methane/methane/internal/tune"
)

// An Op is one send or receive: a frame, or a part of a transfer.
type Op struct {
	ID   int // counts from 0 in the order of first use; see [Transport.Op]
	Buf  []byte
	Tag  uint64
	Recv bool
	Conn Conn // nil for the receive of a frame, which any peer may fill

	role   role
	posted bool
	link   *Link  // nil once abandoned
	xfer   *xfer  // of a part
	serial uint64 // of a frameRecv, in the order of posting; of a frameSend, its sequence number
	pin    runtime.Pinner
}

type role uint8

const (
	unused    role = iota
	frameSend      // carries records
	emptySend      // a frame of the handshake, or an ack
	frameRecv      // waits for any frame
	part           // of a transfer
	abandoned      // a part that the fabric never gave back
)

// An opPool makes operations and reuses them. Frames keep their buffers and registrations.
type opPool struct {
	all         []*Op // by ID
	spare       []*Op
	spareFrames []*Op
	frameSize   int
	registrar   Registrar // nil if the fabric is none
}

// get returns an operation on buf, which is ready for the fabric to hold.
func (p *opPool) get(buf []byte, recv bool) (*Op, error) {
	op := pop(&p.spare)
	if op == nil {
		op = &Op{ID: len(p.all)}
		p.all = append(p.all, op)
	}
	op.Buf, op.Recv = buf, recv
	if p.registrar != nil {
		op.pin.Pin(&buf[0])
		if err := p.registrar.Register(op); err != nil {
			op.Buf = nil
			p.put(op)
			return nil, err
		}
	}
	return op, nil
}

// releaseBuffer undoes what get did to the buffer, unless that has been done.
func (p *opPool) releaseBuffer(op *Op) {
	if p.registrar != nil && op.Buf != nil {
		p.registrar.Deregister(op)
	}
	op.pin.Unpin()
	op.Buf = nil
}

func (p *opPool) put(op *Op) {
	p.releaseBuffer(op)
	op.Conn, op.link, op.xfer, op.role = nil, nil, nil, unused
	p.spare = append(p.spare, op)
}

// getFrame returns an operation with a frame's buffer.
func (p *opPool) getFrame(role role) (op *Op, err error) {
	op = pop(&p.spareFrames)
	if op == nil {
		buf := make([]byte, frameSkew+p.frameSize)[frameSkew:]
		if op, err = p.get(buf, true); err != nil {
			return nil, err
		}
	}
	op.Buf, op.Tag = op.Buf[:cap(op.Buf)], FrameTag
	op.Recv, op.role = role == frameRecv, role
	return op, nil
}

func (p *opPool) putFrame(op *Op) {
	if len(p.spareFrames) >= tune.NetSpareFrames {
		p.put(op)
		return
	}
	op.Conn, op.link, op.role = nil, nil, unused
	p.spareFrames = append(p.spareFrames, op)
}

// close follows the fabric's Close, which has ended the registrations.
func (p *opPool) close() {
	for _, op := range p.all {
		op.pin.Unpin()
	}
	p.all, p.spareFrames, p.spare = nil, nil, nil
}

// pop removes the last element of a stack, and returns nil if there is none.
func pop[T any](stack *[]*T) (last *T) {
	if n := len(*stack) - 1; n >= 0 {
		last, *stack = (*stack)[n], (*stack)[:n]
	}
	return last
}

// postAll removes operations from the front of a queue for as long as post takes them.
// It reports whether none is left.
func postAll(queue *[]*Op, post func(*Op) bool) bool {
	n := 0
	for n < len(*queue) && post((*queue)[n]) {
		n++
	}
	*queue = slices.Delete(*queue, 0, n)
	return len(*queue) == 0
}

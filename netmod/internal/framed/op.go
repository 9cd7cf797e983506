package framed

import (
	"fmt"
	"runtime"

	"github.com/methane/methane/internal/fault"
)

// An Op is one send or receive: a frame, or a part of a transfer.
type Op struct {
	ID   int // small, and fixed for the life of the transport; see [Transport.Op]
	Buf  []byte
	Tag  uint64
	Recv bool
	Conn Conn // nil for the receive of a frame, which any peer may fill

	t      *Transport
	role   role
	posted bool
	link   *Link  // nil once abandoned
	move   *move  // of a part
	serial uint64 // of a listener, in the order of posting; of a frame, its sequence number
	next   *Op    // in a queue
	pin    runtime.Pinner
}

type role uint8

const (
	unused    role = iota
	frame          // carries packets out
	empty          // a greeting or an ack
	listener       // waits for a frame
	part           // of a transfer
	abandoned      // a part that the fabric never gave back
)

// Finish ends a posted operation. For a receive, n is the length that arrived.
func (op *Op) Finish(n int, err error) {
	t, l := op.t, op.link
	if !op.posted {
		return // some providers follow an error with a second report
	}
	op.posted = false
	t.progress = true
	if l != nil {
		l.posted--
	}
	switch op.role {
	case listener:
		t.heard(op, n, err)
	case part:
		if err == nil && op.Recv && n != len(op.Buf) {
			err = fmt.Errorf("%d bytes came in place of %d", n, len(op.Buf))
		}
		if err != nil && op.move.err == nil {
			op.move.err = fault.ProcFailed.Errorf("%s: %w", t.traits.Name, err)
			l.Break(err)
		}
		t.endPart(op)
	case abandoned:
		if !op.Recv {
			t.lost--
		}
		t.freeOp(op)
	default:
		if l != nil {
			l.sent(op, err)
		}
		t.freeFrame(op)
	}
}

// Op returns the operation with the given ID.
func (t *Transport) Op(id int) *Op { return t.ops[id] }

// post hands op to the fabric, which may finish it before post returns.
func (t *Transport) post(op *Op) bool {
	l := op.link
	op.posted = true
	if l != nil {
		l.posted++
	}
	if t.fabric.Post(op) {
		return true
	}
	op.posted = false
	if l != nil {
		l.posted--
	}
	return false
}

// newOp returns an operation on buf, which is ready for the fabric to hold.
func (t *Transport) newOp(buf []byte, recv bool) (*Op, error) {
	op := t.spareOps.pop()
	if op == nil {
		op = &Op{ID: len(t.ops), t: t}
		t.ops = append(t.ops, op)
	}
	op.Buf, op.Recv = buf, recv
	if t.traits.Foreign {
		op.pin.Pin(&buf[0])
	}
	if t.registrar != nil {
		if err := t.registrar.Register(op); err != nil {
			op.pin.Unpin()
			t.freeOp(op)
			return nil, err
		}
	}
	return op, nil
}

// letGo undoes what newOp did to the buffer.
func (t *Transport) letGo(op *Op) {
	if t.registrar != nil {
		t.registrar.Deregister(op)
	}
	op.pin.Unpin()
	op.Buf = nil
}

func (t *Transport) freeOp(op *Op) {
	op.Buf, op.Conn, op.link, op.move, op.role = nil, nil, nil, nil, unused
	t.spareOps.push(op)
}

// maxSpareFrames bounds what a burst leaves behind. Idle links hold no frames.
const maxSpareFrames = 32

// newFrame returns an operation with a frame's buffer, for l or for any link.
func (t *Transport) newFrame(role role, l *Link) (op *Op, err error) {
	if last := len(t.spareFrames) - 1; last >= 0 {
		op, t.spareFrames = t.spareFrames[last], t.spareFrames[:last]
	} else if op, err = t.newOp(make([]byte, frameSkew+t.traits.FrameSize)[frameSkew:], true); err != nil {
		return nil, err
	}
	op.Buf, op.Tag, op.Recv = op.Buf[:cap(op.Buf)], FrameTag, l == nil
	op.role, op.link = role, l
	if l != nil {
		op.Conn = l.conn
	}
	return op, nil
}

func (t *Transport) freeFrame(op *Op) {
	if len(t.spareFrames) == maxSpareFrames {
		t.letGo(op)
		t.freeOp(op)
		return
	}
	op.Conn, op.link, op.role = nil, nil, unused
	t.spareFrames = append(t.spareFrames, op)
}

// A queue holds operations that are not posted, first in first out.
type queue struct{ head, tail *Op }

func (q *queue) empty() bool { return q.head == nil }

func (q *queue) push(op *Op) {
	op.next = nil
	if q.head == nil {
		q.head = op
	} else {
		q.tail.next = op
	}
	q.tail = op
}

func (q *queue) pushFront(op *Op) {
	if q.head == nil {
		q.tail = op
	}
	op.next, q.head = q.head, op
}

func (q *queue) pop() *Op {
	op := q.head
	if op != nil {
		q.head = op.next
	}
	return op
}

// postAll posts the parts in q in order, and reports whether none is left.
func (t *Transport) postAll(q *queue) bool {
	for op := q.pop(); op != nil; op = q.pop() {
		switch {
		case op.move.err != nil:
			t.endPart(op)
		case !t.post(op):
			q.pushFront(op)
			return false
		}
		t.progress = true
	}
	return true
}

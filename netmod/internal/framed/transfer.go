package framed

import (
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
)

// A transfer goes from the sender's buffer straight to the receiver's. The device carries the key:
//
//	Recv   posts the buffer in parts, under consecutive tags; the first is the receive key
//	Send   posts the other buffer under the same tags, or a control says that it will not
//	Done   runs at the end of the Poll that sees the last part end; a sender also awaits the ack

// An xfer is the state of one side of a [netmod.Transfer].
type xfer struct {
	transfer *netmod.Transfer
	link     *Link
	recv     bool
	key      uint64
	parts    int // not yet ended; a sender's wait for the ack counts as one
	err      error
}

// An xferTable is what the transfers of all links have in common.
type xferTable struct {
	nextTag     uint64
	ended       []*xfer // whose Done is due
	spare       []*xfer
	leakedSends int  // that were abandoned, and that the fabric has not completed since
	warned      bool // of a failure to register
}

// maxLeakedSends is a quarter of rxm's send slots. It keeps one for each large send whose
// receiver died, and would stop for good. After so many, large messages go in frames.
const maxLeakedSends = 512

// ErrCancelled is for a fabric to complete operations with, at Cancel or Shutdown.
var ErrCancelled = errors.New("cancelled")

// Expose implements [netmod.Link]. Senders push, so there is nothing to advertise.
func (*Link) Expose(*netmod.Transfer) uint64 { return 0 }

// Stop implements [netmod.Link]. A transfer runs to its end, because the data of
// a cancelled receive would stay in the fabric for ever.
func (*Link) Stop(*netmod.Transfer) {}

// Recv implements [netmod.Link].
func (l *Link) Recv(transfer *netmod.Transfer, _ uint64) (uint64, error) {
	t := l.t
	if t.traits.Receives == 0 {
		return 0, netmod.ErrUsePackets
	}
	if l.receiving == t.traits.Receives {
		return 0, netmod.ErrBusy
	}
	x := l.newXfer(transfer, t.xfers.nextTag, true)
	t.xfers.nextTag += uint64(len(transfer.Buf)/l.partSize + 1)
	if !l.queueParts(x, &l.recvs) {
		return 0, netmod.ErrUsePackets
	}
	l.receiving++
	if !postAll(&l.recvs, l.postPart) {
		l.schedule()
	}
	return x.key, nil
}

// Send implements [netmod.Link].
func (l *Link) Send(transfer *netmod.Transfer, key uint64) {
	x := l.newXfer(transfer, key, false)
	switch {
	case l.t.xfers.leakedSends >= maxLeakedSends || !l.queueParts(x, &l.sends):
		x.err = netmod.ErrUsePackets
		l.t.xfers.ended = append(l.t.xfers.ended, x)
		l.sendControl(usePackets, key)
	case l.state != open:
		postAll(&l.sends, l.postPart) // which ends them
	case !l.t.traits.Stream:
		x.parts++
		l.unackedSends = append(l.unackedSends, x)
	}
	if !l.flush() {
		l.schedule()
	}
}

// Refuse implements [netmod.Link].
func (l *Link) Refuse(key uint64) {
	l.sendControl(refused, key)
	l.flush() // what is left goes at the next Poll
}

func (l *Link) newXfer(transfer *netmod.Transfer, key uint64, recv bool) *xfer {
	x := pop(&l.t.xfers.spare)
	if x == nil {
		x = new(xfer)
	}
	*x = xfer{transfer: transfer, link: l, recv: recv, key: key}
	if l.state != open {
		x.err = netmod.ErrStopped
	}
	return x
}

// queueParts adds all the parts of x to a queue, or none if one cannot be registered.
func (l *Link) queueParts(x *xfer, queue *[]*Op) bool {
	t := l.t
	for buf := range slices.Chunk(x.transfer.Buf, l.partSize) {
		op, err := t.ops.get(buf, x.recv)
		if err != nil {
			l.warnOfCopies(err)
			for range x.parts {
				t.ops.put(pop(queue))
			}
			return false
		}
		op.Tag, op.Conn = x.key+uint64(x.parts), l.conn
		op.role, op.link, op.xfer = part, l, x
		*queue = append(*queue, op)
		x.parts++
	}
	if x.parts == 0 {
		t.xfers.ended = append(t.xfers.ended, x)
	}
	return true
}

func (l *Link) warnOfCopies(err error) {
	if t := l.t; !t.xfers.warned && t.traits.Logger != nil {
		t.xfers.warned = true
		t.traits.Logger.Warn(
			"large messages are being copied, as their memory cannot be registered; see ulimit -l",
			zap.String("transport", t.traits.Name), zap.Error(err))
	}
}

// postPart ends a part in place of posting it, if its transfer has failed.
func (l *Link) postPart(op *Op) bool {
	if op.xfer.err != nil {
		l.partCompleted(op, 0, op.xfer.err)
	} else if !l.post(op) {
		return false
	}
	l.t.progress = true
	return true
}

func (l *Link) partCompleted(op *Op, n int, err error) {
	x := op.xfer
	if err == nil && op.Recv && n != len(op.Buf) {
		err = fmt.Errorf("%d bytes came in place of %d", n, len(op.Buf))
	}
	if err != nil && x.err == nil {
		x.err = fault.ProcFailed.Errorf("%s: %w", l.t.traits.Name, err)
		l.Break(err)
	}
	l.t.ops.put(op)
	l.t.xfers.endPart(x)
}

// sendAcked takes the receiver's word that it has all of a transfer.
func (l *Link) sendAcked(key uint64) {
	if i := slices.IndexFunc(l.unackedSends, func(x *xfer) bool { return x.key == key }); i >= 0 {
		l.t.xfers.endPart(l.unackedSends[i])
		l.unackedSends = slices.Delete(l.unackedSends, i, i+1)
	}
}

// cancelRecv ends a receive that the sender will not supply.
func (l *Link) cancelRecv(key uint64, why error) {
	for _, op := range l.t.ops.all {
		if op.link == l && op.role == part && op.Recv && op.xfer.key == key {
			op.xfer.err = why
			if op.posted {
				l.t.fabric.Cancel(op)
			}
		}
	}
}

func (table *xferTable) endPart(x *xfer) {
	x.parts--
	if x.parts == 0 {
		table.ended = append(table.ended, x)
	}
}

// report calls Done for the transfers that have ended, which may start others.
func (table *xferTable) report() {
	due := len(table.ended)
	for _, x := range table.ended[:due] {
		l, transfer, err := x.link, x.transfer, x.err
		if x.recv {
			l.receiving--
			if err == nil && !l.t.traits.Stream {
				l.sendControl(received, x.key)
			}
		}
		*x = xfer{}
		table.spare = append(table.spare, x)
		transfer.Done(err)
	}
	table.ended = slices.Delete(table.ended, 0, due)
}

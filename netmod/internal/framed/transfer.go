package framed

import (
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/methane/methane/netmod"
)

// A move is one side of a transfer. Its parts have consecutive tags, from the ticket on.
type move struct {
	transfer *netmod.Transfer
	link     *Link
	recv     bool
	ticket   uint64
	parts    int // not yet ended; a receipt counts as one
	err      error
}

// A verdict tells the other side of a transfer how that has ended here.
type verdict struct {
	ticket uint64
	outcome
}

type outcome uint32

const (
	refused    outcome = iota // by the sender
	usePackets                // likewise, as it cannot post its buffer
	received                  // the receipt; see ack.go
)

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
	ticket := t.nextTag
	t.nextTag += uint64(len(transfer.Buf)/l.partSize + 1)
	m := l.newMove(transfer, ticket, true)
	if !l.queueParts(m, &l.recvs) {
		t.freeMove(m)
		return 0, netmod.ErrUsePackets
	}
	l.receiving++
	if !t.postAll(&l.recvs) {
		l.hold()
	}
	return ticket, nil
}

// Send implements [netmod.Link].
func (l *Link) Send(transfer *netmod.Transfer, ticket uint64) {
	m := l.newMove(transfer, ticket, false)
	switch {
	case l.t.lost >= maxLost || !l.queueParts(m, &l.sends):
		m.err = netmod.ErrUsePackets
		l.t.ended = append(l.t.ended, m)
		l.verdicts = append(l.verdicts, verdict{ticket, usePackets})
	case l.state == open && !l.t.traits.Stream:
		l.awaitReceipt(m)
	}
	if l.state != open {
		l.t.postAll(&l.sends) // which ends them
	}
	l.push()
}

// Refuse implements [netmod.Link].
func (l *Link) Refuse(ticket uint64) {
	l.verdicts = append(l.verdicts, verdict{ticket, refused})
	l.push()
}

func (l *Link) newMove(transfer *netmod.Transfer, ticket uint64, recv bool) (m *move) {
	t := l.t
	if last := len(t.spareMoves) - 1; last >= 0 {
		m, t.spareMoves = t.spareMoves[last], t.spareMoves[:last]
	} else {
		m = new(move)
	}
	*m = move{transfer: transfer, link: l, recv: recv, ticket: ticket}
	if l.state != open {
		m.err = netmod.ErrStopped
	}
	return m
}

func (t *Transport) freeMove(m *move) {
	*m = move{}
	t.spareMoves = append(t.spareMoves, m)
}

// queueParts adds all the parts of m to q, or none if one cannot be registered.
func (l *Link) queueParts(m *move, q *queue) bool {
	t := l.t
	var parts queue
	for buf := m.transfer.Buf; len(buf) > 0; m.parts++ {
		size := min(len(buf), l.partSize)
		op, err := t.newOp(buf[:size], m.recv)
		if err != nil {
			t.warnOfCopies(err)
			for op := parts.pop(); op != nil; op = parts.pop() {
				t.letGo(op)
				t.freeOp(op)
			}
			return false
		}
		op.Tag, op.Conn = m.ticket+uint64(m.parts), l.conn
		op.role, op.link, op.move = part, l, m
		parts.push(op)
		buf = buf[size:]
	}
	if m.parts == 0 {
		t.ended = append(t.ended, m)
	}
	for op := parts.pop(); op != nil; op = parts.pop() {
		q.push(op)
	}
	return true
}

func (t *Transport) warnOfCopies(err error) {
	if !t.warned {
		t.warned = true
		t.traits.Logger.Warn("large messages are being copied, as their memory cannot be registered; see ulimit -l",
			zap.String("transport", t.traits.Name), zap.Error(err))
	}
}

// detach takes a part from its transfer, which ends with the last one.
func (t *Transport) detach(op *Op) {
	t.letGo(op)
	t.partEnded(op.move)
}

func (t *Transport) partEnded(m *move) {
	if m.parts--; m.parts == 0 {
		t.ended = append(t.ended, m)
	}
}

func (t *Transport) endPart(op *Op) {
	t.detach(op)
	t.freeOp(op)
}

// report calls Done for the transfers that have ended, which may start others.
func (t *Transport) report() {
	due := len(t.ended)
	for _, m := range t.ended[:due] {
		transfer, err := m.transfer, m.err
		if m.recv {
			m.link.receiving--
		}
		if l := m.link; m.recv && err == nil && !t.traits.Stream {
			l.verdicts = append(l.verdicts, verdict{m.ticket, received})
			l.hold()
		}
		t.freeMove(m)
		transfer.Done(err)
	}
	t.ended, t.progress = slices.Delete(t.ended, 0, due), true
}

// packVerdicts reports whether there was room for them all.
func (l *Link) packVerdicts() bool {
	packed := 0
	for ; packed < len(l.verdicts) && l.makeRoom(recordSize); packed++ {
		v := l.verdicts[packed]
		putRecord(l.filling.Buf[l.used:], netmod.Head{Match: v.ticket, Kind: uint32(v.outcome)}, verdictSize)
		l.used += recordSize
	}
	l.verdicts = slices.Delete(l.verdicts, 0, packed)
	return len(l.verdicts) == 0
}

// hearVerdict ends the send that the peer has received, or the receive that it will not supply.
func (l *Link) hearVerdict(v verdict) {
	if v.outcome == received {
		l.receipted(v.ticket)
		return
	}
	for _, op := range l.t.ops {
		if op.link != l || op.role != part || !op.Recv || op.move.ticket != v.ticket {
			continue
		}
		op.move.err = netmod.ErrStopped
		if v.outcome == usePackets {
			op.move.err = netmod.ErrUsePackets
		}
		if op.posted {
			l.t.fabric.Cancel(op)
		}
	}
}

// ErrCancelled is for a fabric to finish operations with, at Cancel or Shut.
var ErrCancelled = errors.New("cancelled")

package netmodtest

import (
	"errors"

	"github.com/methane/methane/netmod"
)

// A side is one half of a transfer, and how it ended.
type side struct {
	netmod.Transfer
	done bool
	err  error
}

func (e *end) newSide(buf []byte) *side {
	s := &side{}
	s.Buf = buf
	s.Done = func(err error) {
		if s.done || !e.node.polling {
			e.bed.Errorf("unexpected Done (again: %t, inside Poll: %t)", s.done, e.node.polling)
		}
		s.done, s.err = true, err
	}
	return s
}

// A move is both halves of a transfer. The receiver's buffer lies between guards.
type move struct {
	from, to     *end
	send, recv   *side
	guarded      []byte
	key, recvKey uint64
}

const guardSize, guardSeed = 67, 1 << 20

// expose does what a sender does before it advertises a message.
func expose(from, to *end, size int) *move {
	guarded := make([]byte, size+2*guardSize)
	fill(guarded[:guardSize], guardSeed)
	fill(guarded[guardSize+size:], guardSeed)
	m := newMove(from, to, make([]byte, size), guarded[guardSize:][:size])
	m.guarded = guarded
	fill(m.send.Buf, uint64(size))
	return m
}

func newMove(from, to *end, source, target []byte) *move {
	m := &move{from: from, to: to, send: from.newSide(source), recv: to.newSide(target)}
	m.key = from.Expose(&m.send.Transfer)
	return m
}

// tryRecv reports whether the link took the receive, or asked for packets, which ends both halves.
func (m *move) tryRecv() bool {
	var err error
	m.recvKey, err = m.to.Recv(&m.recv.Transfer, m.key)
	switch {
	case errors.Is(err, netmod.ErrBusy):
		return false
	case errors.Is(err, netmod.ErrUsePackets):
		m.send.done, m.send.err = true, err
		m.recv.done, m.recv.err = true, err
		m.from.Stop(&m.send.Transfer)
	case err != nil:
		m.to.bed.Fatalf("Recv: %v", err)
	}
	return true
}

// start begins both halves of a transfer.
func (b *bed) start(from, to *end, size int) *move {
	b.Helper()
	return b.begin(expose(from, to, size))
}

func (b *bed) begin(m *move) *move {
	b.Helper()
	b.until("room for a transfer", m.tryRecv)
	if !m.ended() {
		m.from.Send(&m.send.Transfer, m.recvKey)
	}
	return m
}

func (m *move) ended() bool { return m.send.done && m.recv.done }

func (m *move) arrived() bool { return filled(m.recv.Buf, uint64(len(m.recv.Buf))) }

func (m *move) guardsIntact() bool {
	return filled(m.guarded[:guardSize], guardSeed) && filled(m.guarded[len(m.guarded)-guardSize:], guardSeed)
}

// finish waits for transfers that nothing disturbs, and checks their data.
func (b *bed) finish(moves ...*move) {
	b.Helper()
	for _, m := range moves {
		b.until("a transfer", m.ended)
		size := len(m.recv.Buf)
		switch {
		case !m.guardsIntact():
			b.Fatalf("a transfer of %d bytes wrote outside its buffer", size)
		case errors.Is(m.send.err, netmod.ErrUsePackets) && errors.Is(m.recv.err, netmod.ErrUsePackets):
		case m.send.err != nil || m.recv.err != nil:
			b.Fatalf("a transfer of %d bytes: the sender got %v, the receiver %v",
				size, m.send.err, m.recv.err)
		case !m.arrived():
			b.Fatalf("a transfer of %d bytes delivered the wrong data", size)
		}
	}
}

func transfersFillExactlyTheirBuffers(b *bed) {
	x, y := b.pair()
	for _, size := range []int{1, 4095, netmod.MinBody + 1, x.MaxBody() + 1, 200_000, 1 << 20, 9<<20 + 3} {
		b.finish(b.start(x, y, size), b.start(y, x, size+1))
	}
}

func manyTransfersCrossAtOnce(b *bed) {
	x, y := b.pair()
	var moves []*move
	for i := range 150 {
		moves = append(moves, b.start(x, y, 70_000+i), b.start(y, x, 20_000+i))
		x.send(i, true)
	}
	b.finish(moves...)
	b.drain(x, y)
}

func refusedTransferStops(b *bed) {
	x, y := b.pair()
	m := expose(x, y, 1<<20)
	x.Stop(&m.send.Transfer)
	b.until("room for a transfer", m.tryRecv)
	if m.ended() {
		return
	}
	x.Refuse(m.recvKey)
	b.until("the refusal", func() bool { return m.recv.done })
	if !errors.Is(m.recv.err, netmod.ErrStopped) {
		b.Errorf("the receiver got %v, want ErrStopped", m.recv.err)
	}
	b.finish(b.start(x, y, 1<<20))
	if m.send.done {
		b.Error("a withdrawn buffer got a Done")
	}
}

func stoppedTransfersEndOnBothSides(b *bed) {
	x, y := b.pair()
	for round := range 9 {
		m := b.start(x, y, 4<<20)
		for range round / 3 {
			b.poll()
		}
		if !m.send.done && round%3 != 0 {
			x.Stop(&m.send.Transfer)
		}
		if !m.recv.done && round%3 != 1 {
			y.Stop(&m.recv.Transfer)
		}
		b.until("a stopped transfer", m.ended)
		if m.recv.done && m.recv.err == nil && !m.arrived() {
			b.Fatal("a stopped receive reported success without the data")
		}
	}
	b.finish(b.start(x, y, 1<<20))
}

// strand leaves x with a transfer of every kind under way: a receive whose sender
// has not begun, and one in each direction that has made some progress.
func (b *bed) strand(x, y *end, polls int) (ended func() bool, received []*side) {
	x.mayFail, y.mayFail = true, true
	b.exchange(x, y)
	out := b.start(x, y, 16<<20)
	in := b.start(y, x, 16<<20)
	early := expose(y, x, 1<<20)
	b.until("room for a transfer", early.tryRecv)
	for range polls {
		b.poll()
	}
	ended = func() bool { return out.send.done && in.recv.done && early.recv.done }
	return ended, []*side{in.recv, early.recv}
}

func closeEndsTransfersWithoutThePeer(b *bed) {
	for _, polls := range []int{0, 2} {
		x, y := b.pair()
		ended, received := b.strand(x, y, polls)
		x.close()
		b.only(b.a).until("the transfers of a closed link", ended)
		for _, s := range received {
			fill(s.Buf, guardSeed)
		}
		b.pollBriefly()
		for _, s := range received {
			if !filled(s.Buf, guardSeed) {
				b.Fatal("a buffer was written after its Done")
			}
		}
		y.close()
		b.pollBriefly()
	}
	b.workingPair()
}

func vanishedPeerDisturbsNoOther(b *bed) {
	gone := b.addNode()
	x, y := b.link(b.a, gone)
	u, v := b.pair()
	ended, _ := b.strand(x, y, 2)
	other := b.start(u, v, 4<<20)
	gone.close(b.T)
	for range 100 {
		x.trySend(1000, false)
		b.poll()
	}
	b.exchange(u, v)
	b.finish(other)
	x.close()
	b.until("the transfers of a vanished peer", ended)
	b.exchange(u, v)
	b.until("the transport to allow sleep", func() bool { return b.a.Arm() > 0 })
}

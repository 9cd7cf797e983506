package framed

import "slices"

// A frame is settled once it would arrive even if this process ended. A [Traits.Stream]
// fabric says so by finishing it. The libraries finish a send as soon as their socket
// has it, and the kernel discards what a dead process had yet to send if anything comes
// the other way. They also take in whatever arrives, and queue it without limit. So on
// those, each frame tells how many frames its sender has delivered, and may ask the same:
//
//	frame (wants ack)  ->
//	                   <-  any frame, or an empty one at the end of that Poll
//	parts              ->
//	                   <-  receipt, before the receiver's Done; now the sender's is due
//
// The first few frames after an ack are settled without one, which keeps a round trip
// out of small sends. Later ones wait for it, and a link stops at maxUnacked.
// No ack is asked for ahead of need: one that its addressee died without reading would
// reset the connection, and some libraries then drop the frames that they have yet to read.
const (
	// TCP sends this much at once, whether or not the receiver reads: it fits the initial
	// congestion window of 10 segments if they are short, and the initial receive window.
	promptFrames, promptBytes = 8, 56 << 10
	// maxUnacked bounds what the peer's fabric may have to queue for this link.
	maxUnacked = 32
)

// A flight is a frame between its sealing and its ack.
type flight struct {
	packets  uint64 // that the link has committed, up to the last one of this frame
	bytes    int32
	needsAck bool
	finished bool
}

// acks counts a link's frames, as sequence numbers do.
type acks struct {
	flights   [maxUnacked]flight // by sequence number
	acked     uint32             // the peer has delivered so many
	everAcked bool               // and so the greetings are over
	settled   uint32
	owesAck   bool
	committed uint64 // packets
	safe      uint64 // those in settled frames

	unreceipted []*move // sends
}

// Transmitted implements [netmod.Buffered].
func (l *Link) Transmitted() uint64 { return l.safe }

// AckDue implements [netmod.Buffered]. A peer that waits for an ack is sure to read.
func (l *Link) AckDue() bool { return l.owesAck || l.t.traits.Stream }

func (l *Link) flight(sequence uint32) *flight { return &l.flights[sequence%maxUnacked] }

// after compares sequence numbers, which wrap.
func after(a, b uint32) bool { return int32(a-b) > 0 }

// stamp writes the header of a frame that is about to be posted.
func (l *Link) stamp(op *Op) {
	h := Header{Cookie: l.peerCookie, Sequence: uint32(op.serial), Length: uint32(len(op.Buf) - HeaderSize), Ack: l.expected}
	if !l.t.traits.Stream {
		frames, bytes := h.Sequence-l.acked+1, int32(0)
		for i := range min(frames, promptFrames) {
			bytes += l.flight(l.acked + i).bytes
		}
		h.WantsAck = !l.everAcked || frames > promptFrames || bytes > promptBytes || len(l.unreceipted) > 0
		l.flight(h.Sequence).needsAck = h.WantsAck
	}
	h.Put(op.Buf)
}

// postFrame is [Transport.post] for a sealed frame.
func (l *Link) postFrame(op *Op) bool {
	l.stamp(op)
	if !l.t.post(op) {
		return false
	}
	l.owesAck, l.t.progress = false, true
	return true
}

// frameFinished is told that the fabric has sent a frame, perhaps after its ack came.
func (l *Link) frameFinished(sequence uint32) {
	if after(l.settled, sequence) {
		return
	}
	l.flight(sequence).finished = true
	l.settle()
}

// hearAck takes the count in a frame's header. It reports whether that can be true.
func (l *Link) hearAck(ack uint32) bool {
	if after(ack, l.sequence) {
		return false
	}
	if after(ack, l.acked) {
		l.acked, l.everAcked = ack, true
		l.settle()
		l.madeRoom()
	}
	return true
}

func (l *Link) settle() {
	for ; l.settled != l.sequence; l.settled++ {
		f := l.flight(l.settled)
		if !after(l.acked, l.settled) && (!f.finished || f.needsAck) {
			break
		}
		l.safe = f.packets
	}
	if l.t.traits.Stream {
		l.acked = l.settled
	}
}

// awaitReceipt keeps a send from ending before the receiver has it all.
func (l *Link) awaitReceipt(m *move) {
	m.parts++
	l.unreceipted = append(l.unreceipted, m)
}

func (l *Link) receipted(ticket uint64) {
	if i := slices.IndexFunc(l.unreceipted, func(m *move) bool { return m.ticket == ticket }); i >= 0 {
		l.t.partEnded(l.unreceipted[i])
		l.unreceipted = slices.Delete(l.unreceipted, i, i+1)
	}
}

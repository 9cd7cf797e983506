package framed

import "github.com/methane/methane/internal/tune"

// A frame is transmitted once it would arrive even if this process ended. Only then may the sends
// in it complete. A [Traits.Stream] fabric completes a frame at that very point. The libraries
// complete it earlier, and they also take in whatever arrives and queue it without limit. So on
// those, each frame tells how many frames its sender has delivered, and may ask the same in return:
//
//	frame (wants ack)  ->
//	                   <-  any frame, or an empty one at the end of that Poll
//	parts              ->
//	                   <-  a received record, sent as the receiver's Done runs; the sender's follows
//
// The first few frames after an ack count as transmitted without one, which keeps a round trip out
// of small sends. On TCP that holds only if the kernel sent them at once (see [Traits.DelayedWrites]);
// if it did not, the link asks for an ack after all. Later frames always wait for one.

// maxUnacked bounds what the peer's fabric may have to queue for one link. Both ends rely on it.
const maxUnacked = 32

// A sendWindow numbers the frames of a link, and knows which of them are transmitted.
// Its sequence numbers wrap, and are in this order: acked <= transmitted <= next.
type sendWindow struct {
	frames                   [maxUnacked]sentFrame // by sequence number
	acked, transmitted, next uint32
	everAcked                bool   // until then, the library may still be connecting
	packets                  uint64 // in the transmitted frames
}

// A sentFrame is the record of a frame from its first packet until its ack.
type sentFrame struct {
	before, after uint64 // how many packets the link had committed
	delayedWrites uint64 // as the frame was posted
	bytes         int
	needsAck      bool
	completed     bool // by the fabric
}

// later compares sequence numbers.
func later(a, b uint32) bool { return int32(a-b) > 0 }

func (w *sendWindow) at(sequence uint32) *sentFrame { return &w.frames[sequence%maxUnacked] }

func (w *sendWindow) full() bool { return w.next-w.acked == maxUnacked }

// add returns the sequence number of a new frame.
func (w *sendWindow) add(committed uint64) uint32 {
	*w.at(w.next) = sentFrame{before: committed}
	w.next++
	return w.next - 1
}

// post records that a frame goes to a library, and reports whether it must ask for an ack. One
// that follows a transfer always must, since it arrives only if all of that transfer does.
func (w *sendWindow) post(sequence uint32, followsTransfer bool, traits *Traits) (wantsAck bool) {
	f, unacked := w.at(sequence), sequence-w.acked+1
	f.needsAck = followsTransfer || !w.everAcked || int(unacked) > tune.NetEagerFrames
	if traits.DelayedWrites != nil {
		f.delayedWrites = traits.DelayedWrites()
		if !traits.Mixed {
			return f.needsAck
		}
	}
	bytes := 0
	for i := range unacked {
		bytes += w.at(w.acked + i).bytes
	}
	f.needsAck = f.needsAck || bytes > tune.NetEagerBytes
	return f.needsAck
}

// complete records that the fabric is done with a frame, which may be after its ack came. If the
// frame may still be in this host's socket and had not asked for an ack, the caller must ask.
func (w *sendWindow) complete(sequence uint32, traits *Traits) (askForAck bool) {
	if later(w.transmitted, sequence) {
		return false
	}
	f := w.at(sequence)
	f.completed = true
	// No send waits for a frame without packets, such as the one that asks for the ack.
	if traits.DelayedWrites != nil && !f.needsAck && f.after > f.before {
		unseen := f.delayedWrites == 0 && !traits.Mixed // RDMA makes no writes to see
		f.needsAck = unseen || f.delayedWrites != traits.DelayedWrites()
		askForAck = f.needsAck
	}
	w.advance()
	if traits.Stream {
		w.acked = w.transmitted
	}
	return askForAck
}

// ack takes the number of frames that the peer has delivered, and reports whether that is news.
func (w *sendWindow) ack(delivered uint32) bool {
	if !later(delivered, w.acked) {
		return false
	}
	w.acked, w.everAcked = delivered, true
	w.advance()
	return true
}

func (w *sendWindow) advance() {
	for ; w.transmitted != w.next; w.transmitted++ {
		f := w.at(w.transmitted)
		if !later(w.acked, w.transmitted) && (!f.completed || f.needsAck) {
			break
		}
		w.packets = f.after
	}
}

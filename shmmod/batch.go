package shmmod

import (
	"errors"

	"github.com/methane/methane/internal/mem"
)

// A system call costs as much as copying 32 KiB, so small chunks share one.
const (
	batchChunks = 16
	batchBytes  = 256 << 10
)

// A piece is a claimed chunk.
type piece struct {
	share   *share
	local   []byte
	address uint64 // in the peer
}

// claim takes a chunk from this side's end, as long as it is in this side's half if own is set.
func (sh *share) claim(fromFront, own bool) (chunk uint32, ok bool) {
	for middle := (sh.chunks + 1) / 2; ; {
		old := sh.slot.unclaimed.Load()
		first, end := uint32(old>>32), uint32(old)
		switch {
		case first >= end, own && fromFront && first >= middle, own && !fromFront && end <= middle:
			return 0, false
		case fromFront && sh.slot.unclaimed.CompareAndSwap(old, old+1<<32):
			return first, true
		case !fromFront && sh.slot.unclaimed.CompareAndSwap(old, old-1):
			return end - 1, true
		}
	}
}

// gather claims chunks that one call can copy.
func (l *link) gather(batch []piece, own bool) []piece {
	for i, bytes := 0, 0; i < len(l.shares) && len(batch) < cap(batch) && bytes < batchBytes; i++ {
		sh := &l.shares[i]
		if own && sh.halfDone || sh.sending && !l.peer.reachable() { // then the receiver manages alone
			continue
		}
		if len(batch) > 0 && (sh.sending != batch[0].share.sending || (sh.remote|batch[0].address)&heapKey != 0) {
			break
		}
		chunk, ok := sh.claim(l.fromFront != (sh.chunks == 1 && sh.index%2 == 1), own)
		if sh.halfDone = !ok || sh.chunks <= 2; !ok {
			continue
		}
		buf := sh.owner.Buf
		start := min(int(chunk)*sh.chunk, len(buf))
		batch = append(batch, piece{sh, buf[start:min(start+sh.chunk, len(buf))], sh.remote + uint64(start)})
		bytes += sh.chunk
	}
	return batch
}

// copyBatch copies from this side's halves, or failing that, helps with the peer's.
func (l *link) copyBatch() bool {
	var room [batchChunks]piece
	batch := l.gather(room[:0], true)
	if len(batch) == 0 {
		if batch = l.gather(room[:0:1], false); len(batch) == 0 {
			return false
		}
	}
	err := l.peer.copy(batch, batch[0].share.sending)
	mem.Edge()
	for _, p := range batch {
		s := p.share.slot
		if err != nil {
			why := uint32(slotDenied)
			if errors.Is(err, errPeerGone) {
				why = slotStopped
			}
			s.flags.Or(why)
			l.cancel(s, why)
		}
		if s.settled.Add(1) == p.share.chunks {
			l.notify()
		}
	}
	return true
}

package shmmod

import (
	"errors"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// A poll that finds unclaimed chunks defers copyBatches, which claims them under the lock and copies
// them without it. The claim is left until then because the peer must wait for a claimed chunk, and
// the deferred work may be late. One goroutine copies at a time. Meanwhile others may poll, but
// they end none of that link's transfers, so its buffers and mappings stay valid.

// batchChunks is the most chunks that share a system call.
const batchChunks = 16

// A chunk is a part of a transfer that this process has claimed.
type chunk struct {
	local  []byte
	remote uint64 // an address in the peer, or a key in its heap
	slot   *slot
	of     uint32 // how many chunks the transfer has
}

// mayCopy leaves it all to the receiver if a sender cannot reach that one's memory.
func (l *link) mayCopy(x *transfer) bool { return !x.sending || l.peer.reachable() }

func (l *link) canCopy() bool {
	for i := range l.transfers {
		if first, end := chunkRange(l.transfers[i].slot.unclaimed.Load()); first < end && l.mayCopy(&l.transfers[i]) {
			return true
		}
	}
	return false
}

// claim takes the next chunk from one end. With ownHalf, it stops at the middle.
func (x *transfer) claim(fromFront, ownHalf bool) (number uint32, ok bool) {
	for middle := (x.chunks + 1) / 2; ; {
		old := x.slot.unclaimed.Load()
		switch first, end := chunkRange(old); {
		case first >= end, ownHalf && fromFront && first >= middle, ownHalf && !fromFront && end <= middle:
			return 0, false
		case fromFront && x.slot.unclaimed.CompareAndSwap(old, old+1<<32):
			return first, true
		case !fromFront && x.slot.unclaimed.CompareAndSwap(old, old-1):
			return end - 1, true
		}
	}
}

// claimBatch fills batch with chunks that one system call can copy, at most one of each transfer.
func (l *link) claimBatch(batch []chunk, ownHalf bool) (_ []chunk, sending bool) {
	for i, bytes := 0, 0; i < len(l.transfers) && len(batch) < cap(batch) && bytes < tune.ShmBatchBytes; i++ {
		x := &l.transfers[i]
		if ownHalf && x.halfDone || !l.mayCopy(x) {
			continue
		}
		if len(batch) > 0 && (x.sending != sending || (x.remote|batch[0].remote)&heapKey != 0) {
			break
		}
		// A lone chunk is in the front half. Swapping ends in odd slots deals such chunks out evenly.
		number, ok := x.claim(l.fromFront != (x.chunks == 1 && x.index%2 == 1), ownHalf)
		x.halfDone = !ok || x.chunks <= 2
		if ok {
			start := min(int(number)*x.chunkSize, len(x.owner.Buf))
			local := x.owner.Buf[start:min(start+x.chunkSize, len(x.owner.Buf))]
			batch = append(batch, chunk{local, x.remote + uint64(start), x.slot, x.chunks})
			bytes, sending = bytes+x.chunkSize, x.sending
		}
	}
	return batch, sending
}

// copyBatches copies at most one batch for each link. The lock is not held.
func (t *Transport) copyBatches() {
	t.engine.Lock()
	for i := 0; i < len(t.transferring); i++ { // polls may change the list meanwhile
		t.transferring[i].copyBatch()
	}
	t.copying = false
	t.engine.Unlock()
}

// copyBatch copies from this side's halves, or failing that, helps with one chunk of the peer's.
func (l *link) copyBatch() {
	var room [batchChunks]chunk
	batch, sending := l.claimBatch(room[:0], true)
	if len(batch) == 0 {
		batch, sending = l.claimBatch(room[:0:1], false)
	}
	if len(batch) == 0 {
		return
	}
	l.copying = true
	l.transport.engine.Unlock()
	err := l.peer.copy(batch, sending)
	mem.Edge()
	for _, c := range batch {
		l.finishChunk(c, err)
	}
	l.transport.engine.Lock()
	l.copying = false
	l.peer.denied = l.peer.denied || errors.Is(err, errDenied)
}

// finishChunk touches only shared memory, and so needs no lock.
func (l *link) finishChunk(c chunk, err error) {
	if err != nil {
		why := uint32(slotDenied)
		if errors.Is(err, errPeerGone) {
			why = slotStopped
		}
		c.slot.flags.Or(why)
		l.cancel(c.slot, why)
	}
	if c.slot.finished.Add(1) == c.of {
		l.notify()
	}
}

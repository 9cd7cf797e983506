package shmmod

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// A large buffer is copied by both processes at once:
//
//	sender                                  receiver
//	Expose gives the buffer's address
//	            ------ RTS, with that ----->
//	                                        Recv describes the transfer in a slot of its ring,
//	            <-- CTS, with the slot -----  and starts to read chunks
//	Send joins, and starts to write chunks
//	Done                                    Done
//
// The two claim chunks from opposite ends until they meet, so a side that is late or busy
// just does less. Both buffers stay in use until every chunk is finished: copied, failed, or
// cancelled before anybody claimed it. Only the peer's death ends that wait early.

const (
	slotCount = 64 // one for each bit of a word
	pageSize  = 4096
)

// Flags of a slot.
const (
	slotJoined  = 1 << iota // the sender confirms that its buffer is still exposed
	slotStopped             // one side gave up
	slotDenied              // the kernel refused a copy
)

// A slot is the state of a transfer that the two processes share. It is one cache line.
type slot struct {
	unclaimed atomic.Uint64 // a range of chunks: first<<32 | end
	finished  atomic.Uint32 // a count of chunks
	flags     atomic.Uint32
	address   uint64 // of the receiver's buffer
	length    uint64
	chunkSize uint64
	_         [mem.CacheLine - 40]byte
}

func chunkRange(unclaimed uint64) (first, end uint32) {
	return uint32(unclaimed >> 32), uint32(unclaimed)
}

// A transfer is this process's side of one. It has its own copy of the slot's description,
// so that nothing the peer writes later can move a copy outside the buffer.
type transfer struct {
	owner     *netmod.Transfer
	slot      *slot
	index     int    // of the slot
	remote    uint64 // the peer's buffer
	chunkSize int
	chunks    uint32
	sending   bool
	halfDone  bool // this side has claimed its own half
}

// transferState is the part of a link that this file owns.
type transferState struct {
	transfers    []transfer
	receiving    uint64 // a bit for each slot of the incoming ring that has a transfer here
	slotsInUse   uint64 // and for each that the sender may still touch
	slotsTaken   uint64 // a slot's bit flips at each use, and equals that in slotsLeft once the sender has left
	transferring bool   // the link is in the transport's list of that name
	copying      bool   // a goroutine is copying its chunks, without the lock
	// Each process keeps to the same end in both directions, so that data which goes
	// back and forth stays in one core's cache.
	fromFront bool
	peer      peerMemory
}

func (l *link) Expose(t *netmod.Transfer) uint64 { return l.transport.expose(t.Buf) }

// freeSlot returns a slot of the incoming ring, or -1. It looks for those that senders have left
// only when it has run out, since each look is a cache miss.
func (l *link) freeSlot() int {
	if l.slotsInUse == 1<<slotCount-1 {
		l.slotsInUse = l.receiving | (l.slotsTaken ^ l.in.header.slotsLeft.Load())
	}
	if free := bits.TrailingZeros64(^l.slotsInUse); free < slotCount {
		return free
	}
	return -1
}

// Recv returns the slot's index as the key for the sender.
func (l *link) Recv(t *netmod.Transfer, key uint64) (uint64, error) {
	if !l.peer.reachable() {
		return 0, netmod.ErrUsePackets
	}
	index := l.freeSlot()
	if index < 0 {
		l.wantsSlot = true
		return 0, netmod.ErrBusy
	}
	l.slotsInUse |= 1 << index
	l.slotsTaken ^= 1 << index
	l.receiving |= 1 << index

	chunkSize := (len(t.Buf) + 1) / 2
	if len(l.transfers) >= tune.ShmBusyTransfers && len(t.Buf) <= tune.ShmBatchBytes {
		chunkSize = len(t.Buf)
	}
	chunkSize = min(tune.ShmMaxChunk, (chunkSize+pageSize-1)&^(pageSize-1))
	s := &l.in.slots[index]
	s.address = l.transport.expose(t.Buf)
	s.length = uint64(len(t.Buf))
	s.chunkSize = uint64(chunkSize)
	chunks := l.begin(transfer{owner: t, slot: s, index: index, remote: key, chunkSize: chunkSize})
	s.flags.Store(0)
	s.finished.Store(0)
	s.unclaimed.Store(uint64(chunks))
	mem.PrefetchWrite(mem.BytesOf(&l.in.slots[(index+1)%slotCount]))
	return uint64(index), nil
}

func (l *link) Send(t *netmod.Transfer, key uint64) {
	index := int(key % slotCount)
	s := &l.out.slots[index]
	s.flags.Or(slotJoined) // first, so that one cache miss fetches the line for writing
	// The receiver has chosen the size. These bounds only keep a corrupt one from doing harm.
	chunkSize := int(min(max(s.chunkSize, pageSize), 1<<30))
	l.begin(transfer{owner: t, slot: s, index: index, remote: s.address, chunkSize: chunkSize, sending: true})
	if s.length != uint64(len(t.Buf)) {
		l.cancel(s, slotStopped)
	}
	l.notify()
}

// begin adds a transfer to those under way, and returns the number of its chunks.
func (l *link) begin(x transfer) uint32 {
	x.chunks = uint32((len(x.owner.Buf) + x.chunkSize - 1) / x.chunkSize)
	l.transfers = append(l.transfers, x)
	if !l.transferring {
		l.transferring = true
		l.transport.transferring = append(l.transport.transferring, l)
	}
	return x.chunks
}

func (l *link) Refuse(key uint64) {
	s := &l.out.slots[key%slotCount]
	s.flags.Or(slotStopped)
	l.cancel(s, slotStopped)
	l.leave(int(key % slotCount))
}

// leave says that the sender will not touch a slot again. The slot itself is not the place for that,
// as the receiver has just read it, and writing there would cost the sender a cache miss.
func (l *link) leave(index int) {
	left := &l.out.header.slotsLeft
	left.Store(left.Load() ^ 1<<index)
	l.notify()
}

func (l *link) Stop(t *netmod.Transfer) {
	i := slices.IndexFunc(l.transfers, func(x transfer) bool { return x.owner == t })
	if i < 0 { // it was only exposed
		l.withdraw()
		return
	}
	x := &l.transfers[i]
	l.cancel(x.slot, slotStopped)
	if !x.sending {
		x.slot.flags.Or(slotStopped) // do not wait for the sender to join
	}
}

// withdraw tells the peer that an exposed buffer is the program's again. The peer may be reading it
// even so. From now on it trusts what it has read of any buffer only once this side has joined that transfer.
func (l *link) withdraw() {
	l.out.header.withdrawn.Store(1)
	mem.FenceAfterAtomic() // or the peer could see the program's next stores, and not this one
}

// cancel finishes the chunks that nobody has claimed, if there are any.
func (l *link) cancel(s *slot, why uint32) {
	if first, end := chunkRange(s.unclaimed.Swap(0)); first < end {
		s.flags.Or(why)
		s.finished.Add(end - first)
		l.notify()
	}
}

// advanceTransfers has chunks copied if there are any to claim, and ends the transfers that are over.
func (t *Transport) advanceTransfers() (happened bool) {
	if !t.copying && slices.ContainsFunc(t.transferring, (*link).canCopy) {
		t.copying, happened = true, true
		t.engine.Defer(t.copyJob)
	}
	busy := happened
	// Callbacks may add links and transfers, so this loop and that of finish go by index.
	for i := 0; i < len(t.transferring); i++ {
		l := t.transferring[i]
		if !l.copying && l.finish(busy) {
			happened = true
		}
		if len(l.transfers) == 0 {
			l.transferring = false
			t.transferring = slices.Delete(t.transferring, i, i+1)
			i--
			l.releaseIfUnused()
		}
	}
	return happened
}

// outcome reports whether a transfer is over for this side, and how it ended.
func (l *link) outcome(x *transfer) (over bool, err error) {
	if x.slot.finished.Load() < x.chunks {
		return l.closed && !l.peer.alive(), netmod.ErrStopped
	}
	mayBeWithdrawn := !x.sending && l.in.header.withdrawn.Load() != 0
	switch flags := x.slot.flags.Load(); {
	case flags&slotStopped != 0:
		return true, netmod.ErrStopped
	case flags&slotDenied != 0:
		return true, netmod.ErrUsePackets
	case mayBeWithdrawn && flags&slotJoined == 0:
		return l.closed, netmod.ErrStopped
	}
	return true, nil
}

// finish ends the transfers that are over. If there is copying to do, which busy says, it looks no
// further than the first that is not, since they end roughly in order.
func (l *link) finish(busy bool) (happened bool) {
	for i := 0; i < len(l.transfers); i++ {
		over, err := l.outcome(&l.transfers[i])
		if !over && busy {
			break
		}
		if !over {
			continue
		}
		x := l.transfers[i]
		l.transfers = slices.Delete(l.transfers, i, i+1)
		i--
		if x.sending {
			l.leave(x.index)
		} else {
			l.receiving &^= 1 << x.index
		}
		mem.Edge()
		x.owner.Done(err)
		happened = true
	}
	return happened
}

func (l *link) canFinish() bool {
	return slices.ContainsFunc(l.transfers, func(x transfer) bool {
		over, _ := l.outcome(&x)
		return over
	})
}

// A poll that finds unclaimed chunks defers copyBatches, which claims them under the lock and copies
// them without it. The claim is left until then because the peer must wait for a claimed chunk, and
// the deferred work may be late. One goroutine copies at a time, and then ends the transfers that
// are over. Meanwhile others may poll, but they end none of that link's, so its buffers and mappings stay valid.

// batchChunks is the most chunks that share a system call.
const batchChunks = 16

// A chunk is a part of a transfer that this process has claimed.
type chunk struct {
	local  []byte
	remote uint64 // an address in the peer, or a key in its heap
	slot   *slot
	of     uint32 // how many chunks the transfer has
	owner  *netmod.Transfer
}

// mayCopy leaves it all to the receiver if a sender cannot reach that one's memory.
func (l *link) mayCopy(x *transfer) bool { return !x.sending || l.peer.reachable() }

func (l *link) canCopy() bool {
	for i := range l.transfers {
		x := &l.transfers[i]
		if first, end := chunkRange(x.slot.unclaimed.Load()); first < end && l.mayCopy(x) {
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
	bytes := 0
	for i := 0; i < len(l.transfers) && len(batch) < cap(batch) && bytes < tune.ShmBatchBytes; i++ {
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
			batch = append(batch, chunk{local, x.remote + uint64(start), x.slot, x.chunks, x.owner})
			bytes = bytes + x.chunkSize
			sending = x.sending
		}
	}
	return batch, sending
}

// copyBatches copies at most one batch for each link. The lock is not held.
func (t *Transport) copyBatches() {
	t.engine.Lock()
	for i := 0; i < len(t.transferring); i++ { //nolint:intrange // polls may change the list meanwhile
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
	start := spin.Clock()
	errno := l.peer.copy(batch, sending, start)
	mem.Edge()
	copied := 0
	for _, c := range batch {
		l.finishChunk(c, errno)
		copied += len(c.local)
	}
	took := spin.Clock() - start
	l.transport.engine.Lock()
	if errno == 0 {
		batch[0].owner.Copied, batch[0].owner.Took = copied, took
	}
	l.copying = false
	l.peer.denied = l.peer.denied || errno == unix.EPERM
	l.finish(true) // the side that finishes last need not poll again
}

// finishChunk touches only shared memory, and so needs no lock.
func (l *link) finishChunk(c chunk, errno unix.Errno) {
	if errno != 0 {
		why := uint32(slotDenied)
		if errno == unix.ESRCH {
			why = slotStopped
		}
		c.slot.flags.Or(why)
		l.cancel(c.slot, why)
	}
	if c.slot.finished.Add(1) == c.of {
		l.notify()
	}
}

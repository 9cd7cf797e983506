package shmmod

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/methane/methane/internal/mem"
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
// The two claim chunks from opposite ends until they meet (copy.go), so a side that is late or busy
// just does less. Both buffers stay in use until every chunk is finished: copied, failed, or
// cancelled before anybody claimed it. Only the peer's death ends that wait early.

const (
	slotCount = 64 // one for each bit of a word
	pageSize  = 4096
)

// Flags of a slot.
const (
	slotJoined  = 1 << iota // the sender confirms that its buffer is still exposed
	slotLeft                // the sender will not touch the slot again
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

// transferState is the part of a link that this file and copy.go own.
type transferState struct {
	transfers    []transfer
	receiving    uint64 // a bit for each slot of the incoming ring that has a transfer here
	slotsInUse   uint64 // and for each that the sender may still touch
	transferring bool   // the link is in the transport's list of that name
	copying      bool   // a goroutine is copying its chunks, without the lock
	// Each process keeps to the same end in both directions, so that data which goes
	// back and forth stays in one core's cache.
	fromFront bool
	peer      peerMemory
}

func (l *link) Expose(t *netmod.Transfer) uint64 { return l.transport.memory.expose(t.Buf) }

// freeSlot returns a slot of the incoming ring, or -1. It looks for those that senders have left
// only when it has run out, since each look is a cache miss.
func (l *link) freeSlot() int {
	if l.slotsInUse == 1<<slotCount-1 {
		for i := range l.in.slots {
			if l.receiving&(1<<i) == 0 && l.in.slots[i].flags.Load()&slotLeft != 0 {
				l.slotsInUse &^= 1 << i
			}
		}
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
		l.block()
		return 0, netmod.ErrBusy
	}
	l.slotsInUse |= 1 << index
	l.receiving |= 1 << index

	chunkSize := (len(t.Buf) + 1) / 2
	if len(l.transfers) >= tune.ShmBusyTransfers && len(t.Buf) <= tune.ShmBatchBytes {
		chunkSize = len(t.Buf)
	}
	chunkSize = min(tune.ShmMaxChunk, (chunkSize+pageSize-1)&^(pageSize-1))
	s := &l.in.slots[index]
	s.address, s.length, s.chunkSize = l.transport.memory.expose(t.Buf), uint64(len(t.Buf)), uint64(chunkSize)
	chunks := l.begin(transfer{owner: t, slot: s, index: index, remote: key, chunkSize: chunkSize})
	s.flags.Store(0)
	s.finished.Store(0)
	s.unclaimed.Store(uint64(chunks))
	mem.PrefetchWrite(mem.BytesOf(&l.in.slots[(index+1)%slotCount]))
	return uint64(index), nil
}

func (l *link) Send(t *netmod.Transfer, key uint64) {
	s := &l.out.slots[key%slotCount]
	s.flags.Or(slotJoined) // first, so that one cache miss fetches the line for writing
	// The receiver has chosen the size. These bounds only keep a corrupt one from doing harm.
	chunkSize := int(min(max(s.chunkSize, pageSize), 1<<30))
	l.begin(transfer{owner: t, slot: s, index: int(key % slotCount), remote: s.address, chunkSize: chunkSize, sending: true})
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
	s.flags.Or(slotLeft)
	l.notify()
}

func (l *link) Stop(t *netmod.Transfer) {
	i := slices.IndexFunc(l.transfers, func(x transfer) bool { return x.owner == t })
	if i < 0 { // it was only exposed
		l.withdraw()
		return
	}
	l.cancel(l.transfers[i].slot, slotStopped)
	if !l.transfers[i].sending {
		l.transfers[i].slot.flags.Or(slotStopped) // do not wait for the sender to join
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
		} else if !over {
			continue
		}
		x := l.transfers[i]
		l.transfers = slices.Delete(l.transfers, i, i+1)
		i--
		if x.sending {
			x.slot.flags.Or(slotLeft)
			l.notify()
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

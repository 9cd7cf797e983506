package shmmod

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/netmod"
)

// A transfer is copied by both processes at once. The receiver describes it in a
// slot of its ring and starts reading; the sender learns the slot from the ticket
// and starts writing. They claim chunks from opposite ends until they meet, so a
// side that is late or busy just does less.
//
// A buffer stays in use until every chunk is settled: copied, failed, or cancelled
// before anybody claimed it. Only the peer's death ends that wait early.

const (
	slotCount = 64
	// A longer system call would hold up the garbage collector.
	maxChunk = 1 << 20
	pageSize = 4096
	// With so many transfers under way, the two sides take short ones in turn instead of
	// halving them, as the kernel pins each piece by itself.
	busyShares = 4
)

// Flags of a slot.
const (
	slotJoined  = 1 << iota // the sender vouches that its buffer is still on offer
	slotLeft                // the sender will not touch the slot again
	slotStopped             // one side gave up
	slotDenied              // the kernel refused a copy
)

type slot struct {
	unclaimed atomic.Uint64 // a range of chunks: first<<32 | end
	settled   atomic.Uint32
	flags     atomic.Uint32
	address   uint64 // of the receiver's buffer
	length    uint64
	chunk     uint64
	_         [cacheLine - 40]byte
}

// A share is this process's side of a transfer. It copies the slot's description,
// so that nothing the peer writes later can move a copy outside the buffer.
type share struct {
	owner    *netmod.Transfer
	slot     *slot
	index    int
	remote   uint64
	chunk    int
	chunks   uint32
	sending  bool
	halfDone bool // this side has claimed its own half
}

type transfers struct {
	shares    []share
	receiving uint64 // a bit for each slot that has a share here
	lent      uint64 // and for each that the sender may still touch
	moving    bool
	// Each process keeps to the same end in both directions, so that data which goes
	// back and forth stays in one core's cache.
	fromFront bool
	peer      peerMemory
}

func (l *link) Expose(t *netmod.Transfer) uint64 { return l.transport.memory.expose(t.Buf) }

func (l *link) freeSlot() int {
	if l.lent == 1<<slotCount-1 {
		for i := range l.in.slots {
			if l.receiving&(1<<i) == 0 && l.in.slots[i].flags.Load()&slotLeft != 0 {
				l.lent &^= 1 << i
			}
		}
	}
	if free := bits.TrailingZeros64(^l.lent); free < slotCount {
		return free
	}
	return -1
}

func (l *link) Recv(t *netmod.Transfer, key uint64) (uint64, error) {
	if !l.peer.reachable() {
		return 0, netmod.ErrUsePackets
	}
	index := l.freeSlot()
	if index < 0 {
		l.wantsSlot = true
		l.starve()
		return 0, netmod.ErrBusy
	}
	l.lent |= 1 << index
	l.receiving |= 1 << index

	chunk := (len(t.Buf) + 1) / 2
	if len(l.shares) >= busyShares && len(t.Buf) <= batchBytes {
		chunk = len(t.Buf)
	}
	chunk = min(maxChunk, (chunk+pageSize-1)&^(pageSize-1))
	s := &l.in.slots[index]
	s.address, s.length, s.chunk = l.transport.memory.expose(t.Buf), uint64(len(t.Buf)), uint64(chunk)
	sh := l.begin(share{owner: t, slot: s, index: index, remote: key, chunk: chunk})
	s.flags.Store(0)
	s.settled.Store(0)
	s.unclaimed.Store(uint64(sh.chunks))
	mem.PrefetchWrite(mem.BytesOf(&l.in.slots[(index+1)%slotCount]))
	return uint64(index), nil
}

func (l *link) Send(t *netmod.Transfer, ticket uint64) {
	s := &l.out.slots[ticket%slotCount]
	s.flags.Or(slotJoined) // first, so that one cache miss fetches the line for writing
	chunk := int(min(max(s.chunk, pageSize), maxChunk))
	l.begin(share{owner: t, slot: s, index: int(ticket % slotCount), remote: s.address, chunk: chunk, sending: true})
	if s.length != uint64(len(t.Buf)) {
		l.cancel(s, slotStopped)
	}
	l.notify()
}

func (l *link) begin(sh share) share {
	sh.chunks = uint32((len(sh.owner.Buf) + sh.chunk - 1) / sh.chunk)
	l.shares = append(l.shares, sh)
	if !l.moving {
		l.moving = true
		l.transport.moving = append(l.transport.moving, l)
	}
	return sh
}

func (l *link) Refuse(ticket uint64) {
	s := &l.out.slots[ticket%slotCount]
	s.flags.Or(slotStopped)
	l.cancel(s, slotStopped)
	s.flags.Or(slotLeft)
	l.notify()
}

func (l *link) Stop(t *netmod.Transfer) {
	if i := slices.IndexFunc(l.shares, func(sh share) bool { return sh.owner == t }); i >= 0 {
		l.cancel(l.shares[i].slot, slotStopped)
		if !l.shares[i].sending {
			l.shares[i].slot.flags.Or(slotStopped) // do not wait for the sender to join
		}
		return
	}
	// The peer may read the buffer at any time, unaware that it was taken back. From
	// now on it trusts what it read only once this side has joined the transfer.
	l.withdraw()
}

// withdraw tells the peer that a buffer which it may be reading is the program's again.
func (l *link) withdraw() {
	l.out.header.withdrawn.Store(1)
	mem.FenceAfterAtomic() // or the peer could see the program's next stores, and not this one
}

// cancel settles the chunks that nobody has claimed, if there are any.
func (l *link) cancel(s *slot, why uint32) {
	unclaimed := s.unclaimed.Swap(0)
	if first, end := uint32(unclaimed>>32), uint32(unclaimed); first < end {
		s.flags.Or(why)
		s.settled.Add(end - first)
		l.notify()
	}
}

// move copies at most one batch for each link, and ends the transfers that are over.
func (t *Transport) move() (happened bool) {
	// Callbacks may add links and shares, so both loops go by index.
	for i := 0; i < len(t.moving); i++ {
		l := t.moving[i]
		copied := l.copyBatch()
		if l.finish(copied) || copied {
			happened = true
		}
		if len(l.shares) == 0 {
			l.moving = false
			t.moving = slices.Delete(t.moving, i, i+1)
			i--
			if l.closed {
				l.unmapIfUnused()
			}
		}
	}
	return happened
}

// outcome reports whether a transfer is over for this side, and how it ended.
func (l *link) outcome(sh *share) (over bool, err error) {
	if sh.slot.settled.Load() < sh.chunks {
		return l.closed && !l.peer.alive(), netmod.ErrStopped
	}
	doubtful := !sh.sending && l.in.header.withdrawn.Load() != 0
	switch flags := sh.slot.flags.Load(); {
	case flags&slotStopped != 0:
		return true, netmod.ErrStopped
	case flags&slotDenied != 0:
		return true, netmod.ErrUsePackets
	case doubtful && flags&slotJoined == 0:
		return l.closed, netmod.ErrStopped
	}
	return true, nil
}

// finish ends the transfers that are over. While there is copying to do, it looks no further
// than the first that is not, since they end roughly in order.
func (l *link) finish(hurry bool) (happened bool) {
	for i := 0; i < len(l.shares); i++ {
		over, err := l.outcome(&l.shares[i])
		if !over && hurry {
			break
		} else if !over {
			continue
		}
		sh := l.shares[i]
		l.shares = slices.Delete(l.shares, i, i+1)
		i--
		if sh.sending {
			sh.slot.flags.Or(slotLeft)
			l.notify()
		} else {
			l.receiving &^= 1 << sh.index
		}
		mem.Edge()
		sh.owner.Done(err)
		happened = true
	}
	return happened
}

// canMove reports whether move has something to do on this link.
func (l *link) canMove() bool {
	for i := range l.shares {
		sh := &l.shares[i]
		unclaimed := sh.slot.unclaimed.Load()
		if over, _ := l.outcome(sh); over || uint32(unclaimed>>32) < uint32(unclaimed) && (!sh.sending || l.peer.reachable()) {
			return true
		}
	}
	return false
}

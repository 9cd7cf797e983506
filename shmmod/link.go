package shmmod

import (
	"fmt"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// A link is one end of a pair of rings. This file has its packets.
type link struct {
	in, out   ring
	sink      netmod.Sink
	reserved  int    // the length of the body between Reserve and Commit
	arenaDone uint64 // and where it ends
	repliedTo uint64 // in.cellsDone at the last publish

	transport    *Transport
	peerDoorbell doorbell
	peerBit      uint8  // this link's bit in the peer's doorbell
	bit          uint8  // and in ours
	ringSize     uint8  // of in
	cellsAtSweep uint64 // in.cellsDone at the last sweep
	polled       bool   // it is in the transport's list of that name
	closed       bool
	delivering   bool // a poll is reading in, so a sink that closes the link must not unmap that

	wantsRoom int  // the length of the body that Reserve refused, or -1
	wantsSlot bool // Recv was refused

	shuttles
	transferState
}

func (l *link) startPolling() {
	l.polled = true
	l.transport.polled = append(l.transport.polled, l)
	if !l.transport.armed {
		l.in.header.needsDoorbell.Store(0)
	}
}

func (l *link) MaxBody() int { return l.out.maxBody }

func (l *link) Reserve(n int) ([]byte, bool) {
	start, done := l.out.place(n)
	if !l.out.hasRoom(1, done) {
		l.wantsRoom = n
		return nil, false
	}
	if body := l.reserveInShuttle(n); body != nil {
		l.reserved, l.arenaDone = n, l.out.arenaDone
		return body, true
	}
	l.reserved, l.arenaDone = n, done
	return l.out.body(start, n), true
}

// IsWarm implements [netmod.FastPath].
func (l *link) IsWarm() bool { return l.filling != 0 }

func (l *link) Commit(h netmod.Head, _ bool) {
	l.publish(h, l.reserved|l.stampFlags(false), l.arenaDone)
}

// Put implements [netmod.FastPath].
func (l *link) Put(h netmod.Head, body []byte) bool {
	out := &l.out
	start, done := out.place(len(body))
	if !out.fits(1, done) {
		return false
	}
	copy(out.body(start, len(body)), body)
	l.publish(h, len(body), done)
	return true
}

// HasRoom implements [netmod.FastPath].
func (l *link) HasRoom(bytes, packets int) bool {
	return l.out.hasRoom(uint64(packets), l.out.arenaDone+uint64(bytes+mem.CacheLine))
}

// CommitPiece implements [netmod.FastPath].
func (l *link) CommitPiece(h netmod.Head) {
	l.out.stamp(h, l.reserved|l.stampFlags(true))
	l.out.advance(l.arenaDone)
}

// Carry implements [netmod.FastPath].
func (l *link) Carry(buf []byte) { l.transport.expose(buf) }

// publish sends the packet whose body of n bytes is in place.
func (l *link) publish(h netmod.Head, n int, arenaDone uint64) {
	out := &l.out
	out.stamp(h, n)
	out.advance(arenaDone)

	// The reader cached these lines a lap ago. Taking them back now keeps that miss
	// out of the next sends. The very next cell is left alone: the reader polls it.
	ahead := tune.ShmBurstPrefetch
	if l.repliedTo != l.in.cellsDone {
		l.repliedTo, ahead = l.in.cellsDone, tune.ShmReplyPrefetch
	}
	mem.PrefetchWrite(mem.BytesOf(&out.cells[(out.cell+ahead)&(len(out.cells)-1)]))
	if n > inlineBody && n < tune.PackNonTemporalMin { // longer ones may bypass the caches
		out.prefetchArena(n)
	}
	mem.Fence()
	l.notify()
}

// notify rings the peer's doorbell if it is not polling. It follows a store that the peer may be
// waiting for, which is atomic or fenced. The peer sets its flag before it looks for the last time, so
// one of the two sees the other.
func (l *link) notify() {
	if l.out.header.needsDoorbell.Load() != 0 {
		l.peerDoorbell.ring(l.peerBit)
	}
}

// unblock reports whether something that was refused can now be had, and if so forgets the refusal.
func (l *link) unblock() bool {
	_, done := l.out.place(l.wantsRoom)
	if (l.wantsRoom < 0 || !l.out.hasRoom(1, done)) && (!l.wantsSlot || l.freeSlot() < 0) {
		return false
	}
	l.wantsRoom, l.wantsSlot = -1, false
	return true
}

// deliver hands the ring's packets to the sink, and reports whether that wants more.
func (l *link) deliver() bool {
	for range tune.ShmDeliverBatch {
		c, n := l.in.peek()
		if c == nil || l.closed {
			break
		}
		more := false
		if n <= l.in.maxBody {
			more = l.sink.Packet(c.head(), l.nextBody(n))
			l.Skip(n)
		} else if body, ok := l.shuttled(n); ok {
			more = l.sink.Packet(c.head(), body)
			l.skipShuttled(n)
		} else {
			l.sink.Fail(fmt.Errorf("a packet of %d bytes in shared memory", n))
		}
		if !more {
			return false
		}
	}
	return true
}

// Peek implements [netmod.FastPath].
func (l *link) Peek(spins int) (h netmod.Head, body []byte, ok bool) {
	c, n := l.in.peek()
	for ; c == nil && spins > 0; spins-- {
		spin.Pause()
		c, n = l.in.peek()
	}
	if c == nil || n > l.in.maxBody {
		return h, nil, false
	}
	return c.head(), l.nextBody(n), true
}

// nextBody returns the next packet's body, and asks for the cache lines that will be needed next.
func (l *link) nextBody(n int) []byte {
	mem.Edge()
	start, _ := l.in.place(n)
	body := l.in.body(start, n)
	if n > inlineBody {
		mem.PrefetchRead(body[:min(n, 512)]) // overlaps with matching
	}
	if l.in.cellsDone != l.repliedTo { // packets are coming in a burst, so fetch one that is further ahead
		mem.PrefetchRead(mem.BytesOf(&l.in.cells[(l.in.cell+4)&(len(l.in.cells)-1)]))
	} else if l.connected() { // the last packet had a reply, so fetch the room for this one's
		mem.PrefetchWrite(mem.BytesOf(&l.out.cells[l.out.cell]))
		if n > inlineBody && n < tune.PackNonTemporalMin {
			l.out.prefetchArena(min(n, 512))
		}
	}
	return body
}

// Skip implements [netmod.FastPath].
func (l *link) Skip(n int) {
	if _, done := l.in.place(n); l.in.consume(done) {
		l.notify()
	}
}

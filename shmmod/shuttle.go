package shmmod

import (
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// Each cache line of an arena changes cores twice in a lap: the writer takes it back, and the reader
// fetches it. A shuttle is a buffer for long bodies that belongs to whoever has last read it. The reply
// then goes into lines that its writer has already, and an exchange takes half as long.
//
// A large ring comes with a shuttle, which starts as the writer's. The bodies of one message follow each
// other in it, and the last passes it to the reader. A writer that has none uses the arena.

// Flags in a stamp, above the length.
const (
	inShuttle = 1 << (lengthBits - 1 - iota)
	ofReverse // it is the shuttle that came with the other ring
	passes

	shuttleFlags = inShuttle | ofReverse | passes
)

// shuttles is a link's part in this.
type shuttles struct {
	outGone, hasIn bool   // whether this end has the shuttle that came with either ring
	inIsWarm       bool   // that of in is the last to have been read
	filling        uint32 // the flags of the one that is being filled, or 0
	filled, read   int    // bytes of the one that is being filled, and of the one being read
}

// reserveInShuttle returns room for a body, or nil. The ring has a cell for it.
func (l *link) reserveInShuttle(n int) []byte {
	switch hasOut := !l.outGone && len(l.out.shuttle) > 0; {
	case l.filling != 0:
	case n < tune.ShmMinShuttled:
		return nil
	case l.hasIn && (l.inIsWarm || !hasOut):
		l.filling, l.hasIn = inShuttle|ofReverse, false
	case hasOut:
		l.filling, l.outGone = inShuttle, true
	default:
		return nil
	}
	return shuttleOf(&l.out, &l.in, l.filling)[l.filled:][:n]
}

// shuttleOf returns the shuttle that a packet in r names.
func shuttleOf(r, reverse *ring, flags uint32) []byte {
	if flags&ofReverse != 0 {
		return reverse.shuttle
	}
	return r.shuttle
}

// stampFlags returns those of the body that has been reserved. Unless more follow and may fit, it is the last.
func (l *link) stampFlags(more bool) int {
	flags := l.filling
	if flags == 0 {
		return 0
	}
	l.filled += wholeLines(l.reserved)
	if !more || l.filled+l.out.maxBody > len(shuttleOf(&l.out, &l.in, flags)) {
		flags |= passes
		l.filling, l.filled = 0, 0
	}
	return int(flags)
}

// shuttled returns the body of a packet whose length has flags, or false if that makes no sense.
func (l *link) shuttled(length int) ([]byte, bool) {
	shuttle, start, n := shuttleOf(&l.in, &l.out, uint32(length)), l.read, length&^shuttleFlags
	if length&inShuttle == 0 || len(shuttle) == 0 || start+n > len(shuttle) {
		return nil, false
	}
	mem.Edge()
	l.read += wholeLines(n)
	return shuttle[start : start+n : start+n], true
}

// skipShuttled removes such a packet.
func (l *link) skipShuttled(length int) {
	if length&passes != 0 {
		l.read, l.inIsWarm = 0, length&ofReverse == 0
		l.hasIn = l.hasIn || l.inIsWarm
		l.outGone = l.outGone && l.inIsWarm
	}
	l.Skip(0)
}

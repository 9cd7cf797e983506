package coll

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// Neighbors is one rank's part of a topology. A rank may be listed more than once, and
// then its blocks pair up in order. The block for a ProcNull is left alone.
type Neighbors struct {
	Sources, Dests []int
	// Cartesian says that both lists hold the lower and then the upper neighbour in each
	// dimension. What goes up then arrives from below, even if both are the same rank.
	Cartesian bool
}

func (n *Neighbors) validate(c *Comm) error {
	if n == nil || c.IsInter() || n.Cartesian && len(n.Sources)%2 != 0 {
		return fault.Arg.Errorf("the communicator has no topology")
	}
	for _, list := range [...][]int{n.Sources, n.Dests} {
		for _, rank := range list {
			if !c.Local().Has(rank) && rank != ch4.ProcNull {
				return fault.Rank.Errorf("neighbour %d is not between 0 and %d", rank, c.Local().Size-1)
			}
		}
	}
	return nil
}

// neighborExchange sends each destination its block of src, or common if src is nil. On a
// board, a rank whose blocks all fit in its note posts them instead.
func (k *Call) neighborExchange(n *Neighbors, dst, src *blocks, common datatype.Buffer) {
	block := func(i int) datatype.Buffer {
		if src == nil {
			return common
		}
		return src.buffer(i)
	}
	b := k.board(&k.c.group, noteData, true)
	if b == nil || !k.postParcels(b, n.Dests, block) {
		for i, dest := range n.Dests { // first, as nothing is received before the wait
			k.isend(block(i), dest)
		}
		if b != nil && b.crowded { // a wait on the board then takes many turns before it polls
			k.c.Device().Progress()
		}
	}
	for i := range n.Sources {
		if n.Cartesian {
			i ^= 1
		}
		if source := n.Sources[i]; b == nil || source == ch4.ProcNull || !k.takeParcel(b, source, dst.buffer(i)) {
			k.irecv(dst.buffer(i), source)
		}
	}
	k.finish()
}

// A parcel heads a block in a note. The first one has only a size: where the last block ends,
// or 0 if they go as messages.
type parcel struct {
	dest          uint32
	size, element uint16
}

const parcelSize = 8

func parcelAt(note []byte, at int) *parcel { return &mem.View[parcel](note, at, 1)[0] }

// after returns where the next parcel starts.
func after(at, size int) int { return at + parcelSize + (size+parcelSize-1)&^(parcelSize-1) }

func (k *Call) postParcels(b *board, dests []int, block func(int) datatype.Buffer) (fit bool) {
	note, at := k.outbox(b, noteData), parcelSize
	for i := 0; i < len(dests) && at > 0; i++ {
		switch out := block(i); {
		case dests[i] == ch4.ProcNull:
		case after(at, out.Size) > noteData:
			at = 0
		default:
			*parcelAt(note, at) = parcel{uint32(dests[i]), uint16(out.Size), uint16(k.printOf(out).field(0, typeBits))}
			out.Pack(note[at+parcelSize:], 0)
			at = after(at, out.Size)
		}
	}
	parcelAt(note, 0).size = uint16(at)
	k.post(b)
	return at > 0
}

// takeParcel reports whether the next block from a source is in its note.
func (k *Call) takeParcel(b *board, source int, in datatype.Buffer) bool {
	if b.heard[source] < b.round {
		k.await(b, source)
		b.heard[source], b.unread[source] = b.round, parcelSize
	}
	note := b.inbox(source)
	end := int(parcelAt(note, 0).size)
	if k.err != nil || end == 0 {
		return false
	}
	for at := int(b.unread[source]); at < end; at = int(b.unread[source]) {
		p := *parcelAt(note, at)
		if b.unread[source] = uint8(after(at, int(p.size))); int(p.dest) == b.me {
			if k.expect(b, source, in, int(p.size), k.print&^(1<<typeBits-1)|fingerprint(p.element)) {
				in.Unpack(0, note[at+parcelSize:])
			}
			return true
		}
	}
	k.fail(fault.Mismatch.Errorf("rank %d has too few edges to rank %d", source, b.me))
	return true
}

package shm

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// In a gatherv, a scatterv or a neighbourhood collective, only a sender knows the sizes of all
// its blocks. It posts them in its flag slot, each behind a header, or else in the slot's
// extension. If they fit in neither, they come as messages. The slot then says which it is.

type blockHeader struct {
	dest          int32 // a rank, or one of the markers below
	size, element uint16
}

const (
	headerSize = 8
	noMore     = -1 // follows the last block, unless there is no room
	asMessages = -2 // stands alone
	extended   = -3 // likewise
)

func headerAt(slot []byte, at int) *blockHeader {
	return &mem.View[blockHeader](slot, at, 1)[0]
}

// after returns where the header after a block starts.
func after(at, size int) int {
	return at + headerSize + (size+headerSize-1)&^(headerSize-1)
}

// PostBlocks starts a round with a block for each of dests, other than dests.Me, and reports
// whether they fit. The members in dests must also be ranks of b.
func (b *Buffer) PostBlocks(dests *algo.Ranks, src *algo.Blocks) (fit bool) {
	out := b.startRound(SlotData)
	used, fit := b.writeBlocks(out, dests, src)
	if !fit {
		b.awaitExtension()
	}
	if !fit && b.Err == nil {
		marker := headerAt(out, 0)
		marker.dest = asMessages
		if used, fit = b.writeBlocks(b.extension(b.Me, b.round), dests, src); fit {
			marker.dest, b.place = extended, inExtension
		}
	}
	b.size = used
	b.post(b.Me)
	b.unheard = b.Size - 1
	return fit
}

// writeBlocks returns how much of out the blocks take, if they fit.
func (b *Buffer) writeBlocks(out []byte, dests *algo.Ranks, src *algo.Blocks) (at int, fit bool) {
	for i := range dests.Size {
		dest := dests.Member(i)
		if i == dests.Me || dest == ch4.ProcNull {
			continue
		}
		block := src.Buffer(i)
		if after(at, block.Size) > len(out) {
			return 0, false
		}
		element := b.FingerprintOf(block).Type()
		*headerAt(out, at) = blockHeader{int32(dest), uint16(block.Size), element}
		block.Pack(out[at+headerSize:], 0)
		at = after(at, block.Size)
	}
	if at < len(out) {
		headerAt(out, at).dest = noMore
		at += headerSize
	}
	return at, true
}

// TakeBlock follows PostBlocks. It reads the next block from a source, or returns false if that
// comes as a message.
func (b *Buffer) TakeBlock(source int, in datatype.Buffer) bool {
	if b.awaited[source] < b.round {
		b.follow(source)
		b.awaited[source], b.unread[source] = b.round, 0
		if source != b.Me {
			b.unheard--
		}
		if b.unheard == 0 { // which spares later rounds a look at this one
			b.setSeen(b.round)
		}
	}
	slot := b.slot(source, b.round).data[:]
	switch marker := headerAt(slot, 0).dest; {
	case b.Err != nil || marker == asMessages:
		return false
	case marker == extended:
		slot = b.extension(source, b.round)
		mem.PrefetchRead(slot[:min(len(slot), in.Size+headerSize, tune.CollOwnAhead)]) // or the data would wait for its header
	}
	for at := int(b.unread[source]); at < len(slot) && headerAt(slot, at).dest != noMore; {
		h, data := *headerAt(slot, at), slot[at+headerSize:]
		at = after(at, int(h.size))
		if int(h.dest) != b.Me {
			continue
		}
		b.unread[source] = uint16(at)
		if b.accepts(source, in, int(h.size), b.Fingerprint.WithType(h.element)) {
			in.Unpack(0, data)
		}
		return true
	}
	b.Fail(fault.Mismatch.Errorf("rank %d has too few edges to rank %d", source, b.Me))
	return true
}

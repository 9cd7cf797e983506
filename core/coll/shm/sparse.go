package shm

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// In a gatherv, a scatterv or a neighbourhood collective, only a sender knows the sizes of all
// its blocks. It posts them in its flag slot, each behind a header, if all fit. Otherwise its
// slot says that they come as messages.

type blockHeader struct {
	dest          int32 // a rank, or one of the markers below
	size, element uint16
}

const (
	headerSize = 8
	noMore     = -1 // follows the last block, unless the slot is full
	asMessages = -2 // stands alone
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
	slot := b.startRound(SlotData)
	at, marker := 0, noMore
	for i := range dests.Size {
		dest := dests.Member(i)
		if i == dests.Me || dest == ch4.ProcNull {
			continue
		}
		block := src.Buffer(i)
		if after(at, block.Size) > SlotData {
			at, marker = 0, asMessages
			break
		}
		element := b.FingerprintOf(block).Type()
		*headerAt(slot, at) = blockHeader{int32(dest), uint16(block.Size), element}
		block.Pack(slot[at+headerSize:], 0)
		at = after(at, block.Size)
	}
	if at < SlotData {
		headerAt(slot, at).dest = int32(marker)
	}
	b.post(b.Me)
	b.unheard = b.Size - 1
	return marker == noMore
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
	slot := b.dataOf(source)
	if b.Err != nil || headerAt(slot, 0).dest == asMessages {
		return false
	}
	for at := int(b.unread[source]); at < SlotData && headerAt(slot, at).dest != noMore; {
		h, data := *headerAt(slot, at), slot[at+headerSize:]
		at = after(at, int(h.size))
		if int(h.dest) != b.Me {
			continue
		}
		b.unread[source] = uint8(at)
		if b.accepts(source, in, int(h.size), b.Fingerprint.WithType(h.element)) {
			in.Unpack(0, data)
		}
		return true
	}
	b.Fail(fault.Mismatch.Errorf("rank %d has too few edges to rank %d", source, b.Me))
	return true
}

// Package am is active-message RMA. An [Origin] sends each access to the [Target] of the rank that
// has the memory, which carries it out while that rank's program computes.
//
//	origin                                   target
//	header, datatypes, operands   ------->   one message if they fit a packet, and otherwise the
//	                                         rest follows as payload messages
//	                              <-------   what was fetched, under the header's reply tag
//
// The origin posts the receive for a reply before it sends the request, so a target never waits for
// the origin's program. A long accumulate goes in pieces, so that the target stages little.
//
// A target serves each origin's requests in order, so the reply to a flush or an unlock shows that
// all earlier requests are complete. An empty reply is a refusal. A put or an accumulate has no
// reply, and its refusal is kept for the origin's next flush.
package am

import (
	"cmp"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/op"
)

// The tags, on the window's own communicator. Package rma has the two below these, and
// ch4.TagUnsent is the next.
var (
	tagRequest = ch4.Service.Tag(2)
	tagPayload = ch4.Service.Tag(3) // what did not fit with its header
)

const (
	firstReplyTag = 8
	replyTags     = 1 << 30

	maxRequest     = netmod.MinBody
	maxDescription = 256 << 20 // of the datatypes of one access
)

// The opcode of a request is an access.Kind, or one of these. Each of them has a reply of one byte.
const (
	opLockShared = access.CompareAndSwap + 1 + iota
	opLockExclusive
	opTryLockShared // refused, unless it can be granted at once
	opUnlock
	opFlush
)

// A header opens a request. It travels as it lies in memory, and has no padding.
type header struct {
	offset, size int    // of the access.Place
	reply        uint32 // the tag of the reply, or 0. A write that has one is its own flush.
	kernel       uint16 // see kernelID
	code         op.Code
	opcode       access.Kind

	// Only the long form has these.
	piece                     int    // the bytes in each payload message and each reply
	layoutBytes, elementBytes uint32 // the descriptions of Place.Layout and Access.Element
}

// The header of a contiguous access in one piece is short. With a word of operands, it then lies in
// the one cache line that announces a packet.
const (
	shortHeader = 24
	longHeader  = 40
	longFlag    = 0x80 // in the opcode, which is the last byte of the short form
)

// put writes the header into a request that has room for the long form, and returns the message.
func (h *header) put(request []byte) []byte {
	if h.piece == h.size && h.descriptionBytes() == 0 {
		request = request[longHeader-shortHeader:]
		copy(request, mem.BytesOf(h)[:shortHeader])
		return request
	}
	copy(request, mem.BytesOf(h))
	request[shortHeader-1] |= longFlag
	return request
}

// parse reads the header of a message, and returns the rest.
func (h *header) parse(message []byte) (body []byte, ok bool) {
	length := shortHeader
	if len(message) >= shortHeader && message[shortHeader-1]&longFlag != 0 {
		length = longHeader
	}
	*h = header{}
	n := copy(mem.BytesOf(h)[:length], message) // a header holds no pointers
	h.opcode &^= longFlag
	h.piece = cmp.Or(h.piece, h.size)
	return message[n:], n == length
}

func (h *header) replyTag() ch4.Tag { return ch4.Service.Tag(uint64(h.reply)) }
func (h *header) asksForLock() bool {
	return h.opcode >= opLockShared && h.opcode <= opTryLockShared
}
func (h *header) descriptionBytes() int { return int(h.layoutBytes) + int(h.elementBytes) }

// operandBytes returns how much data the origin sends.
func (h *header) operandBytes() int {
	switch {
	case h.opcode == access.CompareAndSwap:
		return 2 * h.size
	case h.opcode == access.Get || h.opcode >= opLockShared || h.code == op.NoOp:
		return 0
	}
	return h.size
}

// fitsDescription and fitsOperands say what travels in the header's own message.
func (h *header) fitsDescription() bool { return h.descriptionBytes() <= maxRequest-longHeader }
func (h *header) fitsOperands() bool {
	return h.operandBytes() == 0 || h.operandBytes() <= maxRequest-longHeader-h.descriptionBytes()
}

// bodyBytes returns how much follows the header in its message.
func (h *header) bodyBytes() (size int) {
	if h.fitsDescription() {
		size = h.descriptionBytes()
	}
	if h.fitsOperands() {
		size += h.operandBytes()
	}
	return size
}

// pieceOf returns the piece of a buffer that starts at a packed offset. A buffer with gaps always
// goes in one piece.
func (h *header) pieceOf(b datatype.Buffer, from int) datatype.Buffer {
	b.Base = mem.Add(b.Base, from)
	b.Size = min(h.piece, h.size-from)
	b.Signature = datatype.Any
	return b
}

// isValid reports whether an origin could have made this header for an access.
func (h *header) isValid() bool {
	whole := h.piece == h.size
	switch {
	case h.piece <= 0 || h.piece > h.size || h.descriptionBytes() > maxDescription:
		return false
	case h.opcode == access.Accumulate || h.opcode == access.GetAccumulate:
		return whole || h.layoutBytes == 0 && (h.code == op.NoOp || !h.fitsOperands())
	case h.opcode == access.CompareAndSwap:
		return whole && h.code == 0 && h.size <= access.MaxSwap && h.fitsOperands()
	}
	return whole && h.code == 0 && h.opcode <= access.Get
}

// A kernel is named by a number: first the scalar kinds, then the pairs of kinds, and then the
// registered element types.
const (
	scalarKinds     = uint16(datatype.Composite)
	firstRegistered = scalarKinds + scalarKinds*scalarKinds
)

var registered sync.Map // from each *op.Op to its number, and from each kernelKey to its *op.Op

type kernelKey struct {
	code op.Code
	id   uint16
}

// Register lets other ranks apply o here, and this one there, if package op does not define it.
// Every process gives the same element type the same number, before it makes a window.
func Register(element uint8, o *op.Op) {
	id := firstRegistered + uint16(element)
	registered.Store(o, id)
	registered.Store(kernelKey{o.Code, id}, o)
}

func kernelID(o *op.Op) (uint16, error) {
	if op.Predefined(o.Code, o.Kind) == o {
		return uint16(o.Kind), nil
	}
	if id, ok := registered.Load(o); ok {
		return id.(uint16), nil
	}
	for id := scalarKinds; id < firstRegistered; id++ {
		if kernelOf(o.Code, id) == o {
			registered.Store(o, id)
			return id, nil
		}
	}
	return 0, fault.Arg.Errorf("the operation %s is not one that other ranks know", o.Name)
}

// kernelOf is the inverse of kernelID. It returns nil for a kernel that this process lacks.
func kernelOf(code op.Code, id uint16) *op.Op {
	switch {
	case id < scalarKinds:
		return op.Predefined(code, datatype.Kind(id))
	case id < firstRegistered:
		return op.Paired(code, datatype.Kind(id/scalarKinds-1), datatype.Kind(id%scalarKinds))
	}
	found, _ := registered.Load(kernelKey{code, id})
	o, _ := found.(*op.Op)
	return o
}

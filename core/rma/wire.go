package rma

import (
	"math"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/op"
)

// All of a window's messages are on the Service plane of its own communicator.
//
//	header, layouts, operands  ->   one message if they fit a packet, or else apart
//	                           <-   what was fetched, under the header's reply tag
//
// A long accumulate's operands and results go in pieces, so the target stages little. A
// server takes each origin's requests in order, so the reply to a flush or an unlock
// shows that all before it are complete. An empty reply is a refusal; that of a put or
// an accumulate is kept for the next flush. A short write with a reply tag is its own flush.
var (
	tagRequest  = ch4.Service.Tag(0)
	tagSequel   = ch4.Service.Tag(1) // what did not fit with its header
	tagPost     = ch4.Service.Tag(2)
	tagComplete = ch4.Service.Tag(3)
	tagNever    = ch4.Service.Tag(4) // probed for, to learn whether a rank is still there
)

const (
	firstReplyTag = 8
	replyTags     = 1 << 30

	maxRequest     = netmod.MinBody
	pieceBytes     = 256 << 10
	maxDescription = 256 << 20
)

// A verb is a [Kind], or one of these.
type verb uint8

const (
	verbLockShared = verb(CompareAndSwap) + 1 + iota
	verbLockExclusive
	verbTryShared // refused, unless it can be granted at once
	verbUnlock
	verbFlush
)

type header struct {
	verb                  verb
	code                  op.Code
	hasLayout, hasElement bool
	kernel                uint16 // see kernelID
	reply                 uint32
	description           uint32 // the bytes of the layouts
	unit                  uint32 // the Size of the operation
	offset, size, piece   int
}

// The header of a short, contiguous access ends early. With a word of operands, it then lies in
// the one cache line that announces a packet.
const (
	briefBytes  = 24
	headerBytes = 48
)

// length returns the bytes that the header takes.
func (h *header) length() int {
	if !h.hasLayout && !h.hasElement && h.piece == h.size && h.size <= math.MaxUint16 && h.unit <= math.MaxUint16 {
		return briefBytes
	}
	return headerBytes
}

func (h *header) put(b []byte) {
	b[0], b[1], b[2], b[3] = byte(h.verb), byte(h.code), bit(h.hasLayout), bit(h.hasElement)
	wire.PutUint16(b[4:], h.kernel)
	wire.PutUint16(b[6:], uint16(h.length()))
	wire.PutUint32(b[8:], h.reply)
	wire.PutUint16(b[12:], uint16(h.unit))
	wire.PutUint16(b[14:], uint16(h.size))
	wire.PutUint64(b[16:], uint64(h.offset))
	if h.length() == headerBytes {
		wire.PutUint32(b[24:], h.description)
		wire.PutUint32(b[28:], h.unit)
		wire.PutUint64(b[32:], uint64(h.size))
		wire.PutUint64(b[40:], uint64(h.piece))
	}
}

// parse reads the header of a message, and returns the rest.
func (h *header) parse(b []byte) (body []byte, ok bool) {
	if len(b) < briefBytes {
		return nil, false
	}
	length, size := int(wire.Uint16(b[6:])), int(wire.Uint16(b[14:]))
	*h = header{
		verb: verb(b[0]), code: op.Code(b[1]), hasLayout: b[2] != 0, hasElement: b[3] != 0, kernel: wire.Uint16(b[4:]),
		reply: wire.Uint32(b[8:]), unit: uint32(wire.Uint16(b[12:])), offset: int(wire.Uint64(b[16:])), size: size, piece: size,
	}
	if length == headerBytes && len(b) >= headerBytes {
		h.description, h.unit, h.size, h.piece = wire.Uint32(b[24:]), wire.Uint32(b[28:]), int(wire.Uint64(b[32:])), int(wire.Uint64(b[40:]))
		return b[headerBytes:], true
	}
	return b[briefBytes:], length == briefBytes
}

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}

func (h *header) replyTag() ch4.Tag { return ch4.Service.Tag(uint64(h.reply)) }

// operandBytes returns how much the origin sends.
func (h *header) operandBytes() int {
	switch {
	case Kind(h.verb) == Get || h.code == op.NoOp:
		return 0
	case Kind(h.verb) == CompareAndSwap:
		return 2 * h.size
	}
	return h.size
}

// fitsDescription and fitsOperands say what comes with the header.
func (h *header) fitsDescription() bool { return h.description <= maxRequest-headerBytes }
func (h *header) fitsOperands() bool {
	return h.operandBytes() == 0 || h.operandBytes() <= maxRequest-headerBytes-int(h.description)
}

// bodyBytes returns how much follows the header in its message.
func (h *header) bodyBytes() (size int) {
	if h.fitsDescription() {
		size = int(h.description)
	}
	if h.fitsOperands() {
		size += h.operandBytes()
	}
	return size
}

// isSound reports whether an origin could have made the header of an access.
func (h *header) isSound() bool {
	switch {
	case h.piece <= 0 || h.piece > h.size || h.description > maxDescription:
		return false
	case h.verb == verb(Accumulate) || h.verb == verb(GetAccumulate):
		return h.piece == h.size || !h.hasLayout && (h.code == op.NoOp || !h.fitsOperands())
	case h.verb == verb(CompareAndSwap):
		return h.piece == h.size && h.code == 0 && h.size <= maxSwap && h.fitsOperands()
	}
	return h.piece == h.size && h.code == 0 && h.verb <= verb(Get)
}

// Kernels are named by a number: a scalar kind, then the pairs of kinds, then the registered.
const (
	scalarKinds     = uint16(datatype.Composite)
	firstRegistered = scalarKinds + scalarKinds*scalarKinds
)

var registered sync.Map // from each *op.Op to its number, and from each kernelKey to its *op.Op

type kernelKey struct {
	code op.Code
	id   uint16
}

// Register lets o be applied at other ranks, if package op does not define it. Every
// process gives the same element type the same number, before it makes a window.
func Register(element uint8, o *op.Op) {
	id := firstRegistered + uint16(element)
	registered.Store(o, id)
	registered.Store(kernelKey{o.Code, id}, o)
}

func kernelID(o *op.Op) (uint16, error) {
	if o.Code == op.Replace || o.Code == op.NoOp || op.Predefined(o.Code, o.Kind) == o {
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

// kernelOf undoes kernelID, or returns nil.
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

package framed

import (
	"encoding/binary"

	"github.com/methane/methane/netmod"
)

// A frame is a header and any number of records. All numbers are little-endian.
//
//	header  cookie:8 sequence:4 length:4 ack:4 flags:4
//	record  context:8 match:8 check:8 kind:4 size:4 body, padded to 8 bytes
//
// A record is a packet, unless its size is controlSize. Then it is a control and has no body.
// A frame without records has no sequence number: that field holds one of the kinds in handshake.go.
const (
	// HeaderSize is the length of a [Header] on the wire.
	HeaderSize  = 24
	recordSize  = 32
	controlSize = 1 << 31
)

var wire = binary.LittleEndian

// A Header begins a frame.
type Header struct {
	Cookie   uint64 // the receiving link's
	Sequence uint32
	Length   uint32 // of what follows
	Ack      uint32 // how many frames the sender has delivered
	WantsAck bool
}

// Put writes h to the start of buf.
func (h Header) Put(buf []byte) {
	wire.PutUint64(buf, h.Cookie)
	wire.PutUint32(buf[8:], h.Sequence)
	wire.PutUint32(buf[12:], h.Length)
	wire.PutUint32(buf[16:], h.Ack)
	var flags uint32
	if h.WantsAck {
		flags = 1
	}
	wire.PutUint32(buf[20:], flags)
}

// ReadHeader reads the first [HeaderSize] bytes of buf.
func ReadHeader(buf []byte) Header {
	return Header{
		Cookie:   wire.Uint64(buf),
		Sequence: wire.Uint32(buf[8:]),
		Length:   wire.Uint32(buf[12:]),
		Ack:      wire.Uint32(buf[16:]),
		WantsAck: wire.Uint32(buf[20:]) != 0,
	}
}

// span is the room that a record with a body of n bytes takes.
func span(n int) int { return recordSize + (n+7)&^7 }

func putRecord(buf []byte, h netmod.Head, size uint32) {
	buf = buf[:recordSize]
	wire.PutUint64(buf, h.Context)
	wire.PutUint64(buf[8:], h.Match)
	wire.PutUint64(buf[16:], h.Check)
	wire.PutUint32(buf[24:], h.Kind)
	wire.PutUint32(buf[28:], size)
}

func readRecord(buf []byte) (h netmod.Head, size int) {
	h.Context = wire.Uint64(buf)
	h.Match = wire.Uint64(buf[8:])
	h.Check = wire.Uint64(buf[16:])
	h.Kind = wire.Uint32(buf[24:])
	return h, int(wire.Uint32(buf[28:]))
}

// A control is a record for the other end's link, which its sink does not see. It has one of
// these kinds, and its match field has the receive key of the transfer concerned.
const (
	refused    = iota // the sender will not supply the transfer
	usePackets        // the sender cannot register its buffer
	received          // the receiver has all of the transfer
	ackRequest        // for a frame that turned out to need an ack after it was posted
)

package framed

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/methane/methane/netmod"
)

// A frame is a header and any number of records. All numbers are little-endian.
//
//	header  cookie:8 sequence:4 length:4 ack:4 flags:4
//	record  context:8 match:8 check:8 kind:4 size:4 body, padded to 8 bytes
//
// A record whose size is verdictSize has no body, and is no packet: its kind is the
// [outcome] of the transfer whose ticket is in match.
const (
	// HeaderSize is the length of a [Header] on the wire.
	HeaderSize  = 24
	recordSize  = 32
	verdictSize = 1 << 31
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
	return Header{wire.Uint64(buf), wire.Uint32(buf[8:]), wire.Uint32(buf[12:]), wire.Uint32(buf[16:]), wire.Uint32(buf[20:]) != 0}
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

var (
	errGarbled  = errors.New("a frame is garbled")
	errDisorder = errors.New("a frame is missing or repeated")
)

// Deliver takes a frame from the network, inside [Fabric.Poll]. It drops one that
// is for no open link: that is late, or a stranger's.
func (t *Transport) Deliver(frame []byte) {
	if len(frame) < HeaderSize {
		return
	}
	h, records := ReadHeader(frame), frame[HeaderSize:]
	l := t.links[h.Cookie]
	if l == nil || l.state != open {
		return
	}
	t.progress = true
	switch {
	case int(h.Length) != len(records) || !l.hearAck(h.Ack):
		l.Break(errGarbled)
	case len(records) == 0:
		l.greeted(h.Sequence)
	case h.Sequence != l.expected:
		l.keep(h.Sequence, frame)
	default:
		for ; frame != nil; frame = l.takeEarly() {
			l.expected++
			if ReadHeader(frame).WantsAck {
				l.owesAck = true
				l.hold()
			}
			l.unpack(frame[HeaderSize:])
		}
	}
}

// keep copies a frame that has overtaken another.
func (l *Link) keep(sequence uint32, frame []byte) {
	if sequence-l.expected >= maxUnacked || l.early[sequence] != nil {
		l.Break(errDisorder)
		return
	}
	if l.early == nil {
		l.early = make(map[uint32][]byte)
	}
	l.early[sequence] = slices.Clone(frame)
}

func (l *Link) takeEarly() []byte {
	if len(l.early) == 0 {
		return nil
	}
	frame := l.early[l.expected]
	delete(l.early, l.expected)
	return frame
}

// unpack delivers a whole frame even if the sink asks for a pause, since its
// buffer is needed back. The pause comes soon enough: a Poll takes one batch.
func (l *Link) unpack(records []byte) {
	for len(records) > 0 && l.state == open && !l.garbled {
		if len(records) < recordSize {
			l.garble()
			return
		}
		h := netmod.Head{
			Context: wire.Uint64(records), Match: wire.Uint64(records[8:]),
			Check: wire.Uint64(records[16:]), Kind: wire.Uint32(records[24:]),
		}
		switch size := int(wire.Uint32(records[28:])); {
		case size == verdictSize:
			l.hearVerdict(verdict{h.Match, outcome(h.Kind)})
			records = records[recordSize:]
		case span(size) > len(records):
			l.garble()
		default:
			l.sink.Packet(h, records[recordSize:][:size:size])
			records = records[span(size):]
		}
	}
}

// garble ends delivery for good, so that the sink never sees packets after a gap.
func (l *Link) garble() {
	l.garbled = true
	l.Break(errGarbled)
}

package framed

import (
	"encoding/binary"
	"errors"

	"github.com/methane/methane/netmod"
)

// A frame is a header and any number of records. All numbers are little-endian.
//
//	header  cookie:8 sequence:4 length:4
//	record  context:8 match:8 check:8 kind:4 size:4 body, padded to 8 bytes
//
// A record whose size is refusalSize has no body, and is no packet: it says that
// the transfer whose ticket is in match will not come, for the reason in kind.
const (
	// HeaderSize is the length of a [Header] on the wire.
	HeaderSize  = 16
	recordSize  = 32
	refusalSize = 1 << 31
)

var wire = binary.LittleEndian

// A Header begins a frame.
type Header struct {
	Cookie   uint64 // the receiving link's
	Sequence uint32
	Length   uint32 // of what follows
}

// Put writes h to the start of buf.
func (h Header) Put(buf []byte) {
	wire.PutUint64(buf, h.Cookie)
	wire.PutUint32(buf[8:], h.Sequence)
	wire.PutUint32(buf[12:], h.Length)
}

// ReadHeader reads the first [HeaderSize] bytes of buf.
func ReadHeader(buf []byte) Header {
	return Header{wire.Uint64(buf), wire.Uint32(buf[8:]), wire.Uint32(buf[12:])}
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

// maxEarlyBytes bounds the frames that a link keeps while an earlier one is missing.
const maxEarlyBytes = 64 << 20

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
	case int(h.Length) != len(records):
		l.Break(errGarbled)
	case len(records) == 0:
		l.greeted(h.Sequence)
	case h.Sequence != l.expected:
		l.keep(h.Sequence, records)
	default:
		for ; records != nil; records = l.takeEarly() {
			l.expected++
			l.unpack(records)
		}
	}
}

func (l *Link) keep(sequence uint32, records []byte) {
	if int32(sequence-l.expected) < 0 || l.early[sequence] != nil || l.earlyBytes > maxEarlyBytes {
		l.Break(errDisorder)
		return
	}
	if l.early == nil {
		l.early = make(map[uint32][]byte)
	}
	l.early[sequence] = append([]byte(nil), records...)
	l.earlyBytes += len(records)
}

func (l *Link) takeEarly() []byte {
	if l.earlyBytes == 0 {
		return nil
	}
	records := l.early[l.expected]
	delete(l.early, l.expected)
	l.earlyBytes -= len(records)
	return records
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
		case size == refusalSize:
			l.refused(refusal{ticket: h.Match, usePackets: h.Kind != 0})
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

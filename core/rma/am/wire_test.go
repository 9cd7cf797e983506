package am

import (
	"testing"

	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/internal/mem"
)

func TestTheHeaderHasItsWireLayout(t *testing.T) {
	bytes := mem.BytesOf(&header{opcode: opFlush})
	if len(bytes) != longHeader || bytes[shortHeader-1] != byte(opFlush) {
		t.Errorf("a header lies in memory as %v", bytes)
	}
}

// A header that passes for valid promises no more than a packet holds, and survives the wire.
func FuzzHeader(f *testing.F) {
	for _, h := range []header{
		{opcode: access.Put, offset: 8, size: 8, piece: 8, reply: firstReplyTag},
		{opcode: access.Get, layoutBytes: 40, size: 1 << 33, piece: 1 << 33},
		{opcode: access.Accumulate, size: 4 << 18, piece: 1 << 18},
		{opcode: access.CompareAndSwap, size: 8, piece: 8},
	} {
		f.Add(h.put(make([]byte, longHeader)))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		var h, again header
		if _, ok := h.parse(message); !ok || !h.isValid() {
			return
		}
		if body := h.bodyBytes(); body < 0 || longHeader+body > maxRequest {
			t.Fatalf("%+v comes with %d bytes", h, body)
		}
		if _, ok := again.parse(h.put(make([]byte, longHeader))); !ok || again != h {
			t.Fatalf("%+v came back as %+v", h, again)
		}
	})
}

package rma

import "testing"

// A header that passes for sound promises no more than a packet holds, and survives the wire.
func FuzzHeader(f *testing.F) {
	for _, h := range []header{
		{verb: verb(Put), offset: 8, size: 8, piece: 8, reply: firstReplyTag},
		{verb: verb(Get), hasLayout: true, description: 40, size: 1 << 33, piece: 1 << 33},
		{verb: verb(Accumulate), unit: 8, size: 4 * pieceBytes, piece: pieceBytes},
		{verb: verb(CompareAndSwap), size: 8, piece: 8},
	} {
		message := make([]byte, headerBytes)
		h.put(message)
		f.Add(message[:h.length()])
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		var h, again header
		if _, ok := h.parse(message); !ok || !h.isSound() {
			return
		}
		if body := h.bodyBytes(); body < 0 || headerBytes+body > maxRequest {
			t.Fatalf("%+v comes with %d bytes", h, body)
		}
		room := make([]byte, headerBytes)
		if h.put(room); h.length() == briefBytes {
			h.description = 0 // which only layouts have
		}
		if _, ok := again.parse(room[:h.length()]); !ok || again != h {
			t.Fatalf("%+v came back as %+v", h, again)
		}
	})
}

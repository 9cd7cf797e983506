package ctype

import (
	"encoding/binary"
	"runtime"
	"slices"
)

// External32 is big-endian, with IEEE floating point and a fixed size for every type.
// Both of our processors are little-endian.

// ExternalBytes returns the size of count copies in external32.
func (t *Type) ExternalBytes(count int) (int, error) { return Times(count, t.external) }

// Export converts count packed copies to external32.
func (t *Type) Export(external, packed []byte, count int) {
	for s, n := range t.scalars(count) {
		for range n * s.numbers {
			out := external[:s.external]
			copy(out, packed)
			if s.isX87() {
				widenX87(out)
			}
			slices.Reverse(out)
			external, packed = external[s.external:], packed[s.width:]
		}
	}
}

// Import converts count copies in external32 to packed ones.
func (t *Type) Import(packed, external []byte, count int) {
	for s, n := range t.scalars(count) {
		for range n * s.numbers {
			out, fill := packed[:s.width], byte(0)
			if s.form == signed && external[0] >= 0x80 {
				fill = 0xff
			}
			for i := range out {
				out[i] = fill
				if i < s.external {
					out[i] = external[s.external-1-i]
				}
			}
			if s.isX87() {
				narrowX87(out)
			}
			external, packed = external[s.external:], packed[s.width:]
		}
	}
}

// isX87 reports whether s is the 80-bit format. That has the sign and exponent of IEEE's
// 128-bit one, and 64 bits of significand that include the leading one.
func (s *scalar) isX87() bool { return s.form == extended && runtime.GOARCH == "amd64" }

var native = binary.LittleEndian

func widenX87(number []byte) {
	fraction, exponent := native.Uint64(number)<<1, uint64(native.Uint16(number[8:]))
	native.PutUint64(number, fraction<<48)
	native.PutUint64(number[8:], exponent<<48|fraction>>16)
}

func narrowX87(number []byte) {
	low, high := native.Uint64(number), native.Uint64(number[8:])
	significand, exponent := (high<<16|low>>48)>>1, high>>48
	if exponent&0x7fff != 0 {
		significand |= 1 << 63
	}
	native.PutUint64(number, significand)
	native.PutUint64(number[8:], exponent)
}

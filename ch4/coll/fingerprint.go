package coll

import (
	"fmt"
	"strings"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/ch4/op"
	"github.com/methane/methane/internal/fault"
)

// A fingerprint holds what all ranks must agree on, and travels with each piece of data.
// From the top it has the kind, the operation, the root, the length and the element type.
// A field that is too small for its value holds a digest.
type fingerprint uint64

const (
	typeBits, lengthBits, rootBits, opBits = ch4.TypeBits, 28, 15, 4

	lengthShift = typeBits
	rootShift   = lengthShift + lengthBits
	opShift     = rootShift + rootBits
	kindShift   = opShift + opBits

	longLength = 1 << (lengthBits - 1) // from here on, lengths are digested
)

func digest(x uint64, bits int) uint64 { return x * 0x9e3779b97f4a7c15 >> (64 - bits) }

func newFingerprint(kind Kind, code op.Code, root, length int, element datatype.Signature) fingerprint {
	size, typ := uint64(length), uint64(element)
	if size >= longLength {
		size = longLength | digest(size, lengthBits-1)
	}
	if typ >= uint64(datatype.Composite) {
		typ = max(digest(typ, typeBits), uint64(datatype.Composite))
	}
	return fingerprint(uint64(kind)<<kindShift | uint64(code)<<opShift | uint64(root)%(1<<rootBits)<<rootShift | size<<lengthShift | typ)
}

func (f fingerprint) field(shift, bits int) int { return int(f >> shift & (1<<bits - 1)) }

func (f fingerprint) matches(other fingerprint) bool {
	return ch4.Agree(datatype.Signature(f), datatype.Signature(other))
}

// String reads like "reduce of 80 bytes of float64 with Sum, root 2".
func (f fingerprint) String() string {
	kind := Kind(f >> kindShift)
	if kind >= kinds {
		return "an unknown collective"
	}
	var text strings.Builder
	text.WriteString(kind.String())
	switch length := f.field(lengthShift, lengthBits); {
	case length >= longLength:
		fmt.Fprintf(&text, " of %d MiB or more (digest %x)", longLength>>20, length-longLength)
	case length > 0 || kind.has(sized):
		fmt.Fprintf(&text, " of %d bytes", length)
	}
	if typ := f.field(0, typeBits); typ >= int(datatype.Composite) {
		fmt.Fprintf(&text, " of a struct (digest %x)", typ)
	} else if typ != int(datatype.Any) {
		fmt.Fprint(&text, " of ", datatype.Kind(typ))
	}
	if kind.has(reduces) {
		fmt.Fprint(&text, " with ", op.Code(f.field(opShift, opBits)))
	}
	if kind.has(rooted) {
		fmt.Fprint(&text, ", root ", f.field(rootShift, rootBits))
	}
	return text.String()
}

func (k *Call) mismatch(member int, theirs fingerprint) error {
	return fault.Mismatch.Errorf("rank %d called %v, but rank %d called %v", k.c.Rank(), k.print, k.rankOf(member), theirs)
}

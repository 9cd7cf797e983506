package coll

import (
	"fmt"
	"strings"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// A fingerprint holds what all ranks must agree on, and travels with each piece of data.
// From the top it has the kind, the operation, the history, the root, the length and the
// element type. A field that is too small for its value holds a digest.
//
// Ranks that each take themselves for the root of a broadcast receive nothing, so cannot
// notice. The history, a digest of the fingerprint before, fails their next collective.
type fingerprint uint64

const (
	typeBits, lengthBits, rootBits, historyBits, opBits = 12, 24, 12, 7, 4

	lengthShift  = typeBits
	rootShift    = lengthShift + lengthBits
	historyShift = rootShift + rootBits
	opShift      = historyShift + historyBits
	kindShift    = opShift + opBits

	longLength = 1 << (lengthBits - 1) // from here on, lengths are digested
	quitting   = longLength - 3        // the length of a rank that takes no part
	checking   = longLength - 2        // the length while arguments are compared
	learning   = longLength - 1        // the length while a v form learns its sizes

	goldenRatio = 0x9e3779b97f4a7c15
)

func digest(x uint64, bits int) uint64 { return x * goldenRatio >> (64 - bits) }

func typeField(element datatype.Signature) fingerprint {
	typ := uint64(element)
	if typ >= uint64(datatype.Composite) {
		typ = max(digest(typ, typeBits), uint64(datatype.Composite))
	}
	return fingerprint(typ)
}

func newFingerprint(kind Kind, code op.Code, root, length int, element datatype.Signature) fingerprint {
	return fingerprint(uint64(kind)<<kindShift|uint64(code)<<opShift|uint64(root)%(1<<rootBits)<<rootShift).withLength(length) | typeField(element)
}

func (f fingerprint) withLength(length int) fingerprint {
	size := uint64(length)
	if size >= longLength {
		size = longLength | digest(size, lengthBits-1)
	}
	return f&^((1<<lengthBits-1)<<lengthShift) | fingerprint(size<<lengthShift)
}

// unknownHistory matches any other. It is that of a rank that has quit the collective before.
const unknownHistory = 0

func (f fingerprint) after(history fingerprint) fingerprint {
	return f&^((1<<historyBits-1)<<historyShift) | history<<historyShift
}

// remember makes the call the history of the next. A persistent collective has none, as all
// that goes under its one tag must look alike.
func (k *Call) remember() {
	if !k.c.apart {
		k.c.history = fingerprint(max(digest(uint64(k.print.after(unknownHistory)>>typeBits), historyBits), 1))
	}
}

// setInternal starts a step of the runtime's own, whose ranks must agree on detail.
func (k *Call) setInternal(detail int) {
	k.print = newFingerprint(internal, 0, 0, detail, datatype.Any)
}

func (k *Call) setLength(length int) { k.print = k.print.withLength(length) }

// summary returns a length that stands for the sizes of n blocks.
func (b *blocks) summary(n int) int {
	var sum uint64
	for rank := range n {
		sum = (sum + uint64(b.buffer(rank).Size) + 1) * goldenRatio
	}
	return int(sum | longLength)
}

func (f fingerprint) field(shift, bits int) int { return int(f >> shift & (1<<bits - 1)) }

func (f fingerprint) kind() Kind { return Kind(f >> kindShift) }

// contradicts reports whether two ranks have called different collectives, whatever their lengths.
func (f fingerprint) contradicts(other fingerprint) bool {
	return f != absent && other != absent && !(f >> rootShift << rootShift).matches(other>>rootShift<<rootShift)
}

func (f fingerprint) matches(other fingerprint) bool {
	return f == other || f.matchesWhereKnown(other)
}

func (f fingerprint) matchesWhereKnown(other fingerprint) bool {
	differences := f ^ other
	for _, field := range [...]fingerprint{1<<typeBits - 1, (1<<historyBits - 1) << historyShift} {
		if f&field == 0 || other&field == 0 {
			differences &^= field
		}
	}
	return differences == 0
}

// String reads like "reduce of 80 bytes of float64 with Sum, root 2".
func (f fingerprint) String() string {
	kind := f.kind()
	if kind >= kinds {
		return "an unknown collective"
	}
	var text strings.Builder
	text.WriteString(kind.String())
	switch length := f.field(lengthShift, lengthBits); {
	case f == absent:
		return "a collective with a bad argument"
	case kind == internal && length == checking:
		return "a collective with checks, which all ranks of a job must switch on"
	case kind == internal:
	case kind.has(varied) && length == learning:
		text.WriteString(" without counts")
	case kind.has(varied) && length >= longLength:
		fmt.Fprintf(&text, " with counts of digest %x", length-longLength)
	case length >= longLength:
		fmt.Fprintf(&text, " of %d MiB or more (digest %x)", longLength>>20, length-longLength)
	case length > 0 || kind != Barrier && !kind.has(varied|neighborly):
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
	if theirs == absent {
		return &skipError{k.nameOf(member) + " has left the collective, for a bad argument of its own or another rank's"}
	}
	if k.print.after(unknownHistory).matches(theirs) {
		return fault.Mismatch.Errorf("rank %d and %s passed different arguments to an earlier collective", k.c.Rank(), k.nameOf(member))
	}
	return fault.Mismatch.Errorf("rank %d called %v, but %s called %v", k.c.Rank(), k.print, k.nameOf(member), theirs)
}

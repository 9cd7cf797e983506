package algo

import (
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/op"
)

// A Fingerprint holds what all ranks must agree on, and travels with each piece of data.
// From the top it has the kind, the operation, the history, the root, the length and the
// element type. A field that is too small for its value holds a digest. A type or a history
// of zero matches any other.
//
// Ranks that each take themselves for the root of a broadcast receive nothing, so cannot
// notice. The history, a digest of the fingerprint before, fails their next collective.
type Fingerprint uint64

const (
	typeBits, lengthBits, rootBits, historyBits, opBits = 12, 24, 12, 7, 4

	lengthShift  = typeBits
	rootShift    = lengthShift + lengthBits
	historyShift = rootShift + rootBits
	opShift      = historyShift + historyBits
	kindShift    = opShift + opBits

	typeMask    = 1<<typeBits - 1
	lengthMask  = (1<<lengthBits - 1) << lengthShift
	historyMask = (1<<historyBits - 1) << historyShift

	// LongLength is the first length that is digested.
	LongLength = 1 << (lengthBits - 1)
	// Skipped is the fingerprint of a rank that takes no part in a collective.
	Skipped Fingerprint = (LongLength - 1) << lengthShift
)

// Mix adds a value to a running digest.
func Mix(sum, value uint64) uint64 { return (sum + value) * 0x9e3779b97f4a7c15 }

func digest(x uint64, bits int) uint64 { return Mix(0, x) >> (64 - bits) }

func typeField(element datatype.Signature) Fingerprint {
	typ := uint64(element)
	if typ >= uint64(datatype.Composite) {
		typ = max(digest(typ, typeBits), uint64(datatype.Composite))
	}
	return Fingerprint(typ)
}

// NewFingerprint returns a fingerprint without a history.
func NewFingerprint(kind uint8, code op.Code, root, length int, element datatype.Signature) Fingerprint {
	head := uint64(kind)<<kindShift | uint64(code)<<opShift
	head |= uint64(root) % (1 << rootBits) << rootShift
	return Fingerprint(head).WithLength(length) | typeField(element)
}

// Fields returns the arguments of NewFingerprint, or their digests.
func (f Fingerprint) Fields() (kind uint8, code op.Code, root, length int) {
	code = op.Code(f >> opShift % (1 << opBits))
	root = int(f >> rootShift % (1 << rootBits))
	return uint8(f >> kindShift), code, root, int(f & lengthMask >> lengthShift)
}

// Type returns the field of the element type.
func (f Fingerprint) Type() uint16 { return uint16(f & typeMask) }

// WithType replaces that field.
func (f Fingerprint) WithType(field uint16) Fingerprint {
	return f&^typeMask | Fingerprint(field)
}

// WithLength replaces the length.
func (f Fingerprint) WithLength(length int) Fingerprint {
	size := uint64(length)
	if size >= LongLength {
		size = LongLength | digest(size, lengthBits-1)
	}
	return f&^lengthMask | Fingerprint(size<<lengthShift)
}

// After replaces the history.
func (f Fingerprint) After(history uint8) Fingerprint {
	return f&^historyMask | Fingerprint(history)<<historyShift
}

// History returns the history of the collective that follows f.
func (f Fingerprint) History() uint8 {
	return uint8(max(digest(uint64(f.After(0)>>typeBits), historyBits), 1))
}

// Purpose returns the fields that are equal in all steps of one collective.
func (f Fingerprint) Purpose() Fingerprint { return f &^ (typeMask | lengthMask) }

// Contradicts reports whether two ranks have called different collectives, whatever step each is in.
func (f Fingerprint) Contradicts(other Fingerprint) bool {
	return f != Skipped && other != Skipped && !f.Purpose().Matches(other.Purpose())
}

// Matches reports whether two ranks are in the same step of the same collective.
func (f Fingerprint) Matches(other Fingerprint) bool {
	differences := f ^ other
	if f&typeMask == 0 || other&typeMask == 0 {
		differences &^= typeMask
	}
	if f&historyMask == 0 || other&historyMask == 0 {
		differences &^= historyMask
	}
	return differences == 0
}

package shm

import (
	"context"
	"math/bits"
	"sync/atomic"

	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// A counter is best updated by one atomic instruction, and an array by a vector kernel under the
// target's accumulate lock. Yet each must be atomic with respect to the other. So every cache line
// of a part has a bit, which is set under the lock when a word in the line is first fetched alone,
// and stays set. Words in such an atomic line are changed by atomic instructions only, and need no
// lock. A word is an aligned element of 4 or 8 bytes, and belongs to the line of its first byte.
//
// Every offset in this file has been checked against the size of the part, and the origin's
// pointers are to elements of the operation's size. A uint64 holds a 4-byte value in its low bytes.

const (
	line      = mem.CacheLine
	wordBytes = 8
	wordSpan  = 64 * line // the bytes of the part that one word of the bitmap stands for
)

func bitmapWords(size int) int { return roundUp(size, wordSpan) / wordSpan }

// AtomicLines returns the bitmap.
func (t *Target) AtomicLines() []atomic.Uint64 { return t.atomicLines }

// linesFrom returns the bits of the line at an offset, which is the lowest, and of those that
// follow it in the same word of the bitmap.
func (t *Target) linesFrom(offset int) uint64 {
	return t.atomicLines[uint(offset)/wordSpan].Load() >> (uint(offset) / line % 64)
}

func (t *Target) isWord(offset, size int) bool {
	return (size == 8 || size == 4) && (mem.Address(t.Base)+uintptr(offset))&uintptr(size-1) == 0
}

// IsAtomicWord reports whether an element may be given to [FetchAndOp] and its kin.
func (t *Target) IsAtomicWord(offset, size int) bool {
	return t.isWord(offset, size) && t.linesFrom(offset)&1 != 0
}

// TryAccumulate applies a kernel to an array, unless that would have to wait for the accumulate
// lock, or the part has atomic lines. It first copies the array to result, if that is not nil.
func (t *Target) TryAccumulate(offset int, o *op.Op, src, result mem.Pointer, count int) bool {
	if t.control.hasAtomicLines.Load() || !t.tryLockUpdates(t.control.updates.Load()) {
		return false
	}
	plain := !t.control.hasAtomicLines.Load()
	array := mem.Add(t.Base, offset)
	switch {
	case !plain:
	case result == nil:
		o.Combine(array, array, src, count)
	default:
		access.FetchAndCombine(o, result, array, src, count)
	}
	t.unlockUpdates()
	return plain
}

// update carries out any accumulate or compare-and-swap.
func (t *Target) update(ctx context.Context, a *access.Access, at access.Place) error {
	unit := at.Size
	if a.Kind != access.CompareAndSwap {
		unit = a.Op.Size
	}
	hasWords := a.Element == nil && (unit == 4 || unit == 8)
	isOneWord := hasWords && at.Layout == nil && at.Size == unit && t.isWord(at.Offset, unit)
	if isOneWord && t.IsAtomicWord(at.Offset, unit) {
		t.updateWord(a, at.Offset, unit, 0)
		return nil
	}
	if err := t.lockUpdates(ctx); err != nil {
		return err
	}
	defer t.unlockUpdates()
	switch {
	case isOneWord && a.Kind.Fetches():
		t.control.hasAtomicLines.Store(true)
		t.atomicLines[at.Offset/wordSpan].Or(1 << (at.Offset / line % 64))
		t.updateWord(a, at.Offset, unit, 0)
	case !t.control.hasAtomicLines.Load() || !hasWords || a.Kind == access.CompareAndSwap:
		a.Update(at.In(t.Base), 0)
	case at.Layout == nil:
		t.updateRun(a, at.Offset, at.Size, 0)
	default:
		from := 0
		for offset, length := range at.Layout.Runs(0) {
			t.updateRun(a, at.Offset+offset, min(length, at.Size-from), from)
			from += length
			if from >= at.Size {
				break
			}
		}
	}
	return nil
}

// updateRun updates size contiguous bytes, which correspond to the origin's packed bytes from the
// offset from on. It takes atomic lines a word at a time, and the stretches between with the kernel.
func (t *Target) updateRun(a *access.Access, offset, size, from int) {
	unit := a.Op.Size
	for end := offset + size/unit*unit; offset < end; {
		n := end - offset
		if t.isWord(offset, unit) {
			n = min(n, roundUp(t.nextAtomicLine(offset, end)-offset, unit))
		}
		if n > 0 {
			a.Update(datatype.Buffer{Base: mem.Add(t.Base, offset), Size: n}, from)
		} else {
			t.updateWord(a, offset, unit, from)
			n = unit
		}
		offset += n
		from += n
	}
}

// nextAtomicLine returns the first byte from offset on that lies in an atomic line. If there is none
// before end, the result is at least end.
func (t *Target) nextAtomicLine(offset, end int) int {
	for ; offset < end; offset = roundUp(offset+1, wordSpan) {
		if lines := t.linesFrom(offset); lines != 0 {
			return max(offset, (offset/line+bits.TrailingZeros64(lines))*line)
		}
	}
	return end
}

// updateWord updates one word of an atomic line, with the origin's packed bytes at from.
func (t *Target) updateWord(a *access.Access, offset, size, from int) {
	// Neither packing nor a kernel keeps its arguments.
	word, value := mem.Add(t.Base, offset), mem.NoEscape(new(uint64))
	if !a.ReadsOnly() {
		a.Src.Pack(mem.Bytes(value, size), from)
	}
	if a.Kind == access.CompareAndSwap {
		CompareAndSwap(word, size, a.Compare, value, value)
	} else {
		FetchAndOp(word, a.Op, value, value)
	}
	if a.Kind.Fetches() {
		a.Dst.Unpack(from, mem.Bytes(value, size))
	}
}

// Add adds to a word that holds an integer, and returns what it held.
func Add(word mem.Pointer, size int, operand uint64) uint64 {
	if size == 8 {
		return mem.At[atomic.Uint64](word).Add(operand) - operand
	}
	return uint64(mem.At[atomic.Uint32](word).Add(uint32(operand)) - uint32(operand))
}

// FetchAndOp sets a word to word ∘ operand, and stores what it held in result. Anything but a sum of
// integers takes a compare-and-swap loop.
func FetchAndOp(word mem.Pointer, o *op.Op, operand, result mem.Pointer) {
	if o.Code == op.Sum && o.Kind <= datatype.Int64 {
		poke(result, o.Size, Add(word, o.Size, peek(operand, o.Size)))
		return
	}
	value := peek(operand, o.Size)
	v := struct{ old, operand, next uint64 }{load(word, o.Size), value, value}
	p := mem.NoEscape(&v.old) // no kernel keeps its arguments
	for o.Code != op.NoOp {
		if o.Code != op.Replace {
			o.Combine(mem.Add(p, 2*wordBytes), p, mem.Add(p, wordBytes), 1) // next = old ∘ operand
		}
		found := swap(word, o.Size, v.old, v.next)
		if found == v.old {
			break
		}
		v.old = found
	}
	poke(result, o.Size, v.old)
}

// CompareAndSwap stores next in a word if that holds expected, and stores what it held in result.
func CompareAndSwap(word mem.Pointer, size int, expected, next, result mem.Pointer) {
	poke(result, size, swap(word, size, peek(expected, size), peek(next, size)))
}

// swap stores next in a word if that holds expected, and returns what it held.
func swap(word mem.Pointer, size int, expected, next uint64) uint64 {
	for {
		if size == 8 && mem.At[atomic.Uint64](word).CompareAndSwap(expected, next) ||
			size == 4 && mem.At[atomic.Uint32](word).CompareAndSwap(uint32(expected), uint32(next)) {
			return expected
		}
		if found := load(word, size); found != expected {
			return found
		}
	}
}

func load(word mem.Pointer, size int) uint64 {
	if size == 8 {
		return mem.At[atomic.Uint64](word).Load()
	}
	return uint64(mem.At[atomic.Uint32](word).Load())
}

// peek and poke reach the origin's element. Plain loads and stores allow it any alignment.

func peek(p mem.Pointer, size int) uint64 {
	if size == 8 {
		return *mem.At[uint64](p)
	}
	return uint64(*mem.At[uint32](p))
}

func poke(p mem.Pointer, size int, value uint64) {
	if size == 8 {
		*mem.At[uint64](p) = value
	} else {
		*mem.At[uint32](p) = uint32(value)
	}
}

package rma

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/op"
)

// In a direct window, a counter wants one atomic instruction and an array wants a vector
// kernel under a latch, and each must be atomic with respect to the other. So every line
// of a part has a bit, which is set under the latch when a word in it is first fetched
// alone, and stays set. Words in such a hot line are changed by atomic instructions only,
// and need no latch. A word is an aligned element of 4 or 8 bytes.
//
// The pointers in this file are to words within a place that has been checked.

const (
	line      = 64
	hotGroup  = 64 * line // the bytes that one word of the map stands for
	wordBytes = 8
)

func hotWords(size int) int { return roundUp(size, hotGroup) / hotGroup }

func (t *target) isHot(offset uint) bool {
	return t.hot[offset/hotGroup].Load()>>(offset/line%64)&1 != 0
}

func (t *target) isHotWord(offset uint, size int) bool {
	return isWord(unsafe.Add(t.base, offset), size) && t.isHot(offset)
}

func (t *target) offsetOf(p unsafe.Pointer) uint { return uint(uintptr(p) - uintptr(t.base)) }

func isWord(p unsafe.Pointer, size int) bool {
	return (size == 8 || size == 4) && uintptr(p)&uintptr(size-1) == 0
}

// Word returns the address of an element of the given size, if an epoch allows access to it
// and [Update] or [Swap] may be applied to it. Otherwise it returns nil, and the access is
// one for [Window.Do].
func (w *Window) Word(rank, disp, size int) unsafe.Pointer {
	if !w.direct || uint(rank) >= uint(len(w.targets)) {
		return nil
	}
	t := &w.targets[rank]
	if offset, ok := t.span(disp, size); ok && w.mayAccess(t) && t.isHotWord(offset, size) {
		return unsafe.Add(t.base, offset)
	}
	return nil
}

// TryAdd is Word and then Update for a sum of integers, in one call.
func (w *Window) TryAdd(rank, disp, size int, operand uint64) (old uint64, ok bool) {
	if !w.direct || uint(rank) >= uint(len(w.targets)) {
		return 0, false
	}
	t := &w.targets[rank]
	if offset, ok := t.span(disp, size); ok && w.mayAccess(t) && t.isHotWord(offset, size) {
		return add(unsafe.Add(t.base, offset), size, operand), true
	}
	return 0, false
}

// TryAccumulate makes a contiguous accumulate of a predefined operation with a kernel, and
// reports whether it could without waiting. Otherwise the access is one for [Window.Do].
func (w *Window) TryAccumulate(src unsafe.Pointer, count, rank, disp int, o *op.Op) bool {
	p := w.reach(rank, disp, count*o.Size)
	if p == nil || o.Code == op.UserDefined || o.Code == op.NoOp {
		return false
	}
	c := w.targets[rank].control
	if c.anyHot.Load() || !w.tryLatch(c, c.latch.Load()) {
		return false
	}
	cold := !c.anyHot.Load()
	if cold {
		o.Combine(p, p, src, count)
	}
	w.unlatch(c)
	return cold
}

// Update sets a word to word ∘ operand, and returns what it held. Values are in the low bytes.
func Update(word unsafe.Pointer, o *op.Op, operand uint64) uint64 {
	if o.Code == op.Sum && o.Kind <= datatype.Int64 {
		return add(word, o.Size, operand)
	}
	for old := load(word, o.Size); ; {
		next := operand
		switch o.Code {
		case op.NoOp:
			return old
		case op.Replace:
		default:
			o.Combine(onStack(&next), onStack(&old), onStack(&operand), 1)
		}
		found := Swap(word, o.Size, old, next)
		if found == old {
			return old
		}
		old = found
	}
}

func add(word unsafe.Pointer, size int, operand uint64) uint64 {
	if size == wordBytes {
		return atomic.AddUint64((*uint64)(word), operand) - operand
	}
	return uint64(atomic.AddUint32((*uint32)(word), uint32(operand)) - uint32(operand))
}

// Swap stores next in a word if that holds expected, and returns what it held.
func Swap(word unsafe.Pointer, size int, expected, next uint64) uint64 {
	for {
		if size == wordBytes && atomic.CompareAndSwapUint64((*uint64)(word), expected, next) ||
			size != wordBytes && atomic.CompareAndSwapUint32((*uint32)(word), uint32(expected), uint32(next)) {
			return expected
		}
		if found := load(word, size); found != expected {
			return found
		}
	}
}

func load(word unsafe.Pointer, size int) uint64 {
	if size == wordBytes {
		return atomic.LoadUint64((*uint64)(word))
	}
	return uint64(atomic.LoadUint32((*uint32)(word)))
}

// onStack hides p from escape analysis, which cannot see that no kernel keeps its
// arguments. The stack cannot move between the two conversions, since no call lies there.
//
//go:nosplit
func onStack(p *uint64) unsafe.Pointer {
	address := uintptr(unsafe.Pointer(p))
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// peek and poke reach the origin's memory, which may have any alignment.

func peek(p unsafe.Pointer, size int) uint64 {
	if size == wordBytes {
		return wire.Uint64((*[8]byte)(p)[:])
	}
	return uint64(wire.Uint32((*[4]byte)(p)[:]))
}

func poke(p unsafe.Pointer, size int, value uint64) {
	if size == wordBytes {
		wire.PutUint64((*[8]byte)(p)[:], value)
	} else {
		wire.PutUint32((*[4]byte)(p)[:], uint32(value))
	}
}

// updateShared is update for a direct window.
func (w *Window) updateShared(ctx context.Context, t *target, memory datatype.Buffer, a *Access) error {
	unit := memory.Size
	if a.Kind != CompareAndSwap {
		unit = a.Op.Size
	}
	single := a.Element == nil && memory.Size == unit && isWord(memory.Base, unit) &&
		memory.Layout == nil && a.Src.Layout == nil && a.Dst.Layout == nil
	offset := t.offsetOf(memory.Base)
	if single && t.isHot(offset) {
		updateWords(memory.Base, unit, 0, unit, a)
		return nil
	}
	if err := w.latch(ctx, t.control); err != nil {
		return err
	}
	switch {
	case single && a.Kind.fetches():
		t.control.anyHot.Store(true)
		t.hot[offset/hotGroup].Or(1 << (offset / line % 64))
		updateWords(memory.Base, unit, 0, unit, a)
	case !t.control.anyHot.Load() || a.Element != nil || unit != 4 && unit != 8 || a.Kind == CompareAndSwap:
		update(memory, a)
	default:
		t.updateAmongHot(memory, a)
	}
	w.unlatch(t.control)
	return nil
}

// updateWords takes size bytes of words from a contiguous origin, from a packed offset on.
func updateWords(words unsafe.Pointer, unit, from, size int, a *Access) {
	for i := 0; i < size; i += unit {
		var operand, old uint64
		if !a.reads() {
			operand = peek(unsafe.Add(a.Src.Base, from+i), unit)
		}
		if word := unsafe.Add(words, i); a.Kind == CompareAndSwap {
			old = Swap(word, unit, peek(a.Compare, unit), operand)
		} else {
			old = Update(word, a.Op, operand)
		}
		if a.Kind.fetches() {
			poke(unsafe.Add(a.Dst.Base, from+i), unit, old)
		}
	}
}

// updateAmongHot is update for a part that has hot lines. The latch is held.
func (t *target) updateAmongHot(memory datatype.Buffer, original *Access) {
	a := *original
	if a.Src.Layout != nil && !a.reads() {
		a.Src = datatype.Bytes(make([]byte, memory.Size))
		datatype.Copy(a.Src, original.Src)
	}
	if a.Dst.Layout != nil {
		a.Dst = datatype.Bytes(make([]byte, memory.Size))
		defer datatype.Copy(original.Dst, a.Dst)
	}
	if memory.Layout == nil {
		t.updateRun(memory.Base, 0, memory.Size, &a)
		return
	}
	from := 0
	for offset, length := range memory.Layout.Runs(0) {
		length = min(length, memory.Size-from)
		t.updateRun(unsafe.Add(memory.Base, offset), from, length, &a)
		if from += length; from == memory.Size {
			break
		}
	}
}

// updateRun takes the stretches of cold lines in a run with the kernel, and the rest a
// word at a time.
func (t *target) updateRun(run unsafe.Pointer, from, size int, a *Access) {
	unit := a.Op.Size
	size &^= unit - 1
	if !isWord(run, unit) {
		update(datatype.Buffer{Base: run, Size: size}, new(a.slice(from, size)))
		return
	}
	for done, start := 0, t.offsetOf(run); done < size; {
		at := start + uint(done)
		hot, end := t.isHot(at), at/line*line+line
		for !hot && end < start+uint(size) && !t.isHot(end) {
			if t.hot[end/hotGroup].Load() == 0 {
				end = end/hotGroup*hotGroup + hotGroup - line
			}
			end += line
		}
		n := min((int(end-at)+unit-1)&^(unit-1), size-done)
		if hot {
			updateWords(unsafe.Add(run, done), unit, from+done, n, a)
		} else {
			update(datatype.Buffer{Base: unsafe.Add(run, done), Size: n}, new(a.slice(from+done, n)))
		}
		done += n
	}
}

// slice returns an access with size bytes of each contiguous buffer, from an offset on.
func (a *Access) slice(from, size int) Access {
	part := *a
	if !a.reads() {
		part.Src = within(a.Src, from, size)
	}
	if a.Kind.fetches() {
		part.Dst = within(a.Dst, from, size)
	}
	return part
}

// within returns part of a buffer. Unless that is contiguous, from must be 0.
func within(b datatype.Buffer, from, size int) datatype.Buffer {
	return datatype.Buffer{Base: unsafe.Add(b.Base, from), Size: size, Layout: b.Layout}
}

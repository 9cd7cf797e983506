package datatype

import (
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// A Buffer is the memory of one message. Base keeps Go memory alive, and may
// be read as bytes because elements hold no pointers.
//
// It has four fields, the most that the compiler keeps in registers.
type Buffer struct {
	Base      mem.Pointer
	Size      int     // packed bytes
	Layout    *Layout // nil if the bytes are contiguous from Base
	Signature Signature
}

// Slice returns the buffer of all of s.
func Slice[T any](s []T) (Buffer, error) {
	e := Of[T]()
	if e.Err != nil {
		return Buffer{}, e.Err
	}
	return e.Buffer(mem.Base(s), len(s)), nil
}

// Buffer returns the buffer of n elements at base. The caller guarantees that they are there.
func (e *Element) Buffer(base mem.Pointer, n int) Buffer {
	return Buffer{base, n * e.Size, nil, e.Signature}
}

// Bytes returns the buffer of all of b.
func Bytes(b []byte) Buffer {
	return Buffer{Base: mem.Base(b), Size: len(b)}
}

// Buffer returns the buffer of count copies of l at base. The caller guarantees that
// they are there. It allocates only for several copies that are not one run.
func (l *Layout) Buffer(base mem.Pointer, count int, signature Signature) (Buffer, error) {
	if count == 1 {
		return l.place(base, signature), nil
	}
	var b builder
	all := b.block(*l, count)
	if b.err == nil && all.data.shape == nil {
		return Buffer{mem.Add(base, all.data.offset), all.Size(), nil, signature}, nil
	}
	kept, err := b.finish(all)
	if err != nil {
		return Buffer{}, err
	}
	return kept.place(base, signature), nil
}

func (l *Layout) place(base mem.Pointer, signature Signature) Buffer {
	if offset, ok := l.Run(); ok {
		return Buffer{mem.Add(base, offset), l.Size(), nil, signature}
	}
	return Buffer{base, l.Size(), l, signature}
}

// Strided returns count blocks of block elements of s, which start stride elements apart.
func Strided[T any](s []T, count, block, stride int) (Buffer, error) {
	return view(s, func(element *Layout) (*Layout, error) {
		return element.Vector(count, block, stride)
	})
}

// Subarray returns the box of the given start and size in s, a row-major array of that shape.
func Subarray[T any](s []T, shape, start, size []int) (Buffer, error) {
	return view(s, func(element *Layout) (*Layout, error) {
		return element.Subarray(shape, start, size, RowMajor)
	})
}

// Indexed returns s[index[0]], s[index[1]] and so on. It does not keep index.
func Indexed[T any](s []T, index []int) (Buffer, error) {
	for i, at := range index {
		if at < 0 || at >= len(s) {
			return Buffer{}, fault.Arg.Errorf("index[%d] is %d, outside a slice of length %d", i, at, len(s))
		}
	}
	return view(s, func(element *Layout) (*Layout, error) {
		return element.IndexedBlock(1, index)
	})
}

// view returns the part of s that derive selects, if its bounds are within s.
func view[T any](s []T, derive func(element *Layout) (*Layout, error)) (Buffer, error) {
	whole, err := Slice(s)
	if err != nil {
		return Buffer{}, err
	}
	// Elements of no size are checked as if they took a byte.
	unit := whole.Signature.Size()
	l, err := derive(Basic(unit, 1))
	if err != nil {
		return Buffer{}, err
	}
	if lb, ub := l.Bounds(); lb < 0 || ub/unit > len(s) {
		return Buffer{}, fault.Arg.Errorf("the view spans elements %d to %d of a slice of length %d",
			lb/unit, ub/unit-1, len(s))
	}
	if whole.Size == 0 {
		return whole, nil
	}
	return l.place(whole.Base, whole.Signature), nil
}

// Bytes returns the memory of a contiguous buffer.
func (b Buffer) Bytes() []byte { return mem.Bytes(b.Base, b.Size) }

// Pack fills dst with the packed bytes from offset on, which is at most b.Size.
// Like copy, it stops at the end of either.
func (b Buffer) Pack(dst []byte, offset int) { b.pack(dst, offset, packLayout) }

// Unpack stores src as the packed bytes from offset on, which is at most b.Size.
// Like copy, it stops at the end of either.
func (b Buffer) Unpack(offset int, src []byte) { b.unpack(offset, src, unpackLayout) }

// pack and unpack take the noncontiguous case as a parameter because the
// inliner counts a call to one as cheap. Named outright, it would keep the
// contiguous case from becoming a bare copy in the caller.

func (b Buffer) pack(dst []byte, offset int, gather func(Buffer, []byte, int)) {
	if b.Layout == nil {
		copy(dst, b.Bytes()[offset:])
	} else {
		gather(b, dst, offset)
	}
}

func (b Buffer) unpack(offset int, src []byte, scatter func(Buffer, []byte, int)) {
	if b.Layout == nil {
		copy(b.Bytes()[offset:], src)
	} else {
		scatter(b, src, offset)
	}
}

func packLayout(b Buffer, dst []byte, offset int) {
	b.Layout.Pack(dst[:min(len(dst), b.Size-offset)], b.Base, offset)
}

func unpackLayout(b Buffer, src []byte, offset int) {
	b.Layout.Unpack(b.Base, offset, src[:min(len(src), b.Size-offset)])
}

// Copy copies packed bytes from src to dst, as many as the smaller holds.
func Copy(dst, src Buffer) {
	switch {
	case src.Layout == nil && dst.Layout == nil && src.Size > LongCopy:
		copyLong(dst.Bytes(), src.Bytes())
	case src.Layout == nil:
		dst.Unpack(0, src.Bytes())
	case dst.Layout == nil:
		src.Pack(dst.Bytes(), 0)
	default:
		copyStaged(dst, src)
	}
}

// LongCopy is the size above which [Copy] beats the built-in copy, and goes in such steps. That one
// bypasses the caches from 2 MiB on, and slowly, although they may well hold the data.
const LongCopy = 512 << 10

func copyLong(dst, src []byte) {
	size := min(len(dst), len(src))
	switch apart := int(mem.AddressOf(dst) - mem.AddressOf(src)); {
	case -size < apart && apart < size:
		copy(dst, src)
	case size >= tune.CopyNonTemporal:
		mem.CopyNonTemporal(dst, src)
		mem.StoreFence()
	default:
		for at := 0; at < size; at += LongCopy {
			copy(dst[at:min(at+LongCopy, size)], src[at:])
		}
	}
}

func copyStaged(dst, src Buffer) {
	var stage [4096]byte
	for offset, size := 0, min(dst.Size, src.Size); offset < size; offset += len(stage) {
		chunk := stage[:min(len(stage), size-offset)]
		src.Pack(chunk, offset)
		dst.Unpack(offset, chunk)
	}
}

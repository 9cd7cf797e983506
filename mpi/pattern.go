package mpi

import (
	"slices"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// A Pattern selects elements that lie elsewhere, in a window or a file, as a [View] does
// in a slice. The zero Pattern selects consecutive elements. A bad one fails the calls
// that use it. Making a pattern allocates, so make them outside loops.
type Pattern[T any] struct {
	layout  *datatype.Layout
	err     error
	repeats bool
}

func newPattern[T any](derive func(element *datatype.Layout) (*datatype.Layout, error)) Pattern[T] {
	size, err := storedSize[T]()
	if err != nil {
		return Pattern[T]{err: err}
	}
	layout, err := derive(datatype.Basic(size, 1))
	return Pattern[T]{layout, err, err == nil && layout.Overlaps()}
}

// StridedPattern selects count blocks of block elements, which start stride elements
// apart. In a file it repeats every count*stride elements.
func StridedPattern[T any](count, block, stride int) Pattern[T] {
	return newPattern[T](func(element *datatype.Layout) (*datatype.Layout, error) {
		if stride < 0 {
			return nil, fault.Arg.Errorf("the stride is %d", stride)
		}
		step, err := element.Contiguous(block)
		if err == nil {
			step, err = step.Resized(0, bytesIn[T](stride))
		}
		if err != nil {
			return nil, err
		}
		return step.Contiguous(count)
	})
}

// SubarrayPattern selects the box of the given start and size from an array of that shape,
// whose last index varies fastest. In a file it repeats with each such array.
func SubarrayPattern[T any](shape, start, size []int) Pattern[T] {
	return newPattern[T](func(element *datatype.Layout) (*datatype.Layout, error) {
		return element.Subarray(shape, start, size, datatype.RowMajor)
	})
}

// IndexedPattern selects the elements index[0], index[1] and so on. It does not keep index.
// In a file it repeats after the highest.
func IndexedPattern[T any](index []int) Pattern[T] {
	return newPattern[T](func(element *datatype.Layout) (*datatype.Layout, error) {
		if i := slices.IndexFunc(index, func(at int) bool { return at < 0 }); i >= 0 {
			return nil, fault.Arg.Errorf("index[%d] is %d", i, index[i])
		}
		layout, err := element.IndexedBlock(1, index)
		if err != nil {
			return nil, err
		}
		_, end := layout.TrueBounds()
		return layout.Resized(0, end)
	})
}

// Err returns why the pattern is unusable, or nil.
func (p Pattern[T]) Err() error { return p.err }

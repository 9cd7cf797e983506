package front

import (
	"math"
	"slices"

	"github.com/methane/methane/cabi/internal/abi"
)

// A width is the size of a C integer.
type width bool

const narrow, wide width = false, true

// width returns the width of the function's counts.
func (c *call) width() width { return c.large != 0 }

// An array is a C array of integers, whose length the function must work out.
type array struct {
	at    abi.Address
	width width
}

func (c *call) array(i int, w width) array { return array{c.address(i), w} }

// A cell is one integer that a function reads and writes.
type cell struct{ array array }

func (c *call) cell(i int, w width) cell {
	c.need(i)
	return cell{c.array(i, w)}
}

func (c cell) get() int  { return c.array.get(0) }
func (c cell) set(v int) { c.array.set(0, v) }

func (a array) get(i int) int {
	if a.width == wide {
		return abi.Slice[int](a.at, i+1)[i]
	}
	return int(abi.Slice[int32](a.at, i+1)[i])
}

// set stores v, or MPI_UNDEFINED if that does not fit.
func (a array) set(i, v int) {
	switch {
	case a.width == wide:
		abi.Slice[int](a.at, i+1)[i] = v
	case v == int(int32(v)):
		abi.Slice[int32](a.at, i+1)[i] = int32(v)
	default:
		abi.Slice[int32](a.at, i+1)[i] = abi.Undefined
	}
}

// checkArray returns an error unless there can be n elements at an address.
func checkArray(at abi.Address, n int) error {
	switch {
	case n < 0 || n > math.MaxInt32:
		return abi.ErrCount.Errorf("an array of %d elements", n)
	case n > 0 && at.Special():
		return abi.ErrArg.Errorf("an array of %d elements is a null pointer", n)
	}
	return nil
}

func (a array) read(n int) ([]int, error) { return a.readInto([]int{}, n) }

// readInto is read, but uses the memory of room if that has the capacity.
func (a array) readInto(room []int, n int) ([]int, error) {
	if err := checkArray(a.at, n); err != nil {
		return nil, err
	}
	values := slices.Grow(room[:0], n)[:n]
	for i := range values {
		values[i] = a.get(i)
	}
	return values, nil
}

func (c *call) intList(i int, w width, n int) []int {
	values, err := c.array(i, w).read(n)
	c.fail(err)
	return values
}

// write stores as many of the values as there is room for.
func (a array) write(room int, values []int) error {
	n := min(room, len(values))
	if err := checkArray(a.at, n); err != nil {
		return err
	}
	for i, v := range values[:n] {
		a.set(i, v)
	}
	return nil
}

// sliceAt returns a C array of handles or addresses.
func sliceAt[T any](at abi.Address, n int) ([]T, error) {
	if err := checkArray(at, n); err != nil {
		return nil, err
	}
	return abi.Slice[T](at, n), nil
}

// returnString stores as much of s as length allows, and sets length to what all would need.
func returnString(s string, length cell, to abi.Address) error {
	if err := checkArray(to, length.get()); err != nil {
		return err
	}
	if length.get() > 0 {
		to.SetString(s, length.get())
	}
	length.set(len(s) + 1)
	return nil
}

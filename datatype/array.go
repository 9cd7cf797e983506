package datatype

import "github.com/methane/methane/internal/fault"

// An Order says which index of an array varies fastest in memory.
type Order uint8

// The orders.
const (
	RowMajor    Order = iota // the last, as in Go and C
	ColumnMajor              // the first, as in Fortran
)

// axis returns the i-th fastest of n axes.
func (o Order) axis(i, n int) int {
	if o == RowMajor {
		return n - 1 - i
	}
	return i
}

// Subarray returns the box of the given start and size in an array of l. Its
// extent is the whole array's. It is MPI_Type_create_subarray.
func (l *Layout) Subarray(shape, start, size []int, order Order) (*Layout, error) {
	if len(shape) == 0 || len(start) != len(shape) || len(size) != len(shape) {
		return nil, fault.Arg.Errorf(
			"shape, start and size have %d, %d and %d dimensions; they need the same number, at least 1",
			len(shape), len(start), len(size))
	}
	var b builder
	box := *l
	for i := range shape {
		d := order.axis(i, len(shape))
		if start[d] < 0 || size[d] < 0 || shape[d] < size[d] || start[d] > shape[d]-size[d] {
			return nil, fault.Arg.Errorf("%d elements from %d do not fit dimension %d, of length %d",
				size[d], start[d], d, shape[d])
		}
		step := box.Extent()
		box = b.block(box, size[d])
		box = b.shift(box, b.mul(start[d], step))
		box = b.resize(box, 0, b.mul(shape[d], step))
	}
	return b.finish(box)
}

// A Distribution says how one dimension of an array is dealt to processes.
type Distribution uint8

// The distributions.
const (
	Undistributed Distribution = iota // all to the first process
	Block                             // one block each
	Cyclic                            // blocks in turn
)

// An Axis is one dimension of a distributed array.
type Axis struct {
	Length       int // elements in the whole array
	Procs        int // processes in the grid
	Distribution Distribution
	Block        int // elements in a block; 0 is an even share for Block, and 1 for Cyclic
}

// blockLength returns the block that makes a cyclic distribution equal to a's.
func (a Axis) blockLength() (int, error) {
	if a.Length < 1 || a.Procs < 1 || a.Block < 0 || a.Distribution > Cyclic {
		return 0, fault.Arg.Errorf("cannot distribute the dimension %+v", a)
	}
	share := (a.Length-1)/a.Procs + 1
	switch {
	case a.Distribution == Undistributed:
		return a.Length, nil
	case a.Distribution == Cyclic:
		return min(max(a.Block, 1), a.Length), nil
	case a.Block == 0:
		return share, nil
	case a.Block < share:
		return 0, fault.Arg.Errorf("%d blocks of %d do not cover %d elements", a.Procs, a.Block, a.Length)
	default:
		return min(a.Block, a.Length), nil
	}
}

// Darray returns rank's share of an array of l that is distributed over a
// row-major grid of size processes. Its extent is the whole array's. It is
// MPI_Type_create_darray.
func (l *Layout) Darray(size, rank int, axes []Axis, order Order) (*Layout, error) {
	if rank < 0 || rank >= size {
		return nil, fault.Rank.Errorf("rank %d in a grid of %d", rank, size)
	}
	var b builder
	blocks, coords, procs := make([]int, len(axes)), make([]int, len(axes)), 1
	for d := len(axes) - 1; d >= 0; d-- {
		var err error
		if blocks[d], err = axes[d].blockLength(); err != nil {
			return nil, err
		}
		coords[d], rank = rank%axes[d].Procs, rank/axes[d].Procs
		procs = b.mul(procs, axes[d].Procs)
	}
	if len(axes) == 0 || procs != size {
		return nil, fault.Arg.Errorf("the %d dimensions make a grid of %d processes, not %d",
			len(axes), procs, size)
	}
	share := *l
	for i := range axes {
		d := order.axis(i, len(axes))
		share = b.deal(share, axes[d], blocks[d], coords[d])
	}
	return b.finish(share)
}

// deal returns the blocks of a row of l that fall to the process at coord.
func (b *builder) deal(l Layout, a Axis, block, coord int) Layout {
	step := l.Extent()
	var whole, short Layout
	blocks := a.Length / block
	if coord < blocks {
		count, stride := (blocks-coord-1)/a.Procs+1, 0
		if count > 1 {
			stride = b.mul(a.Procs*block, step)
		}
		whole = b.repeat(b.block(l, block), count, stride)
		whole = b.shift(whole, b.mul(coord*block, step))
	}
	if blocks%a.Procs == coord {
		short = b.shift(b.block(l, a.Length%block), b.mul(blocks*block, step))
	}
	members := [...]Layout{whole, short}
	row := b.join(len(members), func(i int) Layout { return members[i] })
	return b.resize(row, 0, b.mul(a.Length, step))
}

package mpi

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/topo"
	"github.com/methane/methane/internal/fault"
)

// A Dim is one dimension of a grid of processes.
type Dim struct {
	Size     int // 0 lets the runtime choose
	Periodic bool
}

// A Cart is a communicator whose ranks form a grid, with the last coordinate varying fastest.
//
// A rank outside the grid gets nil. Cart's own methods and the neighbourhood collectives take
// that as a grid of no ranks, and fail with [ErrArg] if they can fail. It has no Comm to use.
type Cart struct {
	*Comm
	grid      topo.Grid
	neighbors coll.Neighbors
}

// What a nil topology stands for. Neither is ever changed.
var (
	noCart  Cart
	noGraph Graph
)

func (c *Cart) orNone() *Cart { return cmp.Or(c, &noCart) }

// place returns this rank and the number of ranks, also for the communicator of a nil topology.
func (c *Comm) place() (rank, size int) {
	if c == nil {
		return Undefined, 0
	}
	return c.Rank(), c.Size()
}

// Rank is [Comm.Rank], or [Undefined] outside the grid.
func (c *Cart) Rank() int {
	rank, _ := c.orNone().place()
	return rank
}

// Size is [Comm.Size], or 0 outside the grid.
func (c *Cart) Size() int {
	_, size := c.orNone().place()
	return size
}

func newCart(c *Comm, grid topo.Grid) *Cart {
	if c == nil {
		return nil
	}
	around := grid.Neighbors(c.Rank())
	return &Cart{c, grid, coll.Neighbors{Sources: around, Dests: around, Cartesian: true}}
}

// ChooseDims returns sizes with its zeros replaced by numbers as close together as they can
// be, largest first, so that the product is n (MPI_Dims_create).
func ChooseDims(n int, sizes ...int) ([]int, error) {
	chosen := slices.Clone(sizes)
	if err := topo.ChooseDims(n, chosen); err != nil {
		return nil, (*Comm)(nil).fail("dims", err)
	}
	return chosen, nil
}

// Cart returns a new communicator in the shape of a grid. It is collective, and ranks keep
// their numbers (MPI_Cart_create). Sizes of 0 are chosen as by [ChooseDims], so that the grid
// has all the ranks. If every size is given and the grid is smaller, the last ranks get nil.
func (c *Comm) Cart(ctx context.Context, dims ...Dim) (*Cart, error) {
	if err := c.agreeOnTopology(ctx, "cart", dims); err != nil {
		return nil, err
	}
	grid := make(topo.Grid, len(dims))
	for i, dim := range dims {
		grid[i] = topo.Dim(dim)
	}
	if sizes := grid.Sizes(); slices.Contains(sizes, 0) {
		if err := topo.ChooseDims(c.Size(), sizes); err != nil {
			return nil, c.fail("cart", err)
		}
		for i := range grid {
			grid[i].Size = sizes[i]
		}
	}
	grid, err := topo.NewGrid(grid, c.Size())
	if err != nil {
		return nil, c.fail("cart", err)
	}
	made, err := c.firstRanks(ctx, "cart", grid.Size())
	return newCart(made, grid), err
}

// agreeOnTopology checks that all ranks pass the same description, so that whatever else is
// wrong with it is wrong on all of them, and need not cost the communicator its life.
func (c *Comm) agreeOnTopology(ctx context.Context, op string, description any) error {
	if err := c.canHaveTopology(op); err != nil {
		return err
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, description)
	extremes := []uint64{hash.Sum64(), ^hash.Sum64()}
	if err := Allreduce(ctx, c, extremes, extremes, Max); err != nil {
		return renamed(op, err)
	}
	if extremes[0] != ^extremes[1] {
		return c.fail(op, fault.Mismatch.Errorf("the ranks describe different topologies"))
	}
	return nil
}

func (c *Comm) canHaveTopology(op string) error {
	switch {
	case c == nil:
		return c.fail(op, errNilComm)
	case c.comm.IsInter():
		return c.fail(op, fault.Arg.Errorf("an intercommunicator cannot have a topology"))
	}
	return nil
}

// renamed gives the error of one step the name of the whole operation.
func renamed(op string, err error) error {
	if e, ok := err.(*OpError); ok { //nolint:errorlint // it was made just now, and is not wrapped
		e.Op = op
	}
	return err
}

// firstRanks returns a new communicator of ranks 0 to n-1.
func (c *Comm) firstRanks(ctx context.Context, op string, n int) (*Comm, error) {
	if n == c.Size() {
		return c.copyAs(ctx, op)
	}
	color := 0
	if c.Rank() >= n {
		color = Undefined
	}
	made, err := c.Split(ctx, color, 0)
	return made, renamed(op, err)
}

// Dims returns the grid's dimensions (MPI_Cart_get).
func (c *Cart) Dims() []Dim {
	grid := c.orNone().grid
	dims := make([]Dim, len(grid))
	for i, dim := range grid {
		dims[i] = Dim(dim)
	}
	return dims
}

// Coords returns this rank's place in the grid.
func (c *Cart) Coords() []int {
	coords, _ := c.CoordsOf(c.Rank()) // nil outside the grid
	return coords
}

// CoordsOf returns any rank's place in the grid (MPI_Cart_coords).
func (c *Cart) CoordsOf(rank int) ([]int, error) {
	if err := c.orNone().canHaveTopology("coords"); err != nil {
		return nil, err
	}
	coords, err := c.grid.Coords(rank)
	return coords, c.fail("coords", err)
}

// RankAt returns the rank at a place, which wraps in periodic dimensions (MPI_Cart_rank).
func (c *Cart) RankAt(coords ...int) (int, error) {
	if err := c.orNone().canHaveTopology("rank"); err != nil {
		return Undefined, err
	}
	rank, err := c.grid.Rank(coords)
	return rank, c.fail("rank", err)
}

// Shift returns whom to receive from and whom to send to, when all ranks pass data so many
// places along a dimension (MPI_Cart_shift). Beyond an edge that is [ProcNull]. For a
// dimension that the grid lacks, both are [Undefined], and a transfer with them is [ErrRank].
func (c *Cart) Shift(dim, by int) (src, dest int) {
	src, dest, err := c.orNone().grid.Shift(c.Rank(), dim, by)
	if err != nil {
		return Undefined, Undefined
	}
	return src, dest
}

// Sub cuts the grid into grids of the dimensions for which keep is true, and returns the
// one with this rank. It is collective (MPI_Cart_sub).
func (c *Cart) Sub(ctx context.Context, keep ...bool) (*Cart, error) {
	if err := c.orNone().agreeOnTopology(ctx, "sub", keep); err != nil {
		return nil, err
	}
	grid, color, err := c.grid.Sub(c.Rank(), keep)
	if err != nil {
		return nil, c.fail("sub", err)
	}
	made, err := c.Split(ctx, color, 0)
	return newCart(made, grid), renamed("sub", err)
}

// Dup is [Comm.Dup], and keeps the topology.
func (c *Cart) Dup(ctx context.Context) (*Cart, error) {
	made, err := c.orNone().Comm.Dup(ctx)
	if err != nil {
		return nil, err
	}
	return newCart(made, c.grid), nil
}

// Close is [Comm.Close]. It may be called on the nil that a rank outside the grid gets.
func (c *Cart) Close() error {
	return c.orNone().Comm.Close()
}

// copyAs is Dup under another name.
func (c *Comm) copyAs(ctx context.Context, op string) (*Comm, error) {
	return c.derive(op, func() (*ch4.Comm, error) { return construct.Dup(ctx, c.coll, op) })
}

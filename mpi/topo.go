package mpi

import (
	"cmp"
	"context"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/topo"
	"github.com/methane/methane/internal/mem"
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
	topology topo.Topology
}

// Lists of these are passed to the runtime as they are. The conversions prove that the layouts are equal.
var _, _, _ = topo.Dim(Dim{}), topo.Edge(Edge{}), construct.Range(Range{})

// What a nil topology stands for. Neither is ever changed.
var (
	noCart  Cart
	noGraph Graph
)

func (c *Cart) orNone() *Cart { return cmp.Or(c, &noCart) }

// rankIn and sizeOf take the communicator of a nil topology too.
func rankIn(c *Comm) int {
	if c == nil {
		return Undefined
	}
	return c.Rank()
}

func sizeOf(c *Comm) int { return c.Group().Size() }

// Rank is [Comm.Rank], or [Undefined] outside the grid.
func (c *Cart) Rank() int { return rankIn(c.orNone().Comm) }

// Size is [Comm.Size], or 0 outside the grid.
func (c *Cart) Size() int { return sizeOf(c.orNone().Comm) }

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
	return c.newCart(ctx, "cart", func() (*topo.Topology, error) {
		grid := topo.Grid(slices.Clone(mem.Cast[topo.Dim](dims)))
		if sizes := grid.Sizes(); slices.Contains(sizes, 0) {
			if err := topo.ChooseDims(c.Size(), sizes); err != nil {
				return nil, err
			}
			for i := range grid {
				grid[i].Size = sizes[i]
			}
		}
		return topo.NewCart(c.comm, grid)
	})
}

// A describer calls one of the New functions of package topo.
type describer func() (*topo.Topology, error)

func (c *Comm) newCart(ctx context.Context, op string, describe describer) (*Cart, error) {
	made, t, err := c.withTopology(ctx, op, true, describe)
	if made == nil {
		return nil, err
	}
	return &Cart{made, *t}, nil
}

// withTopology makes the communicator of a topology. If all ranks pass the same description, what
// is wrong with it is wrong on all of them, and need not revoke c.
func (c *Comm) withTopology(
	ctx context.Context, op string, sameOnAll bool, describe describer,
) (*Comm, *topo.Topology, error) {
	var t *topo.Topology
	made, err := c.derive(op, func() (*ch4.Comm, error) {
		var invalid error
		if t, invalid = describe(); invalid == nil {
			return t.Create(ctx, c.coll, op)
		}
		if !sameOnAll {
			return nil, c.revokeFor(op, invalid)
		}
		_, err := topo.Invalid().Create(ctx, c.coll, op)
		return nil, cmp.Or(err, invalid)
	})
	return made, t, err
}

// Dims returns the grid's dimensions (MPI_Cart_get).
func (c *Cart) Dims() []Dim { return append([]Dim{}, mem.Cast[Dim](c.orNone().topology.Grid)...) }

// Coords returns this rank's place in the grid.
func (c *Cart) Coords() []int {
	coords, _ := c.CoordsOf(c.Rank()) // nil outside the grid
	return coords
}

// CoordsOf returns any rank's place in the grid (MPI_Cart_coords).
func (c *Cart) CoordsOf(rank int) ([]int, error) {
	if c.orNone().Comm == nil {
		return nil, noCart.fail("coords", errNilComm)
	}
	coords, err := c.topology.Grid.Coords(rank)
	return coords, c.fail("coords", err)
}

// RankAt returns the rank at a place, which wraps in periodic dimensions (MPI_Cart_rank).
func (c *Cart) RankAt(coords ...int) (int, error) {
	if c.orNone().Comm == nil {
		return Undefined, noCart.fail("rank", errNilComm)
	}
	rank, err := c.topology.Grid.Rank(coords)
	return rank, c.fail("rank", err)
}

// Shift returns whom to receive from and whom to send to, when all ranks pass data so many
// places along a dimension (MPI_Cart_shift). Beyond an edge that is [ProcNull]. For a
// dimension that the grid lacks, both are [Undefined], and a transfer with them is [ErrRank].
func (c *Cart) Shift(dim, by int) (src, dest int) {
	src, dest, err := c.orNone().topology.Grid.Shift(c.Rank(), dim, by)
	if err != nil {
		return Undefined, Undefined
	}
	return src, dest
}

// Sub cuts the grid into grids of the dimensions for which keep is true, and returns the
// one with this rank. It is collective (MPI_Cart_sub).
func (c *Cart) Sub(ctx context.Context, keep ...bool) (*Cart, error) {
	return c.orNone().newCart(ctx, "sub", func() (*topo.Topology, error) {
		return topo.NewSub(c.comm, c.topology.Grid, keep)
	})
}

// Dup is [Comm.Dup], and keeps the topology.
func (c *Cart) Dup(ctx context.Context) (*Cart, error) {
	made, err := c.orNone().Comm.Dup(ctx)
	if err != nil {
		return nil, err
	}
	return &Cart{made, c.topology}, nil
}

// Close is [Comm.Close]. It may be called on the nil that a rank outside the grid gets.
func (c *Cart) Close() error { return c.orNone().Comm.Close() }

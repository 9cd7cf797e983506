// Package topo holds MPI's process topologies: grids and graphs.
//
// A topology is made in two steps. A New function checks this rank's arguments and describes the
// topology, without communicating, so that the front end can deal with a bad argument in its own
// way. [Topology.Create] then makes the communicator. Ranks are never reordered.
package topo

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/internal/fault"
)

// A Kind is one of MPI's three kinds of topology.
type Kind uint8

// The kinds. The zero Topology has none of them.
const (
	Cartesian Kind = iota + 1
	Graph
	DistGraph
)

// A Topology is one rank's view of a grid or a graph. It does not change after Create.
type Topology struct {
	Kind                  Kind
	Neighbors             coll.Neighbors
	Grid                  Grid  // if it is Cartesian
	InWeights, OutWeights []int // of a DistGraph, in the order of the neighbours; nil stands for all 0

	color  int      // of the split that makes the communicator; negative for a rank outside it
	digest uint32   // of the arguments, for the ranks to compare
	unsent [][]Edge // for each rank, the edges that it has yet to learn from this one
}

// colorAmong returns the color that selects the first n ranks.
func colorAmong(c *ch4.Comm, n int) int {
	if c.Rank() >= n {
		return -1
	}
	return 0
}

// NewCart describes a grid of c's first ranks (MPI_Cart_create).
func NewCart(c *ch4.Comm, dims []Dim) (*Topology, error) {
	grid := Grid(slices.Clone(dims))
	if err := grid.Check(c.Local().Size); err != nil {
		return nil, err
	}
	flat := grid.Sizes()
	for i, dim := range grid {
		if dim.Periodic {
			flat[i] = -dim.Size
		}
	}
	color := colorAmong(c, grid.Size())
	return &Topology{Kind: Cartesian, Grid: grid, color: color, digest: construct.Digest(flat)}, nil
}

// NewSub describes the grid of the kept dimensions that has this rank (MPI_Cart_sub). Ranks keep their order.
func NewSub(c *ch4.Comm, whole Grid, keep []bool) (*Topology, error) {
	if len(keep) != len(whole) {
		return nil, fault.Arg.Errorf("%d choices for a grid of %d dimensions", len(keep), len(whole))
	}
	coords, err := whole.Coords(nil, c.Rank())
	if err != nil {
		return nil, err
	}
	t := &Topology{Kind: Cartesian, digest: construct.Digest(keep)}
	for i, dim := range whole {
		if keep[i] {
			t.Grid = append(t.Grid, dim)
		} else {
			t.color = t.color*dim.Size + coords[i]
		}
	}
	return t, nil
}

// Invalid stands in for a grid or a Graph that could not be described. All ranks pass the same
// arguments for those, so they normally all use it, and get no communicator and no error.
func Invalid() *Topology { return &Topology{color: -1, digest: math.MaxUint32} }

// Create returns the communicator of the topology, or nil on a rank outside it. It is collective
// over c. Ranks that describe different topologies all get [fault.Mismatch], and c stays usable.
func (t *Topology) Create(ctx context.Context, c *coll.Comm, operation string) (*ch4.Comm, error) {
	if c.IsInter() {
		return nil, fault.Arg.Errorf("an intercommunicator cannot have a topology")
	}
	check := checkSame
	if t.Kind == DistGraph {
		check = checkBalance
	}
	made, err := construct.SplitIf(ctx, c, operation, t.color, t.digest, check)
	if made == nil {
		return nil, err
	}
	if t.Kind == Cartesian {
		around := t.Grid.Neighbors(made.Rank())
		t.Neighbors = coll.Neighbors{Sources: around, Dests: around, Cartesian: true}
	}
	if t.unsent != nil {
		if err := t.exchangeEdges(ctx, c); err != nil {
			return nil, errors.Join(err, made.Close())
		}
	}
	return made, nil
}

func checkSame(digests []uint32) error {
	if slices.Min(digests) != slices.Max(digests) {
		return fault.Mismatch.Errorf("the ranks describe different topologies")
	}
	return nil
}

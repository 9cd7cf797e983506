package front

import (
	"cmp"
	"errors"
	"slices"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/topo"
	"github.com/methane/methane/internal/fault"
)

// A processTopology is immutable once its constructor has returned. Ranks are never reordered.
type processTopology struct {
	kind      int
	neighbors coll.Neighbors

	grid topo.Grid // MPI_CART

	ends, edges []int // MPI_GRAPH

	weighted              bool // MPI_DIST_GRAPH
	inWeights, outWeights []int
}

var errNoTopology = abi.ErrTopology.Errorf("the communicator has none of that kind")

func (c *comm) topologyOf(kind int) (*processTopology, error) {
	if c.topology == nil || c.topology.kind != kind {
		return new(processTopology), errNoTopology
	}
	return c.topology, nil
}

func topoTest(c *comm) (int, error) {
	if c.topology == nil {
		return abi.Undefined, nil
	}
	return c.topology.kind, nil
}

// arrange splits c, keeping the order of the ranks, and gives the result a topology.
func (c *comm) arrange(color int, shape func(rank int) *processTopology) (abi.Handle, error) {
	if err := c.needIntra(); err != nil {
		return 0, err
	}
	made, err := construct.Split(forever, c.takeTurn(), color, 0)
	if made == nil {
		return 0, err
	}
	child := c.child(made)
	child.topology = shape(made.Rank())
	return child.register()
}

// placeAmong returns this process's rank among the first n, or MPI_UNDEFINED.
func (c *comm) placeAmong(n int) int {
	if c.Rank() >= n {
		return abi.Undefined
	}
	return c.Rank()
}

func dimsCreate(nodes, n int, dims array) error {
	sizes, err := dims.read(n)
	if err == nil {
		err = topo.ChooseDims(nodes, sizes)
	}
	if err != nil {
		return abi.ErrDims.Errorf("%w", err)
	}
	return dims.write(n, sizes)
}

func (c *comm) readGrid(n int, dims, periods array) (topo.Grid, error) {
	if n < 0 {
		return nil, abi.ErrDims.Errorf("%d of them", n)
	}
	if err := cmp.Or(checkArray(dims.at, n), checkArray(periods.at, n)); err != nil {
		return nil, err
	}
	shape := make([]topo.Dim, n)
	for i := range shape {
		shape[i] = topo.Dim{Size: dims.get(i), Periodic: periods.get(i) != 0}
	}
	grid, err := topo.NewGrid(shape, c.Local().Size)
	return grid, recast(err, fault.Arg, abi.ErrDims)
}

func (c *comm) arrangeGrid(color int, grid topo.Grid) (abi.Handle, error) {
	return c.arrange(color, func(rank int) *processTopology {
		around := grid.Neighbors(rank)
		return &processTopology{kind: abi.Cart, grid: grid, neighbors: coll.Neighbors{Sources: around, Dests: around, Cartesian: true}}
	})
}

func cartCreate(c *comm, n int, dims, periods array) (abi.Handle, error) {
	grid, err := c.readGrid(n, dims, periods)
	if err != nil {
		return 0, err
	}
	return c.arrangeGrid(min(c.placeAmong(grid.Size()), 0), grid)
}

func cartMap(c *comm, n int, dims, periods array) (int, error) {
	grid, err := c.readGrid(n, dims, periods)
	return c.placeAmong(grid.Size()), err
}

func cartSub(c *comm, remain array) (abi.Handle, error) {
	t, err := c.topologyOf(abi.Cart)
	if err := cmp.Or(err, checkArray(remain.at, len(t.grid))); err != nil {
		return 0, err
	}
	keep := make([]bool, len(t.grid))
	for i := range keep {
		keep[i] = remain.get(i) != 0
	}
	grid, color, err := t.grid.Sub(c.Rank(), keep)
	if err != nil {
		return 0, err
	}
	return c.arrangeGrid(color, grid)
}

func cartdimGet(c *comm) (int, error) {
	t, err := c.topologyOf(abi.Cart)
	return len(t.grid), err
}

func cartGet(c *comm, room int, dims, periods, coords array) error {
	t, err := c.topologyOf(abi.Cart)
	if err != nil {
		return err
	}
	wraps := make([]int, len(t.grid))
	for i, dim := range t.grid {
		wraps[i] = number(dim.Periodic)
	}
	return cmp.Or(dims.write(room, t.grid.Sizes()), periods.write(room, wraps), cartCoords(c, c.Rank(), room, coords))
}

func cartRank(c *comm, coords array) (int, error) {
	t, err := c.topologyOf(abi.Cart)
	if err != nil {
		return 0, err
	}
	at, err := coords.read(len(t.grid))
	if err != nil {
		return 0, err
	}
	return t.grid.Rank(at)
}

func cartCoords(c *comm, rank, room int, coords array) error {
	t, err := c.topologyOf(abi.Cart)
	if err != nil {
		return err
	}
	at, err := t.grid.Coords(rank)
	return cmp.Or(err, coords.write(room, at))
}

func cartShift(c *comm, direction, by int) (source, dest int, err error) {
	t, err := c.topologyOf(abi.Cart)
	if err != nil {
		return 0, 0, err
	}
	source, dest, err = t.grid.Shift(c.Rank(), direction, by)
	return programRank(source), programRank(dest), err
}

func programRank(rank int) int {
	if rank == ch4.ProcNull {
		return abi.ProcNull
	}
	return rank
}

func graphMap(c *comm, nodes int) (int, error) {
	if nodes < 0 || nodes > c.Local().Size {
		return 0, abi.ErrArg.Errorf("a graph of %d nodes, on %d ranks", nodes, c.Local().Size)
	}
	return c.placeAmong(nodes), nil
}

func graphCreate(c *comm, nodes int, ends, edges array) (abi.Handle, error) {
	place, err := graphMap(c, nodes)
	t := &processTopology{kind: abi.Graph}
	if err == nil {
		t.ends, err = ends.read(nodes)
	}
	if err == nil && nodes > 0 {
		t.edges, err = edges.read(t.ends[nodes-1])
	}
	if err == nil && nodes > 0 && (t.ends[0] < 0 || !slices.IsSorted(t.ends)) {
		err = abi.ErrArg.Errorf("the graph's index decreases")
	}
	if err := cmp.Or(err, topo.CheckRanks(nodes, t.edges...)); err != nil {
		return 0, err
	}
	return c.arrange(min(place, 0), func(rank int) *processTopology {
		t.neighbors = coll.Neighbors{Sources: t.edgesOf(rank), Dests: t.edgesOf(rank)}
		return t
	})
}

func (t *processTopology) edgesOf(rank int) []int {
	if rank == 0 {
		return t.edges[:t.ends[0]]
	}
	return t.edges[t.ends[rank-1]:t.ends[rank]]
}

func graphdimsGet(c *comm) (nodes, edges int, _ error) {
	t, err := c.topologyOf(abi.Graph)
	return len(t.ends), len(t.edges), err
}

func graphGet(c *comm, endsRoom, edgesRoom int, ends, edges array) error {
	t, err := c.topologyOf(abi.Graph)
	return cmp.Or(err, ends.write(endsRoom, t.ends), edges.write(edgesRoom, t.edges))
}

func (c *comm) graphEdges(rank int) ([]int, error) {
	t, err := c.topologyOf(abi.Graph)
	if err := cmp.Or(err, topo.CheckRanks(len(t.ends), rank)); err != nil {
		return nil, err
	}
	return t.edgesOf(rank), nil
}

func graphNeighborsCount(c *comm, rank int) (int, error) {
	edges, err := c.graphEdges(rank)
	return len(edges), err
}

func graphNeighbors(c *comm, rank, room int, neighbors array) error {
	edges, err := c.graphEdges(rank)
	return cmp.Or(err, neighbors.write(room, edges))
}

// readEdges returns n ranks of c and their weights, which are 0 in an unweighted graph.
func (c *comm) readEdges(n int, ranks, weights array) (ends, costs []int, err error) {
	if ends, err = ranks.read(n); err != nil {
		return nil, nil, err
	}
	if costs = make([]int, n); weights.at != abi.Unweighted {
		costs, err = weights.read(n)
	}
	if slices.ContainsFunc(costs, func(w int) bool { return w < 0 }) {
		err = abi.ErrArg.Errorf("a weight is negative")
	}
	return ends, costs, cmp.Or(err, topo.CheckRanks(c.Local().Size, ends...))
}

func distGraphCreateAdjacent(c *comm, in int, sources, inWeights array, out int, dests, outWeights array) (abi.Handle, error) {
	t := &processTopology{kind: abi.DistGraph, weighted: inWeights.at != abi.Unweighted && outWeights.at != abi.Unweighted}
	var inErr, outErr error
	t.neighbors.Sources, t.inWeights, inErr = c.readEdges(in, sources, inWeights)
	t.neighbors.Dests, t.outWeights, outErr = c.readEdges(out, dests, outWeights)
	if err := errors.Join(inErr, outErr); err != nil {
		return 0, err
	}
	return c.arrange(0, func(int) *processTopology { return t })
}

func distGraphCreate(c *comm, n int, sources, degrees, dests, weights array) (abi.Handle, error) {
	if err := cmp.Or(c.needIntra(), checkArray(sources.at, n), checkArray(degrees.at, n)); err != nil {
		return 0, err
	}
	total := 0
	for i := range n {
		if degrees.get(i) < 0 || !c.Local().Has(sources.get(i)) {
			return 0, abi.ErrArg.Errorf("source %d is rank %d, with %d edges", i, sources.get(i), degrees.get(i))
		}
		total += degrees.get(i)
	}
	ends, costs, err := c.readEdges(total, dests, weights)
	if err != nil {
		return 0, err
	}
	edges := make([]topo.Edge, 0, total)
	for i := range n {
		for range degrees.get(i) {
			edges = append(edges, topo.Edge{From: sources.get(i), To: ends[len(edges)], Weight: costs[len(edges)]})
		}
	}
	// The communicator comes first, since that is the step which a rank with bad edges declines.
	t := &processTopology{kind: abi.DistGraph, weighted: weights.at != abi.Unweighted}
	h, err := c.arrange(0, func(int) *processTopology { return t })
	if err != nil {
		return 0, err
	}
	in, out, err := topo.Assemble(forever, c.Comm, edges)
	if err != nil {
		return 0, errors.Join(err, commFree(comms.Get(h)))
	}
	for _, e := range in {
		t.neighbors.Sources, t.inWeights = append(t.neighbors.Sources, e.From), append(t.inWeights, e.Weight)
	}
	for _, e := range out {
		t.neighbors.Dests, t.outWeights = append(t.neighbors.Dests, e.To), append(t.outWeights, e.Weight)
	}
	return h, nil
}

func distGraphNeighborsCount(c *comm) (in, out int, weighted bool, _ error) {
	t, err := c.topologyOf(abi.DistGraph)
	return len(t.neighbors.Sources), len(t.neighbors.Dests), t.weighted, err
}

func distGraphNeighbors(c *comm, in int, sources, inWeights array, out int, dests, outWeights array) error {
	t, err := c.topologyOf(abi.DistGraph)
	err = cmp.Or(err, sources.write(in, t.neighbors.Sources), dests.write(out, t.neighbors.Dests))
	if t.weighted && !inWeights.at.Special() {
		err = cmp.Or(err, inWeights.write(in, t.inWeights))
	}
	if t.weighted && !outWeights.at.Special() {
		err = cmp.Or(err, outWeights.write(out, t.outWeights))
	}
	return err
}

package front

import (
	"cmp"
	"slices"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/core/topo"
	"github.com/methane/methane/internal/fault"
)

// A processTopology is the runtime's, with the arguments that C's queries give back.
type processTopology struct {
	topo.Topology
	ends, edges []int // of MPI_Graph_create
	weighted    bool  // of a distributed graph
}

// usualDims is how many dimensions a query has room for on its stack.
const usualDims = 32

var errNoTopology = abi.ErrTopology.Errorf("the communicator has none of that kind")

// commWith returns a communicator that must have one of the kinds of topology.
func (c *call) commWith(h abi.Handle, kinds ...topo.Kind) *comm {
	found := c.comm(h)
	if found != nil && (found.topology == nil || !slices.Contains(kinds, found.topology.Kind)) {
		c.fail(errNoTopology)
	}
	return found
}

func (c *call) anyTopology(h abi.Handle) *comm {
	return c.commWith(h, topo.Cartesian, topo.Graph, topo.DistGraph)
}

func (c *call) cart(h abi.Handle) *comm      { return c.commWith(h, topo.Cartesian) }
func (c *call) graph(h abi.Handle) *comm     { return c.commWith(h, topo.Graph) }
func (c *call) distGraph(h abi.Handle) *comm { return c.commWith(h, topo.DistGraph) }

func topoTest(c *comm) int {
	if c.topology == nil {
		return abi.Undefined
	}
	kinds := [...]int{topo.Cartesian: abi.Cart, topo.Graph: abi.Graph, topo.DistGraph: abi.DistGraph}
	return kinds[c.topology.Kind]
}

// create makes the communicator of a topology from c, unless its description has failed.
func (t *processTopology) create(c *comm, described *topo.Topology, err error) (abi.Handle, error) {
	if err != nil {
		return 0, err
	}
	t.Topology = *described
	made, err := t.Create(forever, c.takeTurn(), "topology")
	if made == nil {
		return 0, err
	}
	child := c.child(made)
	child.topology = t
	return child.register()
}

// placeAmong returns this process's rank among the first n, or MPI_UNDEFINED.
func placeAmong(c *comm, n int) int {
	if c.Rank() >= n {
		return abi.Undefined
	}
	return c.Rank()
}

func dimsCreate(nodes, n int, dims array) error {
	var room [usualDims]int
	sizes, err := dims.readInto(room[:], n)
	if err == nil {
		err = topo.ChooseDims(nodes, sizes)
	}
	if err != nil {
		return abi.ErrDims.Errorf("%w", err)
	}
	return dims.write(n, sizes)
}

func (c *call) dimensions(i int) int {
	if c.int(i) < 0 {
		c.fail(abi.ErrDims.Errorf("%d of them", c.int(i)))
	}
	return c.int(i)
}

// appendGrid reads n dimensions, and checks that c has the ranks for them.
func appendGrid(grid topo.Grid, c *comm, n int, dims, periods array) (topo.Grid, error) {
	if err := cmp.Or(checkArray(dims.at, n), checkArray(periods.at, n)); err != nil {
		return nil, err
	}
	for i := range n {
		grid = append(grid, topo.Dim{Size: dims.get(i), Periodic: periods.get(i) != 0})
	}
	return grid, recast(grid.Check(c.Local().Size), fault.Arg, abi.ErrDims)
}

func cartCreate(c *comm, n int, dims, periods array) (abi.Handle, error) {
	grid, err := appendGrid(nil, c, n, dims, periods)
	if err != nil {
		return 0, err
	}
	described, err := topo.NewCart(c.Comm.Comm, grid)
	return new(processTopology).create(c, described, err)
}

func cartMap(c *comm, n int, dims, periods array) (int, error) {
	var room [usualDims]topo.Dim
	grid, err := appendGrid(room[:0], c, n, dims, periods)
	if err != nil {
		return 0, err
	}
	return placeAmong(c, grid.Size()), nil
}

func cartSub(c *comm, remain array) (abi.Handle, error) {
	t := c.topology
	if err := checkArray(remain.at, len(t.Grid)); err != nil {
		return 0, err
	}
	keep := make([]bool, len(t.Grid))
	for i := range keep {
		keep[i] = remain.get(i) != 0
	}
	described, err := topo.NewSub(c.Comm.Comm, t.Grid, keep)
	return new(processTopology).create(c, described, err)
}

func cartGet(c *comm, room int, dims, periods, coords array) error {
	grid := c.topology.Grid
	n := min(room, len(grid))
	if err := cmp.Or(checkArray(dims.at, n), checkArray(periods.at, n)); err != nil {
		return err
	}
	for i, dim := range grid[:n] {
		dims.set(i, dim.Size)
		periods.set(i, number(dim.Periodic))
	}
	return cartCoords(c, c.Rank(), room, coords)
}

func cartCoords(c *comm, rank, room int, coords array) error {
	var stack [usualDims]int
	at, err := c.topology.Grid.Coords(stack[:], rank)
	if err != nil {
		return err
	}
	return coords.write(room, at)
}

func cartRank(c *comm, coords array) (int, error) {
	t := c.topology
	var room [usualDims]int
	at, err := coords.readInto(room[:], len(t.Grid))
	if err != nil {
		return 0, err
	}
	return t.Grid.Rank(at)
}

func cartShift(c *comm, direction, by int) (source, dest int, err error) {
	source, dest, err = c.topology.Grid.Shift(c.Rank(), direction, by)
	return programRank(source), programRank(dest), err
}

func graphMap(c *comm, nodes int) (int, error) {
	if nodes < 0 || nodes > c.Local().Size {
		return 0, abi.ErrArg.Errorf("a graph of %d nodes, on %d ranks", nodes, c.Local().Size)
	}
	return placeAmong(c, nodes), nil
}

func graphCreate(c *comm, nodes int, ends, edges array) (abi.Handle, error) {
	_, err := graphMap(c, nodes)
	t := new(processTopology)
	if err == nil {
		t.ends, err = ends.read(nodes)
	}
	if err == nil && nodes > 0 {
		t.edges, err = edges.read(t.ends[nodes-1])
	}
	if err == nil && nodes > 0 && (t.ends[0] < 0 || !slices.IsSorted(t.ends)) {
		err = abi.ErrArg.Errorf("the graph's index decreases")
	}
	if err != nil {
		return 0, err
	}
	dests := make([][]int, nodes)
	for rank := range dests {
		dests[rank], _ = t.edgesOf(rank) // which is a node
	}
	described, err := topo.NewGraph(c.Comm.Comm, dests)
	return t.create(c, described, err)
}

func (t *processTopology) edgesOf(rank int) ([]int, error) {
	if err := topo.CheckRanks(len(t.ends), rank); err != nil {
		return nil, err
	}
	if rank == 0 {
		return t.edges[:t.ends[0]], nil
	}
	return t.edges[t.ends[rank-1]:t.ends[rank]], nil
}

func graphNeighborsCount(c *comm, rank int) (int, error) {
	edges, err := c.topology.edgesOf(rank)
	return len(edges), err
}

// readWeights returns those of n edges, which are 0 in an unweighted graph.
func readWeights(weights array, n int) ([]int, error) {
	if weights.at == abi.Unweighted {
		return make([]int, n), nil
	}
	return weights.read(n)
}

func distGraphCreateAdjacent(
	c *comm, from []int, inWeights array, to []int, outWeights array,
) (abi.Handle, error) {
	inCosts, inErr := readWeights(inWeights, len(from))
	outCosts, outErr := readWeights(outWeights, len(to))
	if err := cmp.Or(inErr, outErr); err != nil {
		return 0, err
	}
	t := &processTopology{weighted: inWeights.at != abi.Unweighted && outWeights.at != abi.Unweighted}
	described, err := topo.NewAdjacent(c.Comm.Comm, from, to, inCosts, outCosts, false)
	return t.create(c, described, err)
}

func distGraphCreate(c *comm, sources, degrees []int, dests, weights array) (abi.Handle, error) {
	total := 0
	for i, source := range sources {
		if degrees[i] < 0 || !c.Local().Has(source) {
			return 0, abi.ErrArg.Errorf("source %d is rank %d, with %d edges", i, source, degrees[i])
		}
		total += degrees[i]
	}
	ends, badEnds := dests.read(total)
	costs, badCosts := readWeights(weights, len(ends))
	if err := cmp.Or(badEnds, badCosts); err != nil {
		return 0, err
	}
	edges := make([]topo.Edge, 0, total)
	for i, source := range sources {
		for range degrees[i] {
			edges = append(edges, topo.Edge{From: source, To: ends[len(edges)], Weight: costs[len(edges)]})
		}
	}
	t := &processTopology{weighted: weights.at != abi.Unweighted}
	described, err := topo.NewDistGraph(c.Comm.Comm, edges)
	return t.create(c, described, err)
}

func distGraphNeighborsCount(c *comm) (in, out int, weighted bool, _ error) {
	t := c.topology
	return len(t.Neighbors.Sources), len(t.Neighbors.Dests), t.weighted, nil
}

func distGraphNeighbors(c *comm, in int, sources, inWeights array, out int, dests, outWeights array) error {
	t := c.topology
	err := cmp.Or(sources.write(in, t.Neighbors.Sources), dests.write(out, t.Neighbors.Dests))
	if t.weighted && !inWeights.at.Special() {
		err = cmp.Or(err, inWeights.write(in, t.InWeights))
	}
	if t.weighted && !outWeights.at.Special() {
		err = cmp.Or(err, outWeights.write(out, t.OutWeights))
	}
	return err
}

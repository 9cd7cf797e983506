package front

import (
	"cmp"
	"slices"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/topo"
	"github.com/methane/methane/internal/fault"
)

// A processTopology is the runtime's, with the arguments that C's queries give back.
type processTopology struct {
	topo.Topology
	ends, edges []int // of MPI_Graph_create
	weighted    bool  // of a distributed graph
}

var errNoTopology = abi.ErrTopology.Errorf("the communicator has none of that kind")

// commWith returns a communicator that must have a kind of topology.
func (c *call) commWith(kind topo.Kind, h abi.Handle) *comm {
	found := c.comm(h)
	if found != nil && (found.topology == nil || found.topology.Kind != kind) {
		c.fail(errNoTopology)
	}
	return found
}

func (c *call) cart(h abi.Handle) *comm      { return c.commWith(topo.Cartesian, h) }
func (c *call) graph(h abi.Handle) *comm     { return c.commWith(topo.Graph, h) }
func (c *call) distGraph(h abi.Handle) *comm { return c.commWith(topo.DistGraph, h) }

func topoTest(c *comm) (int, error) {
	if c.topology == nil {
		return abi.Undefined, nil
	}
	kinds := [...]int{topo.Cartesian: abi.Cart, topo.Graph: abi.Graph, topo.DistGraph: abi.DistGraph}
	return kinds[c.topology.Kind], nil
}

// create makes the communicator of a topology from c, unless its description has failed.
func (t *processTopology) create(c *comm, described *topo.Topology, err error) (abi.Handle, error) {
	if err := cmp.Or(err, c.needIntra()); err != nil {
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

func (c *comm) describeCart(n int, dims, periods array) (*topo.Topology, error) {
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
	t, err := topo.NewCart(c.Comm.Comm, shape)
	return t, recast(err, fault.Arg, abi.ErrDims)
}

func cartCreate(c *comm, n int, dims, periods array) (abi.Handle, error) {
	described, err := c.describeCart(n, dims, periods)
	return new(processTopology).create(c, described, err)
}

func cartMap(c *comm, n int, dims, periods array) (int, error) {
	t, err := c.describeCart(n, dims, periods)
	if err != nil {
		return 0, err
	}
	return c.placeAmong(t.Grid.Size()), nil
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

func cartdimGet(c *comm) (int, error) { return len(c.topology.Grid), nil }

func cartGet(c *comm, room int, dims, periods, coords array) error {
	t := c.topology
	wraps := make([]int, len(t.Grid))
	for i, dim := range t.Grid {
		wraps[i] = number(dim.Periodic)
	}
	return cmp.Or(dims.write(room, t.Grid.Sizes()), periods.write(room, wraps), cartCoords(c, c.Rank(), room, coords))
}

func cartRank(c *comm, coords array) (int, error) {
	t := c.topology
	at, err := coords.read(len(t.Grid))
	if err != nil {
		return 0, err
	}
	return t.Grid.Rank(at)
}

func cartCoords(c *comm, rank, room int, coords array) error {
	at, err := c.topology.Grid.Coords(rank)
	return cmp.Or(err, coords.write(room, at))
}

func cartShift(c *comm, direction, by int) (source, dest int, err error) {
	source, dest, err = c.topology.Grid.Shift(c.Rank(), direction, by)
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
		dests[rank] = t.edgesOf(rank)
	}
	described, err := topo.NewGraph(c.Comm.Comm, dests)
	return t.create(c, described, err)
}

func (t *processTopology) edgesOf(rank int) []int {
	if rank == 0 {
		return t.edges[:t.ends[0]]
	}
	return t.edges[t.ends[rank-1]:t.ends[rank]]
}

func graphdimsGet(c *comm) (nodes, edges int, _ error) {
	return len(c.topology.ends), len(c.topology.edges), nil
}

func graphGet(c *comm, endsRoom, edgesRoom int, ends, edges array) error {
	t := c.topology
	return cmp.Or(ends.write(endsRoom, t.ends), edges.write(edgesRoom, t.edges))
}

func (c *comm) graphEdges(rank int) ([]int, error) {
	t := c.topology
	if err := topo.CheckRanks(len(t.ends), rank); err != nil {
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

// readEdges returns n ranks and their weights, which are 0 in an unweighted graph.
func readEdges(n int, ranks, weights array) (ends, costs []int, err error) {
	ends, err = ranks.read(n)
	if err != nil || weights.at == abi.Unweighted {
		return ends, make([]int, len(ends)), err
	}
	costs, err = weights.read(n)
	return ends, costs, err
}

func distGraphCreateAdjacent(c *comm, in int, sources, inWeights array, out int, dests, outWeights array) (abi.Handle, error) {
	from, inCosts, inErr := readEdges(in, sources, inWeights)
	to, outCosts, outErr := readEdges(out, dests, outWeights)
	if err := cmp.Or(inErr, outErr); err != nil {
		return 0, err
	}
	t := &processTopology{weighted: inWeights.at != abi.Unweighted && outWeights.at != abi.Unweighted}
	described, err := topo.NewAdjacent(c.Comm.Comm, from, to, inCosts, outCosts, false)
	return t.create(c, described, err)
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
	ends, costs, err := readEdges(total, dests, weights)
	if err != nil {
		return 0, err
	}
	edges := make([]topo.Edge, 0, total)
	for i := range n {
		for range degrees.get(i) {
			edges = append(edges, topo.Edge{From: sources.get(i), To: ends[len(edges)], Weight: costs[len(edges)]})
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

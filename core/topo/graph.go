package topo

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// An Edge leads from one rank to another, or to itself. There may be several between two ranks.
type Edge struct{ From, To, Weight int }

// CheckRanks returns an error if any of the ranks is outside a graph of the given size.
func CheckRanks(size int, ranks ...int) error {
	for _, rank := range ranks {
		if rank < 0 || rank >= size {
			return fault.Rank.Errorf("the neighbour %d is not between 0 and %d", rank, size-1)
		}
	}
	return nil
}

func checkEdges(c *ch4.Comm, edges []Edge) error {
	for _, e := range edges {
		if err := CheckRanks(c.Local().Size, e.From, e.To); err != nil {
			return err
		}
		if e.Weight < 0 {
			return fault.Arg.Errorf("the edge from %d to %d has the negative weight %d",
				e.From, e.To, e.Weight)
		}
	}
	return nil
}

// NewGraph describes the graph in which rank i has edges to dests[i] (MPI_Graph_create). If a
// rank's sources are the same as its destinations, they are in that order too. Otherwise they
// are in rank order.
func NewGraph(c *ch4.Comm, dests [][]int) (*Topology, error) {
	if len(dests) > c.Local().Size {
		return nil, fault.Arg.Errorf("the graph has %d ranks, and the communicator %d",
			len(dests), c.Local().Size)
	}
	t := &Topology{Kind: Graph, color: colorAmong(c, len(dests))}
	var sources, flat []int
	for from, list := range dests {
		if err := CheckRanks(len(dests), list...); err != nil {
			return nil, err
		}
		flat = append(append(flat, len(list)), list...)
		for _, to := range list {
			if to == c.Rank() {
				sources = append(sources, from)
			}
		}
	}
	t.digest = construct.Digest(flat)
	if c.Rank() < len(dests) {
		mine := slices.Clone(dests[c.Rank()])
		if slices.Equal(sources, slices.Sorted(slices.Values(mine))) {
			sources = mine
		}
		t.Neighbors = coll.Neighbors{Sources: sources, Dests: mine}
	}
	return t, nil
}

// NewAdjacent describes the graph in which this rank has the given neighbours, and keeps the
// lists (MPI_Dist_graph_create_adjacent). The weights may be nil. If any rank is strict, every edge
// must be listed at both its ends. C programs that use no neighbourhood collective often list less.
func NewAdjacent(c *ch4.Comm, sources, dests, inWeights, outWeights []int, strict bool) (*Topology, error) {
	t := &Topology{Kind: DistGraph, InWeights: inWeights, OutWeights: outWeights}
	t.Neighbors = coll.Neighbors{Sources: sources, Dests: dests}
	in, out := t.Edges(c.Rank())
	t.digest = sumEdges(in) - sumEdges(out)
	if strict {
		t.digest |= strictBit
	}
	return t, cmp.Or(checkEdges(c, in), checkEdges(c, out))
}

// Edges returns those of a graph that end at this rank and those that start there.
func (t *Topology) Edges(rank int) (in, out []Edge) {
	for _, source := range t.Neighbors.Sources {
		in = append(in, Edge{From: source, To: rank})
	}
	for _, dest := range t.Neighbors.Dests {
		out = append(out, Edge{From: rank, To: dest})
	}
	for i, weight := range t.InWeights {
		in[i].Weight = weight
	}
	for i, weight := range t.OutWeights {
		out[i].Weight = weight
	}
	return in, out
}

// The digest of a distributed graph is the hash of a rank's incoming edges less that of its
// outgoing ones, and the digests add up to 0. This bit asks for that to be checked.
const strictBit = 1

// sumEdges returns a hash that does not depend on the order or on who lists which edge.
func sumEdges(edges []Edge) (sum uint32) {
	var random rand.PCG
	for _, e := range edges {
		random.Seed(uint64(e.From), uint64(e.To))
		sum += uint32(random.Uint64()) &^ strictBit
	}
	return sum
}

func checkBalance(digests []uint32) error {
	var sum, strict uint32
	for _, digest := range digests {
		sum += digest &^ strictBit
		strict |= digest & strictBit
	}
	if strict != 0 && sum != 0 {
		return fault.Mismatch.Errorf("an edge is listed at only one of its ends")
	}
	return nil
}

// NewDistGraph describes the graph of all the edges that any rank passes (MPI_Dist_graph_create).
// A rank's neighbours are in the order of the ranks that passed them, and then in the order
// passed, so that both ends of parallel edges agree on it.
func NewDistGraph(c *ch4.Comm, edges []Edge) (*Topology, error) {
	if err := checkEdges(c, edges); err != nil {
		return nil, err
	}
	t := &Topology{Kind: DistGraph, unsent: make([][]Edge, c.Local().Size)}
	for _, e := range edges {
		t.unsent[e.From] = append(t.unsent[e.From], e)
		if e.To != e.From {
			t.unsent[e.To] = append(t.unsent[e.To], e)
		}
	}
	return t, nil
}

// An edgeList receives the edges that other ranks send to this one.
type edgeList []Edge

// maxDegree bounds the edges at one rank, whose number other ranks decide.
const maxDegree = 1 << 26

func (l *edgeList) Make(offsets []int) ([]byte, error) {
	n := offsets[len(offsets)-1] / mem.SizeOf[Edge]()
	if n > maxDegree {
		return nil, fault.Count.Errorf("a rank may have at most %d edges", maxDegree)
	}
	*l = make(edgeList, n)
	return mem.Cast[byte](*l), nil
}

// exchangeEdges sends each edge to its two ends, and adds those that arrive. It is collective.
func (t *Topology) exchangeEdges(ctx context.Context, c *coll.Comm) error {
	var mine edgeList
	args := coll.Args{Kind: coll.Alltoallv, Room: &mine}
	for _, edges := range t.unsent {
		args.Srcs = append(args.Srcs, datatype.Bytes(mem.Cast[byte](edges)))
	}
	t.unsent = nil
	err := c.Do(ctx, &args)
	for _, e := range mine {
		if e.To == c.Rank() {
			t.Neighbors.Sources = append(t.Neighbors.Sources, e.From)
			t.InWeights = append(t.InWeights, e.Weight)
		}
		if e.From == c.Rank() {
			t.Neighbors.Dests = append(t.Neighbors.Dests, e.To)
			t.OutWeights = append(t.OutWeights, e.Weight)
		}
	}
	return err
}

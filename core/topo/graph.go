package topo

import (
	"context"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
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

// Assemble takes any of a graph's edges from each rank of an intracommunicator, and
// returns those that end and those that start at this one (MPI_Dist_graph_create). They
// are in the order of the ranks that gave them, and then in the order given, so both ends
// of parallel edges agree on it. It is collective.
func Assemble(ctx context.Context, c *coll.Comm, edges []Edge) (in, out []Edge, err error) {
	size, me := c.Local().Size, c.Rank()
	given, counts := make([][]Edge, size), make([]int, size)
	var bad error
	for _, e := range edges {
		if bad = CheckRanks(size, e.From, e.To); bad != nil {
			break
		}
		if e.Weight < 0 {
			bad = fault.Arg.Errorf("the edge from %d to %d has the negative weight %d", e.From, e.To, e.Weight)
			break
		}
		if given[e.From] = append(given[e.From], e); e.To != e.From {
			given[e.To] = append(given[e.To], e)
		}
	}
	for rank := range given {
		counts[rank] = len(given[rank])
	}
	if err := c.Do(ctx, &coll.Args{Kind: coll.Alltoall, Dst: buffer(counts), Src: buffer(counts), Err: bad}); err != nil {
		return nil, nil, err
	}
	var mine []Edge
	err = c.Run(ctx, "graph", func(k *coll.Call) (err error) {
		mine, err = deliver(ctx, c, k, given, counts)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	for _, e := range mine {
		if e.To == me {
			in = append(in, e)
		}
		if e.From == me {
			out = append(out, e)
		}
	}
	return in, out, nil
}

// maxDegree bounds the edges at one rank, whose number other ranks decide.
const maxDegree = 1 << 26

func deliver(ctx context.Context, c *coll.Comm, k *coll.Call, given [][]Edge, counts []int) ([]Edge, error) {
	total := 0
	for _, n := range counts {
		if total += n; n < 0 || n > maxDegree || total > maxDegree {
			return nil, fault.Count.Errorf("a rank may have at most %d edges", maxDegree)
		}
	}
	mine, tag, batch := make([]Edge, total), k.Tag(), c.NewBatch()
	at := 0
	for rank, n := range counts {
		if n > 0 {
			batch.Recv(buffer(mine[at:at+n]), rank, tag)
			at += n
		}
		if len(given[rank]) > 0 {
			batch.Send(buffer(given[rank]), rank, tag)
		}
	}
	request := batch.Start()
	_, err := request.Finish(ctx)
	return mine, err
}

func buffer[T int | Edge](s []T) datatype.Buffer {
	b, _ := datatype.Slice(s) // these types hold no pointers
	return b
}

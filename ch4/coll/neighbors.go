package coll

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/internal/fault"
)

// Neighbors is one rank's part of a topology. A rank may be listed more than once, and
// then its blocks pair up in order. The block for a ProcNull is left alone.
type Neighbors struct {
	Sources, Dests []int
	// Cartesian says that both lists hold the lower and then the upper neighbour in each
	// dimension. What goes up then arrives from below, even if both are the same rank.
	Cartesian bool
}

func (n *Neighbors) validate(c *Comm) error {
	if n == nil || c.IsInter() || n.Cartesian && len(n.Sources)%2 != 0 {
		return fault.Arg.Errorf("the communicator has no topology")
	}
	for _, list := range [...][]int{n.Sources, n.Dests} {
		for _, rank := range list {
			if !c.Local().Has(rank) && rank != ch4.ProcNull {
				return fault.Rank.Errorf("neighbour %d is not between 0 and %d", rank, c.Local().Size-1)
			}
		}
	}
	return nil
}

// neighborExchange sends each destination its block of src, or common if src is nil.
func (k *Call) neighborExchange(n *Neighbors, dst, src *blocks, common datatype.Buffer) {
	for i, dest := range n.Dests { // first, as nothing is received before the wait
		if src != nil {
			common = src.buffer(i)
		}
		k.isend(common, dest)
	}
	for i := range n.Sources {
		if n.Cartesian {
			i ^= 1
		}
		k.irecv(dst.buffer(i), n.Sources[i])
	}
	k.finish()
}

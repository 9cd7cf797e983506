package p2p

import "github.com/methane/methane/core/coll/algo"

// A scan combines in dst the src of the ranks up to this one, or below it if exclusive. dst may
// be src. Unlike the reductions, the two algorithms combine in different orders.

// ScanChain pipelines parts of about the given size from each rank to the next.
func (g *Group) ScanChain(dst, src []byte, exclusive bool, partSize int) {
	for at, step := 0, g.Whole(partSize); g.More(at, len(src)); at += step {
		g.scanPart(algo.Cut(dst, at, step), algo.Cut(src, at, step), exclusive)
	}
}

func (g *Group) scanPart(dst, src []byte, exclusive bool) {
	switch {
	case g.Me == 0:
		g.Send(src, g.OnChain(1))
		if !exclusive {
			copy(dst, src)
		}
	case g.Me == g.Size-1 && exclusive:
		g.Recv(dst, g.OnChain(-1))
	default:
		defer g.Release(g.Mark())
		below := g.Temp(len(src))
		g.Recv(below, g.OnChain(-1))
		g.Combine(dst, below, src)
		g.Send(dst, g.OnChain(1))
		if exclusive {
			copy(dst, below)
		}
	}
}

// ScanDoubling doubles, at each step, the run of ranks that a partial result covers.
func (g *Group) ScanDoubling(dst, src []byte, exclusive bool) {
	partial, below := dst, g.Temp(len(src))
	if exclusive {
		partial = g.Temp(len(src))
	}
	copy(partial, src)
	for distance := 1; distance < g.Size; distance *= 2 {
		if g.Me < distance {
			g.Send(partial, g.OnChain(distance))
			continue
		}
		g.Exchange(partial, g.OnChain(distance), below, g.OnChain(-distance))
		g.Combine(partial, below, partial)
		if exclusive && distance == 1 {
			copy(dst, below)
		} else if exclusive {
			g.Combine(dst, below, dst)
		}
	}
}

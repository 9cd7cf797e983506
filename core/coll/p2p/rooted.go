package p2p

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// Broadcast, gather and scatter. The root's own block is left out of the binomial forms of the last
// two, and the linear ones copy it while the others are on their way.

// BcastBinomial passes data down a binomial tree.
func (g *Group) BcastBinomial(data []byte, root int) {
	position, reach := g.Binomial(root)
	if position != 0 {
		g.Recv(data, g.OnRing(-reach))
	}
	g.SendToChildren(data, position, reach)
}

// SendToChildren is the second half of BcastBinomial.
func (g *Group) SendToChildren(data []byte, position, reach int) {
	for step := reach / 2; step > 0; step /= 2 {
		if position+step < g.Size {
			g.Send(data, g.OnRing(step))
		}
	}
}

// BcastScatterRing sends each byte twice from any one rank, rather than log(ranks) times.
func (g *Group) BcastScatterRing(data []byte, root int) {
	all := algo.Slices(data, g.Size, mem.CacheLine)
	position, reach := g.Binomial(root)
	g.scatterDown(&all, position, position, reach)
	to, from := g.OnRing(1), g.OnRing(-1)
	switch position {
	case 0: // the root has everything, and its memory may be read-only
		from = ch4.ProcNull
	case g.Size - 1:
		to = ch4.ProcNull
	}
	for step := range g.Size - 1 {
		out := all.At(g.Wrap(position - step))
		in := all.At(g.Wrap(position - step - 1))
		g.Exchange(out, to, in, from)
	}
}

// scatterDown passes blocks down a binomial tree. This rank's own is the one at index own in held.
func (g *Group) scatterDown(held *algo.Blocks, own, position, reach int) {
	if position != 0 {
		g.Recv(held.Run(own, own+reach), g.OnRing(-reach))
	}
	for step := reach / 2; step > 0; step /= 2 {
		if position+step < g.Size {
			g.Send(held.Run(own+step, own+2*step), g.OnRing(step))
		}
	}
}

// GatherBinomial passes blocks up a binomial tree. Every rank knows the size of each.
func (g *Group) GatherBinomial(dst, mine []byte, size func(rank int) int, root int) {
	position, reach := g.Binomial(root)
	held := g.subtree(position, reach, size)
	copy(held.Data, mine)
	for step := 1; step < reach && position+step < g.Size; step *= 2 {
		g.Recv(held.Run(step, 2*step), g.OnRing(step))
	}
	if position != 0 {
		g.Send(held.Data, g.OnRing(-reach))
	} else if g.Err == nil {
		rotate(dst, held.Data, held.Offset(g.Size-root))
	}
}

// ScatterBinomial is the reverse of GatherBinomial.
func (g *Group) ScatterBinomial(mine, src []byte, size func(rank int) int, root int) {
	position, reach := g.Binomial(root)
	held := g.subtree(position, reach, size)
	if position == 0 {
		rotate(held.Data, src, len(src)-held.Offset(g.Size-root))
	}
	g.scatterDown(&held, 0, position, reach)
	if position != 0 && g.Err == nil {
		copy(mine, held.Data)
	}
}

// subtree returns room for the blocks of the ranks from this one down in a binomial tree.
func (g *Group) subtree(position, reach int, size func(rank int) int) algo.Blocks {
	n := min(reach, g.Size-position)
	offsets := g.Offsets(n, func(i int) int { return size(g.Wrap(g.Me + i)) })
	return algo.Blocks{Data: g.Temp(offsets[n]), Offsets: offsets}
}

// GatherLinear has each rank send its block straight to the root.
func (g *Group) GatherLinear(dst *algo.Blocks, mine []byte, root int) {
	if g.Me != root {
		g.Send(mine, g.Member(root))
		return
	}
	for rank := range g.Size {
		if rank != root {
			g.IrecvBlock(dst, rank, g.Member(rank))
		}
	}
	algo.Copy(dst.Buffer(root), datatype.Bytes(mine))
	g.Wait()
}

// ScatterLinear is the reverse of GatherLinear.
func (g *Group) ScatterLinear(mine []byte, src *algo.Blocks, root int) {
	if g.Me != root {
		g.Recv(mine, g.Member(root))
		return
	}
	g.IsendEach(&g.Ranks, src)
	algo.Copy(datatype.Bytes(mine), src.Buffer(root))
	g.Wait()
}

// IsendEach starts to send a block to each of dests, other than dests.Me.
func (g *Group) IsendEach(dests *algo.Ranks, src *algo.Blocks) {
	for i := range dests.Size {
		if i != dests.Me {
			g.IsendBlock(src, i, dests.Member(i))
		}
	}
}

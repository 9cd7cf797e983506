// Package p2p holds the collective algorithms on point-to-point messages, for the ranks of one
// level. It chooses none of them: that is the job of package coll.
package p2p

import (
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// A Transport carries the messages of one collective, in order between each pair of members.
// It compares their fingerprints and sizes, and records a failure in the [algo.State].
// A message to or from ProcNull is left out.
type Transport interface {
	Send(data []byte, to int)
	Recv(data []byte, from int)
	Sendrecv(out datatype.Buffer, to int, in datatype.Buffer, from int)
	// Isend and Irecv start transfers, and Wait waits for all of them.
	Isend(b datatype.Buffer, to int)
	Irecv(b datatype.Buffer, from int)
	Wait()
}

// A Group is one rank's view of a level. All its ranks call the same algorithm.
type Group struct {
	*algo.State
	Transport
	algo.Ranks
	operands [][]byte // kept between calls of ReduceScatterPairwise
}

// Exchange is Sendrecv for contiguous data.
func (g *Group) Exchange(out []byte, to int, in []byte, from int) {
	g.Sendrecv(datatype.Bytes(out), to, datatype.Bytes(in), from)
}

// IrecvBlock starts to receive one of the blocks, unless it has been delivered.
func (g *Group) IrecvBlock(b *algo.Blocks, i, from int) {
	if block := b.Buffer(i); block.Size >= b.Delivered {
		g.Irecv(block, from)
	}
}

// IsendBlock starts to send one of the blocks, unless it has been delivered.
func (g *Group) IsendBlock(b *algo.Blocks, i, to int) {
	if block := b.Buffer(i); block.Size >= b.Delivered {
		g.Isend(block, to)
	}
}

// Dissemination is a barrier.
func (g *Group) Dissemination() {
	for distance := 1; distance < g.Size; distance *= 2 {
		g.Exchange(nil, g.OnRing(distance), nil, g.OnRing(-distance))
	}
}

// AllgatherWords returns a word from each rank, in temporary memory.
func (g *Group) AllgatherWords(mine uint64) []uint64 {
	all := algo.Blocks{Data: g.Temp(8 * g.Size), Each: 8}
	words := mem.Cast[uint64](all.Data)
	words[g.Me] = mine
	g.AllgatherBruck(&all)
	return words
}

// AllgatherRing leaves out the rank's own block. It starts as AllgatherBruck does, so ranks
// that disagree on the length find out.
func (g *Group) AllgatherRing(all *algo.Blocks, mine []byte) {
	out := datatype.Bytes(mine)
	for step := 1; step < g.Size; step++ {
		in := all.Buffer(g.Wrap(g.Me + step))
		g.Sendrecv(out, g.OnRing(-1), in, g.OnRing(1))
		out = in
	}
}

// AllgatherBruck is in place, and doubles the run of blocks that a rank has at each step.
// The blocks are never rotated, so a run that wraps round the end goes as two messages.
func (g *Group) AllgatherBruck(all *algo.Blocks) {
	for have := 1; have < g.Size; have *= 2 {
		n := min(have, g.Size-have)
		next := g.Wrap(g.Me + have)
		to, from := g.OnRing(-have), g.OnRing(have)
		outWraps, inWraps := g.Me+n-g.Size, next+n-g.Size
		out, in := all.Run(g.Me, g.Me+n), all.Run(next, next+n)
		if outWraps <= 0 && inWraps <= 0 {
			g.Exchange(out, to, in, from)
			continue
		}
		g.Irecv(datatype.Bytes(in), from)
		if inWraps > 0 {
			g.Irecv(datatype.Bytes(all.Run(0, inWraps)), from)
		}
		g.Isend(datatype.Bytes(out), to)
		if outWraps > 0 {
			g.Isend(datatype.Bytes(all.Run(0, outWraps)), to)
		}
		g.Wait()
	}
}

// AlltoallPairwise sends each block straight to its peer, and leaves out the rank's own. The
// caller is one of the local ranks, which are those of g unless that is the remote group of an
// intercommunicator. In each round the ranks pair off, so those that work in place, and must
// finish a round before the next, fit in with the rest.
func (g *Group) AlltoallPairwise(dst, src *algo.Blocks, local *algo.Ranks) {
	rounds := max(local.Size, g.Size)
	for round := range rounds {
		if round%tune.CollWindow == 0 {
			g.Wait()
		}
		peer := (round + rounds - local.Me) % rounds
		if peer >= g.Size || peer == g.Me {
			continue
		}
		out, in := src.Buffer(peer), dst.Buffer(peer)
		if out.Size >= max(src.Delivered, 1) && out.Base == in.Base {
			g.swap(out, in, g.Member(peer))
		} else {
			g.IrecvBlock(dst, peer, g.Member(peer))
			g.IsendBlock(src, peer, g.Member(peer))
		}
	}
	g.Wait()
}

// swap exchanges a block in place.
func (g *Group) swap(out, in datatype.Buffer, member int) {
	defer g.Release(g.Mark())
	saved := datatype.Bytes(g.Temp(out.Size))
	saved.Signature = out.Signature
	out.Pack(saved.Bytes(), 0)
	g.Irecv(in, member)
	g.Isend(saved, member)
	g.Wait()
}

// AlltoallBruck moves each block by the powers of two that add up to its distance.
func (g *Group) AlltoallBruck(dst, src *algo.Blocks) {
	held := algo.Equal(g.Temp(len(src.Data)), g.Size) // by the distance that each has to go
	rotate(held.Data, src.Data, src.Offset(g.Me))
	out, in := g.Temp(g.Size/2*src.Each), g.Temp(g.Size/2*src.Each)
	for step := 1; step < g.Size; step *= 2 {
		size := 0
		for first := step; first < g.Size; first += 2 * step {
			size += copy(out[size:], held.Run(first, first+step))
		}
		g.Exchange(out[:size], g.OnRing(step), in[:size], g.OnRing(-step))
		size = 0
		for first := step; first < g.Size; first += 2 * step {
			size += copy(held.Run(first, first+step), in[size:])
		}
	}
	for distance := range g.Size {
		copy(dst.At(g.Wrap(g.Me-distance)), held.At(distance))
	}
}

// rotate copies src to dst, starting at the given offset and wrapping round.
func rotate(dst, src []byte, offset int) {
	n := copy(dst, src[offset:])
	copy(dst[n:], src[:offset])
}

package coll

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/core/coll/p2p"
	"github.com/methane/methane/core/coll/shm"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// Each method of a level is one collective: it asks choose for the algorithm, and calls that.
//
// Ranks that disagree on a length may choose different algorithms, and would wait for each other
// in vain. So they first compare fingerprints, in the shared collective buffer if there is one (see
// beforeMessages). Without one, if the two algorithms would not meet, a rank with long data first
// makes an empty run: it runs the algorithm for short data with no data, and so meets any rank that
// has chosen that one.

// A level is the ranks among which one algorithm runs: a communicator's group, its ranks on this
// host, or the hosts' leaders.
type level struct {
	p2p.Group
	layout
	hosts  *hierarchy  // if the layout has hosts
	buffer *shm.Buffer // on one host, once the level has proved busy; see share.go

	oneHost            bool
	forBuffer, forData retry
}

// among returns a new level of the same collective.
func (l *level) among(ranks algo.Ranks) level {
	group := p2p.Group{State: l.State, Transport: l.Transport, Ranks: ranks}
	return level{Group: group, layout: layout{ranks: ranks.Size}}
}

// plan chooses an algorithm, and gets the level ready for it.
func (l *level) plan(kind Kind, size, total int) algorithm {
	chosen := choose(kind, size, total, l.Op, &l.layout)
	if chosen.onShm() {
		return chosen
	}
	return l.beforeMessages(kind, size, total, chosen)
}

// beforeMessages compares fingerprints in the shared collective buffer, if there is one. It may
// also get data buffers, and then returns an algorithm on shared memory after all.
func (l *level) beforeMessages(kind Kind, size, total int, chosen algorithm) algorithm {
	if l.buffer == nil {
		if l.hosts != nil && l.hosts.local.buffer != nil {
			l.hosts.local.buffer.PostFingerprint(false)
		}
		return chosen
	}
	roomy := l.layout
	roomy.room = tune.CollDataBuffer
	better := choose(kind, size, total, l.Op, &roomy)
	if kind == Scan && !better.onShm() { // comparing with the rank before is enough, and lets scans overlap
		l.buffer.PostFingerprint(true)
		return chosen
	}
	l.buffer.Barrier()
	if better.onShm() && l.addDataBuffers() {
		return better
	}
	return chosen
}

// emptyRun returns the algorithm for no data, or linear if the ranks have met in shared memory.
func (l *level) emptyRun(kind Kind) algorithm {
	if l.buffer != nil {
		return linear
	}
	return choose(kind, 0, 0, nil, &l.layout)
}

func (l *level) barrier() {
	switch l.plan(Barrier, 0, 0) {
	case shmFlat:
		l.buffer.Barrier()
	case hierarchical:
		l.hosts.barrier()
	default:
		l.Dissemination()
	}
}

func (l *level) bcast(data []byte, root int) {
	switch l.plan(Bcast, len(data), 0) {
	case shmFlat:
		l.buffer.Bcast(data, root)
	case hierarchical:
		l.hosts.bcast(data, root)
	case scatterRing:
		l.BcastScatterRing(data, root)
	default:
		l.BcastBinomial(data, root)
	}
}

// reduce combines all ranks' src in dst, which counts only at the root and may be src.
// It is an allreduce if the root is algo.All.
func (l *level) reduce(dst, src []byte, root int) {
	kind := Reduce
	if root == algo.All {
		kind = Allreduce
	}
	switch chosen := l.plan(kind, len(src), l.Size*len(src)); chosen {
	case shmFlat:
		l.buffer.ReduceFlat(dst, src, root)
	case shmSliced:
		l.buffer.ReduceSliced(dst, src, root)
	case shmPair:
		l.buffer.AllreducePair(dst, src)
	default:
		l.reduceSegments(chosen, dst, src, root)
	}
}

// reduceSegments bounds the temporary memory of a reduction on messages.
func (l *level) reduceSegments(chosen algorithm, dst, src []byte, root int) {
	mark := l.Mark()
	step := l.Whole(max(tune.CollSegment, l.Size*l.Op.Size))
	for at := 0; l.More(at, len(src)); at += step {
		dst, src := algo.Cut(dst, at, step), algo.Cut(src, at, step)
		if chosen == hierarchical {
			l.hosts.reduce(dst, src, root)
		} else {
			l.Reduce(dst, src, root, chosen == rabenseifner)
		}
		l.Release(mark)
	}
}

// reduceScatter combines all ranks' blocks for this one in dst, which may be that block or
// the start of src.
func (l *level) reduceScatter(dst []byte, src *algo.Blocks) {
	longest, total := src.Measure(l.Size)
	result := dst
	if mem.Base(dst) == mem.Base(src.Data) && src.Offset(l.Me) > 0 {
		result = l.Temp(len(dst)) // it would overwrite what others have yet to get
	}
	switch l.plan(ReduceScatter, longest, total) {
	case shmFlat:
		l.buffer.ReduceScatter(result, src, longest)
	case viaAllreduce:
		all := l.Temp(total)
		l.reduce(all, src.Data, algo.All)
		result = all[src.Offset(l.Me):]
	default:
		if l.buffer == nil && l.Size > 2 { // the empty run
			l.reduce(nil, nil, algo.All)
		}
		l.ReduceScatterPairwise(result, src, longest)
	}
	if l.Err == nil {
		copy(dst, result)
	}
}

// scan combines in dst the src of the ranks up to this one, or below it if exclusive. dst may be src.
func (l *level) scan(dst, src []byte, exclusive bool) {
	switch l.plan(Scan, len(src), l.Size*len(src)) {
	case shmFlat:
		l.buffer.Scan(dst, src, exclusive)
	case hierarchical:
		l.hosts.scan(dst, src, exclusive)
	case recursiveDoubling:
		l.ScanDoubling(dst, src, exclusive)
	default:
		if l.consecutive { // the empty run
			l.hosts.scan(nil, nil, exclusive)
		}
		part := 64 * tune.CollChain
		if !l.oversubscribed { // or each part would cost a turn on the core
			part = min(max(len(src)/max(l.Size-1, 1), 4*tune.CollChain), part)
		}
		l.ScanChain(dst, src, exclusive, part)
	}
}

// gather puts blocks of one size in dst at root.
func (l *level) gather(dst, mine []byte, root int) {
	l.gatherBy(l.plan(Gather, len(mine), l.Size*len(mine)), dst, mine, root)
}

func (l *level) gatherBy(chosen algorithm, dst, mine []byte, root int) {
	all := algo.Blocks{Data: dst, Each: len(mine)}
	switch chosen {
	case shmFlat:
		l.buffer.Gather(&all, mine, all.Each, root)
		return
	case hierarchical:
		l.hosts.gather(dst, mine, root)
	case binomial:
		l.GatherBinomial(dst, mine, func(int) int { return len(mine) }, root)
	default:
		if short := l.emptyRun(Gather); short != linear {
			l.gatherBy(short, nil, nil, root)
		}
		l.GatherLinear(&all, mine, root)
		return
	}
	if l.Me == root {
		algo.Copy(datatype.Bytes(dst[root*len(mine):]), datatype.Bytes(mine))
	}
}

// scatter deals out root's src in blocks of one size.
func (l *level) scatter(mine, src []byte, root int) {
	l.scatterBy(l.plan(Scatter, len(mine), l.Size*len(mine)), mine, src, root)
}

func (l *level) scatterBy(chosen algorithm, mine, src []byte, root int) {
	switch chosen {
	case shmFlat:
		l.buffer.Scatter(mine, src, root)
	case hierarchical:
		l.hosts.scatter(mine, src, root)
	case binomial:
		l.ScatterBinomial(mine, src, func(int) int { return len(mine) }, root)
	default:
		if short := l.emptyRun(Scatter); short != linear {
			l.scatterBy(short, nil, nil, root)
		}
		l.ScatterLinear(mine, &algo.Blocks{Data: src, Each: len(mine)}, root)
		return
	}
	if l.Me == root {
		algo.Copy(datatype.Bytes(mine), datatype.Bytes(src[root*len(mine):][:len(mine)]))
	}
}

// allgather fills all, whose block for this rank is mine or gets a copy of it.
func (l *level) allgather(all *algo.Blocks, mine []byte) {
	longest, total := all.Measure(l.Size)
	switch l.plan(Allgather, longest, total) {
	case shmFlat:
		l.buffer.Gather(all, mine, longest, algo.All)
		return
	case hierarchical:
		l.hosts.allgather(all, mine, total)
	case ring:
		l.AllgatherRing(all, mine)
	default:
		packed := l.Contiguous(all, l.Size)
		copy(packed.At(l.Me), mine)
		l.AllgatherBruck(&packed)
		l.Distribute(all, &packed)
	}
	algo.Copy(all.Buffer(l.Me), datatype.Bytes(mine))
}

// allgatherInPlace takes blocks of one size, among which this rank has filled its own.
func (l *level) allgatherInPlace(data []byte) {
	all := algo.Equal(data, l.Size)
	l.allgather(&all, all.At(l.Me))
}

// alltoall exchanges blocks of one size. dst may be src.
func (l *level) alltoall(dst, src []byte) {
	in, out := algo.Equal(dst, l.Size), algo.Equal(src, l.Size)
	chosen := l.plan(Alltoall, out.Each, len(src))
	if chosen != hierarchical && l.emptyRun(Alltoall) == hierarchical {
		l.hosts.alltoall(nil, nil)
	}
	switch chosen {
	case shmFlat:
		l.buffer.Alltoall(&in, &out)
		return
	case hierarchical:
		l.hosts.alltoall(dst, src)
	case bruck:
		l.AlltoallBruck(&in, &out)
	default:
		if l.buffer == nil && l.relays(0) { // the first step of Bruck's empty run goes all round the ring
			l.Exchange(nil, l.OnRing(1), nil, l.OnRing(-1))
		}
		l.AlltoallPairwise(&in, &out, &l.Ranks)
	}
	algo.Copy(in.Buffer(l.Me), out.Buffer(l.Me))
}

func (l *level) alltoallv(dst, src *algo.Blocks) {
	if l.plan(Alltoallv, 0, 0) == shmFlat {
		l.buffer.Alltoallv(dst, src, l.oversubscribed)
	}
	l.AlltoallPairwise(dst, src, &l.Ranks)
	algo.Copy(dst.Buffer(l.Me), src.Buffer(l.Me))
}

// sparse is a gatherv, a scatterv or a neighbourhood collective. It sends a block to each of
// dests and receives one from each of sources, other than their Me. With swapped, the sources
// are served in pairs, the second first. A root copies its own block while the others are on their way.
func (l *level) sparse(kind Kind, dst, src *algo.Blocks, sources, dests *algo.Ranks, swapped bool) {
	onShm := l.plan(kind, 0, 0) == shmFlat
	messages := !onShm || !l.buffer.PostBlocks(dests, src)
	if messages {
		l.IsendEach(dests, src)
		if l.oversubscribed { // a wait on shared memory then takes many turns before it polls
			l.Comm.Device().Progress()
		}
	}
	if (sources.Me >= 0 || dests.Me >= 0) && l.Err == nil {
		algo.Copy(dst.Buffer(max(sources.Me, 0)), src.Buffer(l.Me))
	}
	for i := range sources.Size {
		if swapped {
			i ^= 1
		}
		source := sources.Member(i)
		if i == sources.Me || source == ch4.ProcNull {
			continue
		}
		if !onShm || !l.buffer.TakeBlock(source, dst.Buffer(i)) {
			l.IrecvBlock(dst, i, source)
			messages = true
		}
	}
	if messages {
		l.Wait()
	}
}

package coll

import (
	"github.com/methane/methane/core/coll/shm"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/op"
)

// An algorithm is a way to run a collective on one level. level.go maps each to its code.
type algorithm uint8

const (
	// On a shared collective buffer; see package shm.
	shmFlat   algorithm = iota // each rank reads what it needs from the ranks that have it
	shmSliced                  // each rank reduces one slice
	shmPair                    // the same, between two ranks

	// On messages; see package p2p.
	dissemination
	binomial
	scatterRing
	tree // recursive doubling, if all ranks want the result
	rabenseifner
	recursiveDoubling
	chain
	bruck
	ring
	linear // every block goes straight to its receiver

	viaAllreduce // of which each rank keeps its block
	hierarchical // within each host, and among the hosts' leaders; see hierarchy.go
)

func (a algorithm) onShm() bool { return a <= shmPair }

// A layout is what all ranks of a level know of where they are.
type layout struct {
	ranks int
	// room is how many bytes a rank can post in one round of shared memory: none, those of a
	// flag slot, or those of a data buffer.
	room           int
	oversubscribed bool // ranks that share memory take turns on the cores

	// The rest is zero unless the ranks are on several hosts, some of which have more than one.
	hostCount, fullest int  // how many there are, and the most ranks on one
	consecutive        bool // so are each host's ranks
}

// choose picks the algorithm of every collective. It is a pure function of what all ranks agree
// on. size is the length of one block, or of the longest, and total that of a block for each rank.
// Only a reduction has an operation. docs/collectives.md has the same choices as a table.
func choose(kind Kind, size, total int, op *op.Op, l *layout) algorithm {
	switch kind {
	case Barrier:
		switch {
		case l.fits(0):
			return shmFlat
		case l.hostCount > 0:
			return hierarchical
		}
		return dissemination

	case Bcast:
		switch {
		case l.fits(size) && (l.ranks > 2 || l.oversubscribed || l.copiesOneWay(size)): // one copy serves all readers
			return shmFlat
		case l.hostCount > 0:
			return hierarchical
		case l.ranks > 2 && size/l.ranks >= tune.CollScatterRing:
			return scatterRing
		}
		return binomial

	case Reduce, Allreduce:
		short := total <= tune.CollFlatReduce
		oneWay := kind == Reduce && l.ranks == 2
		fits := l.hasData() || short && l.fits(size)
		shared := fits && l.holdsElements(op) && (!oneWay || l.copiesOneWay(size/2))
		switch {
		case shared && (short || oneWay || kind == Reduce && size < tune.CollHalving):
			return shmFlat
		case shared && l.ranks == 2: // slices would take half as long again
			return shmPair
		case shared:
			return shmSliced
		case l.hostCount > 0 && (l.consecutive || op.Commutes):
			return hierarchical
		case size < max(tune.CollHalving, l.ranks*op.Size, 1), l.ranks < 4 && size/16 < tune.CollHalving:
			return tree // on so few ranks, halving saves no traffic, only half the arithmetic
		}
		return rabenseifner

	case ReduceScatter:
		switch {
		case l.fits(l.ranks*size) && l.holdsElements(op) && size > 0:
			return shmFlat
		case l.ranks == 1 || total < tune.CollHalving || l.relays(total/l.ranks):
			return viaAllreduce
		}
		return linear

	case Scan:
		little := size < 32*tune.CollChain && total <= 128*tune.CollChain // for one rank to combine
		short := little || size < l.ranks*tune.CollChain
		switch {
		case little && l.fits(size) && size <= l.room && l.copiesOneWay(size):
			return shmFlat
		case short && l.consecutive:
			return hierarchical
		case short && l.ranks > 2:
			return recursiveDoubling
		}
		return chain

	case Gather, Scatter:
		fits := kind == Gather && l.fits(size) || l.fits(total) && l.ranks <= l.room
		switch {
		case fits && l.copiesOneWay(size):
			return shmFlat
		case l.hostCount > 0 && (l.relays(size) || size <= tune.CollLeaderRelay):
			return hierarchical
		case l.relays(size):
			return binomial
		}

	case Allgather:
		switch {
		case l.fits(size) && (l.ranks > 2 || l.copiesTwice(size)):
			return shmFlat
		case l.hostCount > 0:
			return hierarchical
		case l.ranks <= 2 || total/l.ranks >= tune.CollRing:
			return ring
		}
		return bruck

	case Alltoall:
		// What one leader has for another is a square of blocks, as large as the fullest host needs.
		const unevenness = 3
		switch padded := l.hostCount * l.fullest; {
		case l.fits(total) && l.copiesTwice(size) && l.ranks <= tune.CollDataBuffer:
			return shmFlat
		case l.hostCount > 0 && size <= tune.CollLeaderRelay && padded <= unevenness*l.ranks &&
			padded*l.fullest*size <= tune.CollSegment:
			return hierarchical
		case l.relays(size):
			return bruck
		}

	// In the rest, the ranks do not know each other's sizes. Blocks that turn out too long for
	// shared memory follow as messages.
	case Alltoallv:
		if l.hasData() && l.ranks*mem.CacheLine <= l.room {
			return shmFlat
		}
	default: // gatherv, scatterv and the neighbourhood collectives
		if l.fits(0) {
			return shmFlat
		}
	}
	return linear
}

func (l *layout) hasData() bool { return l.room > shm.SlotData }

// fits reports whether shared memory can carry so many bytes from each rank. Data buffers carry
// any number, in several rounds.
func (l *layout) fits(size int) bool { return l.room > 0 && size <= l.room || l.hasData() }

func (l *layout) holdsElements(op *op.Op) bool {
	return l.ranks*op.Size <= tune.CollDataBuffer
}

// copiesTwice reports whether a block is better copied in and out of shared memory than sent.
// Ranks that take turns on the cores lose more by a rendezvous than by a copy.
func (l *layout) copiesTwice(size int) bool {
	return size < tune.CollSingleCopy || l.oversubscribed || l.ranks == 2 && size < tune.CollPairSingleCopy
}

// copiesOneWay reports the same for data that goes in only one direction.
func (l *layout) copiesOneWay(size int) bool {
	return size < tune.CollSingleCopy && (size < tune.CollOneWaySingleCopy || l.ranks > 2)
}

// relays reports whether blocks of this size are worth forwarding through other ranks.
func (l *layout) relays(size int) bool {
	return l.ranks >= tune.CollRelayRanks && size <= tune.CollRelay
}

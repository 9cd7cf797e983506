package coll

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/op"
)

// A Kind says which collective is meant. MPI's w forms are the v forms here.
type Kind uint8

// The kinds. Their values travel between processes. A v form follows its plain form.
const (
	internal Kind = iota
	Barrier
	Bcast
	Reduce
	Allreduce
	ReduceScatter // MPI_Reduce_scatter_block
	ReduceScatterv
	Scan
	Exscan
	Gather
	Gatherv
	Scatter
	Scatterv
	Allgather
	Allgatherv
	Alltoall
	Alltoallv
	NeighborAllgather
	NeighborAllgatherv
	NeighborAlltoall
	NeighborAlltoallv
	kinds
)

type trait uint16

const (
	toRoot   trait = 1 << iota // only the root has a destination
	fromRoot                   // only the root has a source
	dstEach                    // the destination has a block for each peer
	srcEach                    // and the source
	varied                     // the blocks differ in size
	reduces
	prefix
	neighbor

	rooted = toRoot | fromRoot
)

var traits = [kinds]struct {
	name string
	trait
}{
	internal:           {"one of the runtime's own collectives", 0},
	Barrier:            {"barrier", 0},
	Bcast:              {"bcast", fromRoot},
	Reduce:             {"reduce", reduces | toRoot},
	Allreduce:          {"allreduce", reduces},
	ReduceScatter:      {"reduce-scatter", reduces | srcEach},
	ReduceScatterv:     {"reduce-scatterv", reduces | varied},
	Scan:               {"scan", reduces | prefix},
	Exscan:             {"exscan", reduces | prefix},
	Gather:             {"gather", toRoot | dstEach},
	Gatherv:            {"gatherv", toRoot | dstEach | varied},
	Scatter:            {"scatter", fromRoot | srcEach},
	Scatterv:           {"scatterv", fromRoot | srcEach | varied},
	Allgather:          {"allgather", dstEach},
	Allgatherv:         {"allgatherv", dstEach | varied},
	Alltoall:           {"alltoall", dstEach | srcEach},
	Alltoallv:          {"alltoallv", dstEach | srcEach | varied},
	NeighborAllgather:  {"neighbor allgather", neighbor | dstEach},
	NeighborAllgatherv: {"neighbor allgatherv", neighbor | dstEach | varied},
	NeighborAlltoall:   {"neighbor alltoall", neighbor | dstEach | srcEach},
	NeighborAlltoallv:  {"neighbor alltoallv", neighbor | dstEach | srcEach | varied},
}

func (k Kind) String() string   { return traits[k].name }
func (k Kind) has(t trait) bool { return traits[k].trait&t != 0 }

// Root is what the root of a collective on an intercommunicator passes as the root
// (MPI_ROOT). The rest of its group pass ProcNull, and the other group its rank.
const Root = ch4.ProcNull + 1

// Args describes a collective. What means nothing at this rank, such as the destination of
// a gather anywhere but at the root, is ignored.
//
// A collective is in place if the two buffers are the same, or one is this rank's block of
// the other; the result of a reduce-scatter may also go to the start of its source. Other
// overlaps of contiguous buffers are refused.
type Args struct {
	Kind Kind
	Root int
	// Op combines packed elements.
	Op *op.Op
	// Dst and Src hold the blocks for all peers end to end, where there is one for each.
	// A broadcast passes its buffer as both. Their signatures say what the element type
	// is, also for Dsts and Srcs; datatype.Any matches whatever other ranks pass.
	Dst, Src datatype.Buffer
	// Dsts and Srcs replace them in the v forms, where there is a block for each peer.
	Dsts, Srcs []datatype.Buffer
	// Room replaces the destination of a v form, which then learns the sizes from the
	// senders. Either all ranks have one, or none.
	Room Room
	// Sizes may have the bytes of each rank's result in a ReduceScatterv, which must then be
	// the size of that rank's Dst. Once all ranks have passed them, all must or none.
	Sizes     []int
	Neighbors *Neighbors
	// MayOverlap lets the blocks in Dsts overlap. What the common bytes then hold is undefined.
	MayOverlap bool
	// Typed has each block in Dsts and Srcs checked by its own signature. Those of Dst and Src
	// must then be datatype.Any.
	Typed bool
	// Err is a bad argument that the front end has found. It fails the collective.
	Err error
	// KeepUsable has a bad argument fail this collective alone, at this rank and at those that
	// need it. Otherwise it revokes the communicator.
	KeepUsable bool

	loan *loan // holds the lists, if MakeLists or MakeSizes has made them
}

// Neighbors is one rank's part of a topology. A rank may be listed more than once, and
// then its blocks pair up in order. The block for a ProcNull is left alone.
type Neighbors struct {
	Sources, Dests []int // ranks of the communicator, or ProcNull
	// Cartesian says that both lists hold the lower and then the upper neighbour in each
	// dimension. What goes up then arrives from below, even if both are the same rank.
	Cartesian bool
}

// A Room provides the destination of a v form once its sizes are known.
type Room interface {
	// Make returns memory for blocks that start at the given offsets; the last offset is
	// the total. It is called only on ranks that receive, and must not keep the offsets.
	Make(offsets []int) ([]byte, error)
}

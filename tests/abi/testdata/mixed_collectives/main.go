// Every collective, in every form, with ranks in C. mixed_collectives.c makes the same calls.
package main

import (
	"context"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/tests/abi/testdata/check"
)

const (
	blocking = iota
	nonblocking
	persistent
	forms
)

var (
	ctx                 context.Context
	rank, size, form, n int
	src, dst            []int64
)

// run calls a collective in the present form. Element i of rank r's source is 1000*r + i.
func run(do func() error, begin func() mpi.Request, persist func() mpi.Collective) {
	for i := range src {
		src[i], dst[i] = int64(1000*rank+i), -1
	}
	switch form {
	case blocking:
		check.OK(do())
	case nonblocking:
		check.Value(new(begin()).Wait(ctx))
	default:
		p := persist()
		defer p.Close()
		check.Value(new(p.Start()).Wait(ctx))
	}
}

// run2 and run3 are run for the three functions of a collective with so many arguments.
func run2[C, A, B any](do func(context.Context, C, A, B) error, begin func(C, A, B) mpi.Request, persist func(C, A, B) mpi.Collective, c C, a A, b B) {
	run(func() error { return do(ctx, c, a, b) }, func() mpi.Request { return begin(c, a, b) }, func() mpi.Collective { return persist(c, a, b) })
}

func run3[A, B, X any](do func(context.Context, *mpi.Comm, A, B, X) error, begin func(*mpi.Comm, A, B, X) mpi.Request,
	persist func(*mpi.Comm, A, B, X) mpi.Collective, c *mpi.Comm, a A, b B, x X,
) {
	run(func() error { return do(ctx, c, a, b, x) }, func() mpi.Request { return begin(c, a, b, x) }, func() mpi.Collective { return persist(c, a, b, x) })
}

// holds checks that got is the sum of the sources of some ranks, from an index on.
func holds(got []int64, first, ranks, index int) {
	for i, value := range got {
		check.That(value == int64(1000*(ranks*first+ranks*(ranks-1)/2)+ranks*(index+i)))
	}
}

func views(blocks [][]int64) (list []mpi.View) {
	for _, block := range blocks {
		list = append(list, mpi.Strided(block, 1, len(block), len(block)))
	}
	return list
}

// The peers have the ranks from first on in the world.
func collectives(c *mpi.Comm, first, peers int, inter bool) {
	me, sum := c.Rank(), mpi.Op[int64](mpi.Sum[int64])
	var in, out, own [][]int64 // in a v form, rank p has p+1 blocks of n
	for p := range peers {
		in, out, own = append(in, dst[3*p*n:][:(p+1)*n]), append(out, src[3*p*n:][:(p+1)*n]), append(own, src[3*p*n:][:(me+1)*n])
	}
	eachHolds := func(varied bool, index int) {
		for p := range peers {
			if varied {
				holds(in[p], first+p, 1, index)
			} else {
				holds(dst[p*n:][:n], first+p, 1, index)
			}
		}
	}
	// The root is rank 0 of the world, which is alone in its group of the intercommunicator.
	root, mine := 0, (me+1)*n
	if inter && rank == 0 {
		root = mpi.Root
	}

	run(func() error { return c.Barrier(ctx) }, c.Ibarrier, c.BarrierInit)
	run2(mpi.Bcast[int64], mpi.Ibcast[int64], mpi.BcastInit[int64], c, src[:n], root)
	holds(src[:n], 0, 1, 0)
	run(func() error { return mpi.Reduce(ctx, c, dst[:n], src[:n], sum, root) },
		func() mpi.Request { return mpi.Ireduce(c, dst[:n], src[:n], sum, root) },
		func() mpi.Collective { return mpi.ReduceInit(c, dst[:n], src[:n], sum, root) })
	if rank == 0 {
		holds(dst[:n], first, peers, 0)
	}
	run3(mpi.Allreduce[int64], mpi.Iallreduce[int64], mpi.AllreduceInit[int64], c, dst[:n], src[:n], sum)
	holds(dst[:n], first, peers, 0)
	each, result, total, index := n, mine, size*(size+1)/2*n, me*(me+1)/2*n
	if inter { // both groups' sources must be as long
		each, result, total, index = peers*n, peers*n, c.Size()*peers*n, me*peers*n
	}
	run3(mpi.ReduceScatter[int64], mpi.IreduceScatter[int64], mpi.ReduceScatterInit[int64], c, dst[:each], src[:c.Size()*each], sum)
	holds(dst[:each], first, peers, me*each)
	run3(mpi.ReduceScatterv[int64], mpi.IreduceScatterv[int64], mpi.ReduceScattervInit[int64], c, dst[:result], src[:total], sum)
	holds(dst[:result], first, peers, index)
	run3(mpi.Gather[int64], mpi.Igather[int64], mpi.GatherInit[int64], c, dst[:peers*n], src[:n], root)
	if rank == 0 {
		eachHolds(false, 0)
	}
	run3(mpi.GathervInto[int64], mpi.IgathervInto[int64], mpi.GathervIntoInit[int64], c, in, src[:mine], root)
	if rank == 0 {
		eachHolds(true, 0)
	}
	run3(mpi.Scatter[int64], mpi.Iscatter[int64], mpi.ScatterInit[int64], c, dst[:n], src[:peers*n], root)
	if root != mpi.Root {
		holds(dst[:n], 0, 1, me*n)
	}
	run3(mpi.ScattervInto[int64], mpi.IscattervInto[int64], mpi.ScattervIntoInit[int64], c, dst[:mine], out, root)
	if root != mpi.Root {
		holds(dst[:mine], 0, 1, 3*me*n)
	}
	run2(mpi.Allgather[int64], mpi.Iallgather[int64], mpi.AllgatherInit[int64], c, dst[:peers*n], src[:n])
	eachHolds(false, 0)
	run2(mpi.AllgathervInto[int64], mpi.IallgathervInto[int64], mpi.AllgathervIntoInit[int64], c, in, src[:mine])
	eachHolds(true, 0)
	run2(mpi.Alltoall[int64], mpi.Ialltoall[int64], mpi.AlltoallInit[int64], c, dst[:peers*n], src[:peers*n])
	eachHolds(false, me*n)
	run2(mpi.AlltoallvInto[int64], mpi.IalltoallvInto[int64], mpi.AlltoallvIntoInit[int64], c, in, own)
	eachHolds(true, 3*me*n)
	run(func() error { return c.Alltoallw(ctx, views(in), views(own)) },
		func() mpi.Request { return c.Ialltoallw(views(in), views(own)) },
		func() mpi.Collective { return c.AlltoallwInit(views(in), views(own)) })
	eachHolds(true, 3*me*n)
	if inter {
		return
	}
	run3(mpi.Scan[int64], mpi.Iscan[int64], mpi.ScanInit[int64], c, dst[:n], src[:n], sum)
	holds(dst[:n], 0, me+1, 0)
	run3(mpi.Exscan[int64], mpi.Iexscan[int64], mpi.ExscanInit[int64], c, dst[:n], src[:n], sum)
	holds(dst[:min(me, 1)*n], 0, me, 0)
}

func fromNeighbours(before, after int) {
	holds(dst[:n], (rank+size-1)%size, 1, before)
	holds(dst[n:2*n], (rank+1)%size, 1, after)
}

func neighbourhood(ring mpi.Topology) {
	in, out := [][]int64{dst[:n], dst[n : 2*n]}, [][]int64{src[:n], src[n : 2*n]}
	run2(mpi.NeighborAllgather[int64], mpi.IneighborAllgather[int64], mpi.NeighborAllgatherInit[int64], ring, dst[:2*n], src[:n])
	fromNeighbours(0, 0)
	run2(mpi.NeighborAllgathervInto[int64], mpi.IneighborAllgathervInto[int64], mpi.NeighborAllgathervIntoInit[int64], ring, in, src[:n])
	fromNeighbours(0, 0)
	run2(mpi.NeighborAlltoall[int64], mpi.IneighborAlltoall[int64], mpi.NeighborAlltoallInit[int64], ring, dst[:2*n], src[:2*n])
	fromNeighbours(n, 0)
	run2(mpi.NeighborAlltoallvInto[int64], mpi.IneighborAlltoallvInto[int64], mpi.NeighborAlltoallvIntoInit[int64], ring, in, out)
	fromNeighbours(n, 0)
	run2(mpi.NeighborAlltoallw, mpi.IneighborAlltoallw, mpi.NeighborAlltoallwInit, ring, views(in), views(out))
	fromNeighbours(n, 0)
}

func reduces[T comparable](world *mpi.Comm, op mpi.Op[T], mine, want T) {
	check.That(check.Value(mpi.AllreduceValue(ctx, world, mine, op)) == want)
}

func number[T int8 | uint8 | int16 | uint16 | int32 | uint32 | int | uint64 | float32 | float64 | complex64 | complex128](world *mpi.Comm) {
	values := []T{0, 1, 2, 3, 4, 5, 6, 7, 8}
	reduces(world, mpi.Sum, values[rank+1], values[size*(size+1)/2])
	reduces(world, mpi.Prod, 2, values[1<<size])
}

// digits does not commute.
func digits(lower, upper []int64) {
	for i := range lower {
		if upper[i] >= 10 {
			lower[i] *= 10
		}
		lower[i] = 10*lower[i] + upper[i]
	}
}

func typesAndOperations(world *mpi.Comm) {
	for _, test := range []func(*mpi.Comm){
		number[int8], number[uint8], number[int16], number[uint16], number[int32], number[uint32], number[int], number[uint64],
		number[float32], number[float64], number[complex64], number[complex128],
	} {
		test(world)
	}
	reduces(world, mpi.Max, float64(rank), float64(size-1))
	reduces(world, mpi.Min, float64(rank), 0)
	reduces(world, mpi.BitAnd, int32(8|1<<rank), 8)
	reduces(world, mpi.BitOr, int32(1<<rank), int32(1<<size-1))
	reduces(world, mpi.BitXor, 1, int32(size%2))
	reduces(world, mpi.And, rank > 0, false)
	reduces(world, mpi.Or, rank > 0, true)
	reduces(world, mpi.Xor, true, size%2 == 1)
	reduces(world, mpi.NewOp(digits, false), int64(rank+1), []int64{2: 12, 3: 123}[size])

	type particle struct {
		mass     float64
		id, kind int32
	}
	all := make([]particle, size)
	check.OK(mpi.Allgather(ctx, world, all, []particle{{float64(rank) + 0.5, int32(rank), 7}}))
	for p, got := range all {
		check.That(got == particle{float64(p) + 0.5, int32(p), 7})
	}
}

func main() {
	check.Main(func(given context.Context, world *mpi.Comm) {
		ctx, rank, size = given, world.Rank(), world.Size()
		ring := check.Value(world.Cart(ctx, mpi.Dim{Size: size, Periodic: true}))
		half := check.Value(world.Split(ctx, min(rank, 1), 0))
		inter := check.Value(half.Intercomm(ctx, 0, world, 1-min(rank, 1), 5))
		for _, n = range []int{1, 3000} {
			src, dst = make([]int64, 9*n), make([]int64, 9*n)
			for form = range forms {
				collectives(world, 0, size, false)
				neighbourhood(ring)
				if rank == 0 {
					collectives(inter, 1, size-1, true)
				} else {
					collectives(inter, 0, 1, true)
				}
			}
		}
		typesAndOperations(world)
		check.OK(inter.Close())
		check.OK(half.Close())
		check.OK(ring.Close())
	})
}

package front

import (
	"cmp"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/coll"
	"github.com/methane/methane/ch4/construct"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/cmd/libmpi_abi/internal/abi"
)

// The function for a collective only describes it. Its stub hands the description to
// run, begin or persist, according to the form that was called. A bad argument is found
// before anything is sent, so the communicator stays usable.

func (c *comm) run(a coll.Args, err error) error {
	if err != nil {
		return err
	}
	return c.Do(forever, &a)
}

func (c *comm) begin(a coll.Args, err error) (abi.Handle, error) {
	if err != nil {
		return 0, err
	}
	return c.newRequest(c.Begin(a), collectiveRequest)
}

// persist gives the collective a communicator of its own, since ranks may start persistent
// ones in different orders.
func (c *comm) persist(a coll.Args, err error) (abi.Handle, error) {
	if err != nil {
		return 0, err
	}
	made, err := construct.Dup(forever, c.Comm, "persistent")
	if err != nil {
		return 0, err
	}
	own := coll.New(made, c.rank.Check)
	return newExtended(&c.sink, ch4.Request{}, collectiveRequest, &extension{
		start:   func() (ch4.Request, error) { return own.Begin(a), nil },
		release: own.Close,
	})
}

// times returns n blocks like d, end to end.
func (d data) times(n int) (datatype.Buffer, error) {
	if n > 1 && (d.count < 0 || d.count > maxCount/n) {
		return datatype.Buffer{}, abi.ErrCount.Errorf("%d blocks of %d elements", n, d.count)
	}
	return data{d.base, d.count * n, d.datatype}.buffer()
}

const maxCount = 1<<63 - 1

// shifted returns d, moved by so many extents of its type.
func (d data) shifted(extents int) (datatype.Buffer, error) {
	if t := datatypes.Get(d.datatype); t != nil {
		return d.displaced(extents * t.Layout.Extent())
	}
	return d.buffer()
}

func (d data) displaced(bytes int) (datatype.Buffer, error) {
	if d.base.Special() && d.base != abi.Bottom {
		return d.buffer()
	}
	return data{d.base + abi.Address(bytes), d.count, d.datatype}.buffer()
}

// blocks is the argument of a v or w form: a block for each peer.
type blocks struct {
	base           abi.Address
	counts, places array
	datatype       abi.Handle
	types          handles // of a w form, whose places are in bytes
	typed          bool
}

func (c *call) blocks(i int) blocks {
	return blocks{base: c.address(i), counts: c.array(i+1, c.width()), places: c.array(i+2, c.width()), datatype: c.handle(i + 3)}
}

func (c *call) typedBlocks(i int) blocks {
	b := c.blocks(i)
	b.types, b.typed = c.handles(i+3), true
	return b
}

func (c *call) farBlocks(i int) blocks {
	b := c.typedBlocks(i)
	b.places.width = wide
	return b
}

func (b blocks) buffers(n int) (list []datatype.Buffer, err error) {
	var types []abi.Handle
	if b.typed {
		types, err = b.types.slice(n)
	}
	if err := cmp.Or(err, checkArray(b.counts.at, n), checkArray(b.places.at, n)); err != nil {
		return nil, err
	}
	list = make([]datatype.Buffer, n)
	for i := 0; i < n && err == nil; i++ {
		if b.typed {
			list[i], err = data{b.base, b.counts.get(i), types[i]}.displaced(b.places.get(i))
		} else {
			list[i], err = data{b.base, b.counts.get(i), b.datatype}.shifted(b.places.get(i))
		}
	}
	return list, err
}

// A part says which of a rooted collective's arguments count at this rank.
type part struct{ root, leaf bool }

func (c *comm) rooted(kind coll.Kind, root int) (coll.Args, part, error) {
	switch inter := c.IsInter(); {
	case inter && root == abi.Root:
		return coll.Args{Kind: kind, Root: coll.Root}, part{root: true}, nil
	case inter && root == abi.ProcNull:
		return coll.Args{Kind: kind, Root: ch4.ProcNull}, part{}, nil
	case uint(root) >= uint(c.Remote().Size):
		return coll.Args{}, part{}, abi.ErrRoot.Errorf("%d is not between 0 and %d", root, c.Remote().Size-1)
	default:
		return coll.Args{Kind: kind, Root: root}, part{root: !inter && root == c.Rank(), leaf: true}, nil
	}
}

// inPlace reports whether a buffer is MPI_IN_PLACE where that is allowed. Elsewhere it is
// refused like any other bad address.
func (c *comm) inPlace(base abi.Address) bool { return base == abi.InPlace && !c.IsInter() }

func barrier(*comm) (coll.Args, error) { return coll.Args{Kind: coll.Barrier}, nil }

func bcast(d data, root int, c *comm) (coll.Args, error) {
	a, p, err := c.rooted(coll.Bcast, root)
	if p.root || p.leaf {
		a.Dst, err = d.buffer()
		a.Src = a.Dst
	}
	return a, err
}

// oneAndAll returns the two sides of a gather or a scatter.
func (c *comm) oneAndAll(one, all data, p part) (mine, whole datatype.Buffer, err error) {
	if p.root {
		if whole, err = all.times(c.Remote().Size); err != nil {
			return mine, whole, err
		}
	}
	if p.root && c.inPlace(one.base) {
		mine, err = all.shifted(c.Rank() * all.count)
	} else if p.leaf {
		mine, err = one.buffer()
	}
	return mine, whole, err
}

// oneAndEach is oneAndAll for the v forms.
func (c *comm) oneAndEach(one data, each blocks, p part) (mine datatype.Buffer, list []datatype.Buffer, err error) {
	if p.root {
		if list, err = each.buffers(c.Remote().Size); err != nil {
			return mine, nil, err
		}
	}
	if p.root && c.inPlace(one.base) {
		mine = list[c.Rank()]
	} else if p.leaf {
		mine, err = one.buffer()
	}
	return mine, list, err
}

func gather(out, in data, root int, c *comm) (coll.Args, error) {
	a, p, err := c.rooted(coll.Gather, root)
	if err == nil {
		a.Src, a.Dst, err = c.oneAndAll(out, in, p)
	}
	return a, err
}

func scatter(out, in data, root int, c *comm) (coll.Args, error) {
	a, p, err := c.rooted(coll.Scatter, root)
	if err == nil {
		a.Dst, a.Src, err = c.oneAndAll(in, out, p)
	}
	return a, err
}

func gatherv(out data, in blocks, root int, c *comm) (coll.Args, error) {
	a, p, err := c.rooted(coll.Gatherv, root)
	if err == nil {
		a.Src, a.Dsts, err = c.oneAndEach(out, in, p)
	}
	return a, err
}

func scatterv(out blocks, in data, root int, c *comm) (coll.Args, error) {
	a, p, err := c.rooted(coll.Scatterv, root)
	if err == nil {
		a.Dst, a.Srcs, err = c.oneAndEach(in, out, p)
	}
	return a, err
}

func allgather(out, in data, c *comm) (a coll.Args, err error) {
	a.Kind = coll.Allgather
	a.Src, a.Dst, err = c.oneAndAll(out, in, part{true, true})
	return a, err
}

func allgatherv(out data, in blocks, c *comm) (a coll.Args, err error) {
	a.Kind = coll.Allgatherv
	a.Src, a.Dsts, err = c.oneAndEach(out, in, part{true, true})
	return a, err
}

func alltoall(out, in data, c *comm) (coll.Args, error) {
	if c.inPlace(out.base) {
		out = in
	}
	return regular(coll.Args{Kind: coll.Alltoall}, out, c.Remote().Size, in, c.Remote().Size)
}

// regular completes a collective that sends and receives so many blocks of one size.
func regular(a coll.Args, out data, sends int, in data, receives int) (_ coll.Args, err error) {
	if a.Src, err = out.times(sends); err == nil {
		a.Dst, err = in.times(receives)
	}
	return a, err
}

func alltoallv(out, in blocks, c *comm) (coll.Args, error) {
	if c.inPlace(out.base) {
		out = in
	}
	return varied(coll.Args{Kind: coll.Alltoallv}, out, c.Remote().Size, in, c.Remote().Size)
}

func alltoallw(out, in blocks, c *comm) (coll.Args, error) { return alltoallv(out, in, c) }

func varied(a coll.Args, out blocks, sends int, in blocks, receives int) (_ coll.Args, err error) {
	a.MayOverlap = true // other libraries let it pass
	if a.Srcs, err = out.buffers(sends); err == nil {
		a.Dsts, err = in.buffers(receives)
	}
	return a, err
}

// reduction completes a, given how many results like in the operand makes, and how many
// of those this rank gets.
func (c *comm) reduction(a *coll.Args, from abi.Address, gives int, in data, gets int, o *mpiOp) (err error) {
	if a.Op, err = o.on(in.datatype); err != nil {
		return err
	}
	if c.inPlace(from) {
		from = in.base
	}
	if a.Src, err = (data{from, in.count, in.datatype}).times(gives); err == nil {
		a.Dst, err = in.times(gets)
	}
	return err
}

func reduce(from abi.Address, in data, o *mpiOp, root int, c *comm) (coll.Args, error) {
	a, p, err := c.rooted(coll.Reduce, root)
	if err == nil && from == abi.InPlace && p.leaf && !p.root {
		err = abi.ErrBuffer.Errorf("only the root can reduce in place")
	}
	if err == nil {
		err = c.reduction(&a, from, number(p.leaf), in, number(p.root), o)
	}
	return a, err
}

func allreduce(from abi.Address, in data, o *mpiOp, c *comm) (a coll.Args, err error) {
	a.Kind = coll.Allreduce
	err = c.reduction(&a, from, 1, in, 1, o)
	return a, err
}

func scan(from abi.Address, in data, o *mpiOp, c *comm) (a coll.Args, err error) {
	a.Kind = coll.Scan
	err = cmp.Or(c.needIntra(), c.reduction(&a, from, 1, in, 1, o))
	return a, err
}

func exscan(from abi.Address, in data, o *mpiOp, c *comm) (a coll.Args, err error) {
	a.Kind = coll.Exscan
	err = cmp.Or(c.needIntra(), c.reduction(&a, from, 1, in, number(c.Rank() > 0), o))
	return a, err
}

func reduceScatterBlock(from abi.Address, in data, o *mpiOp, c *comm) (a coll.Args, err error) {
	a.Kind = coll.ReduceScatter
	err = c.reduction(&a, from, c.Local().Size, in, 1, o)
	return a, err
}

func reduceScatter(from, to abi.Address, counts array, t *mpiType, o *mpiOp, c *comm) (a coll.Args, err error) {
	a.Kind = coll.ReduceScatterv
	if a.Sizes, err = counts.read(c.Local().Size); err != nil {
		return a, err
	}
	total, mine := 0, a.Sizes[c.Rank()]
	for i, count := range a.Sizes {
		if a.Sizes[i], err = t.Bytes(count); err != nil {
			return a, err
		}
		total += count
	}
	err = c.reduction(&a, from, total, data{to, 1, t.handle}, mine, o)
	return a, err
}

func (c *comm) amongNeighbors(kind coll.Kind) (a coll.Args, sends, receives int, _ error) {
	if c.topology == nil {
		return a, 0, 0, errNoTopology
	}
	n := &c.topology.neighbors
	return coll.Args{Kind: kind, Neighbors: n}, len(n.Dests), len(n.Sources), nil
}

func neighborAllgather(out, in data, c *comm) (coll.Args, error) {
	a, sends, receives, err := c.amongNeighbors(coll.NeighborAllgather)
	if err != nil {
		return a, err
	}
	return regular(a, out, min(sends, 1), in, receives)
}

func neighborAllgatherv(out data, in blocks, c *comm) (coll.Args, error) {
	a, sends, receives, err := c.amongNeighbors(coll.NeighborAllgatherv)
	if err == nil {
		a.Src, err = out.times(min(sends, 1))
	}
	if err == nil {
		a.Dsts, err = in.buffers(receives)
	}
	return a, err
}

func neighborAlltoall(out, in data, c *comm) (coll.Args, error) {
	a, sends, receives, err := c.amongNeighbors(coll.NeighborAlltoall)
	if err != nil {
		return a, err
	}
	return regular(a, out, sends, in, receives)
}

func neighborAlltoallv(out, in blocks, c *comm) (coll.Args, error) {
	a, sends, receives, err := c.amongNeighbors(coll.NeighborAlltoallv)
	if err != nil {
		return a, err
	}
	return varied(a, out, sends, in, receives)
}

func neighborAlltoallw(out, in blocks, c *comm) (coll.Args, error) {
	return neighborAlltoallv(out, in, c)
}

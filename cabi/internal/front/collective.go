package front

import (
	"cmp"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/datatype"
)

// The function for a collective only describes it, in a. Its stub hands that to
// run, begin or persist, according to the form that was called. A call with a bad argument
// still takes its turn, so that it pairs with the other ranks' call and not with their next.
// Those that needed this rank get an error too, and the communicator stays usable.

// quit takes the turn of a call with a bad argument. c may be that argument.
func (c *comm) quit(name string, persistent bool, cause error) {
	switch {
	case c == nil:
	case persistent:
		c.QuitPersistent(name, cause)
	default:
		detached.Add(c.Quit(name, cause), pt2pt.Linger, nil)
	}
}

func (c *comm) run(a *coll.Args, err error) error {
	if err != nil {
		c.quit(a.Kind.String(), false, err)
		return err
	}
	a.KeepUsable = true
	if u := holdReduction(a); u != nil {
		return u.run(c, a)
	}
	return c.Do(forever, a)
}

func (c *comm) begin(a *coll.Args, err error) (abi.Handle, error) {
	if err != nil {
		c.quit(a.Kind.String(), false, err)
		return 0, err
	}
	a.KeepUsable = true
	if u := holdReduction(a); u != nil {
		return u.begin(c, a)
	}
	return c.newRequest(c.Begin(a), collectiveRequest)
}

func (c *comm) persist(a *coll.Args, err error) (abi.Handle, error) {
	if err != nil {
		c.quit(a.Kind.String(), true, err)
		return 0, err
	}
	a.KeepUsable = true
	p := c.Persist(a)
	start, u := p.Start, holdReduction(a)
	if u != nil {
		start = u.starting(c, start)
	}
	return c.newPersistent(collectiveRequest, &extension{
		start:     func() (ch4.Request, error) { return start(), nil },
		release:   func() error { p.Close(); return nil },
		reduction: u,
	})
}

// A part says which of a rooted collective's arguments count at this rank.
type part struct{ root, leaf bool }

func (c *comm) rooted(a *coll.Args, kind coll.Kind, root int) (part, error) {
	a.Kind, a.Root = kind, root
	switch inter := c.IsInter(); {
	case inter && root == abi.Root:
		a.Root = coll.Root
		return part{root: true}, nil
	case inter && root == abi.ProcNull:
		a.Root = ch4.ProcNull
		return part{}, nil
	case uint(root) >= uint(c.Remote().Size):
		return part{}, abi.ErrRoot.Errorf("%d is not between 0 and %d", root, c.Remote().Size-1)
	default:
		return part{root: !inter && root == c.Rank(), leaf: true}, nil
	}
}

// inPlace reports whether a buffer is MPI_IN_PLACE where that is allowed. Elsewhere it is
// refused like any other bad address.
func (c *comm) inPlace(base abi.Address) bool { return base == abi.InPlace && !c.IsInter() }

func barrier(a *coll.Args, _ *comm) error {
	a.Kind = coll.Barrier
	return nil
}

func bcast(a *coll.Args, d data, root int, c *comm) error {
	p, err := c.rooted(a, coll.Bcast, root)
	if p.root || p.leaf {
		a.Dst, err = d.buffer()
		a.Src = a.Dst
	}
	return err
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

func gather(a *coll.Args, out, in data, root int, c *comm) error {
	p, err := c.rooted(a, coll.Gather, root)
	if err == nil {
		a.Src, a.Dst, err = c.oneAndAll(out, in, p)
	}
	return err
}

func scatter(a *coll.Args, out, in data, root int, c *comm) error {
	p, err := c.rooted(a, coll.Scatter, root)
	if err == nil {
		a.Dst, a.Src, err = c.oneAndAll(in, out, p)
	}
	return err
}

func gatherv(a *coll.Args, out data, in blocks, root int, c *comm) error {
	p, err := c.rooted(a, coll.Gatherv, root)
	if err == nil {
		a.Src, a.Dsts, err = c.oneAndEach(out, in, p)
	}
	return err
}

func scatterv(a *coll.Args, out blocks, in data, root int, c *comm) error {
	p, err := c.rooted(a, coll.Scatterv, root)
	if err == nil {
		a.Dst, a.Srcs, err = c.oneAndEach(in, out, p)
	}
	return err
}

func allgather(a *coll.Args, out, in data, c *comm) (err error) {
	a.Kind = coll.Allgather
	a.Src, a.Dst, err = c.oneAndAll(out, in, part{true, true})
	return err
}

func allgatherv(a *coll.Args, out data, in blocks, c *comm) (err error) {
	a.Kind = coll.Allgatherv
	a.Src, a.Dsts, err = c.oneAndEach(out, in, part{true, true})
	return err
}

func alltoall(a *coll.Args, out, in data, c *comm) error {
	if a.Kind = coll.Alltoall; c.inPlace(out.base) {
		out = in
	}
	return regular(a, out, c.Remote().Size, in, c.Remote().Size)
}

// regular completes a collective that sends and receives so many blocks of one size.
func regular(a *coll.Args, out data, sends int, in data, receives int) (err error) {
	if a.Src, err = out.times(sends); err == nil {
		a.Dst, err = in.times(receives)
	}
	return err
}

func alltoallv(a *coll.Args, out, in blocks, c *comm) error {
	if a.Kind = coll.Alltoallv; c.inPlace(out.base) {
		out = in
	}
	return varied(a, out, c.Remote().Size, in, c.Remote().Size)
}

func varied(a *coll.Args, out blocks, sends int, in blocks, receives int) (err error) {
	a.MayOverlap = true // other libraries let it pass
	if a.Srcs, err = out.buffers(sends); err == nil {
		a.Dsts, err = in.buffers(receives)
	}
	return err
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
	return regular(a, data{from, in.count, in.datatype}, gives, in, gets)
}

func reduce(a *coll.Args, from abi.Address, in data, o *mpiOp, root int, c *comm) error {
	p, err := c.rooted(a, coll.Reduce, root)
	switch {
	case err != nil:
		return err
	case from == abi.InPlace && p.leaf && !p.root:
		return abi.ErrBuffer.Errorf("only the root can reduce in place")
	}
	return c.reduction(a, from, number(p.leaf), in, number(p.root), o)
}

func allreduce(a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) error {
	a.Kind = coll.Allreduce
	return c.reduction(a, from, 1, in, 1, o)
}

func scan(a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) error {
	a.Kind = coll.Scan
	return cmp.Or(c.needIntra(), c.reduction(a, from, 1, in, 1, o))
}

func exscan(a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) error {
	a.Kind = coll.Exscan
	return cmp.Or(c.needIntra(), c.reduction(a, from, 1, in, number(c.Rank() > 0), o))
}

func reduceScatterBlock(a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) error {
	a.Kind = coll.ReduceScatter
	return c.reduction(a, from, c.Local().Size, in, 1, o)
}

func reduceScatter(a *coll.Args, from, to abi.Address, counts array, t *mpiType, o *mpiOp, c *comm) (err error) {
	a.Kind = coll.ReduceScatterv
	if a.Sizes, err = counts.read(c.Local().Size); err != nil {
		return err
	}
	total, mine := 0, a.Sizes[c.Rank()]
	for i, count := range a.Sizes {
		if a.Sizes[i], err = t.Bytes(count); err != nil {
			return err
		}
		total += count
	}
	return c.reduction(a, from, total, data{to, 1, t.handle}, mine, o)
}

func (c *comm) amongNeighbors(a *coll.Args, kind coll.Kind) (sends, receives int, _ error) {
	a.Kind = kind
	if c.topology == nil {
		return 0, 0, errNoTopology
	}
	a.Neighbors = &c.topology.Neighbors
	return len(a.Neighbors.Dests), len(a.Neighbors.Sources), nil
}

func neighborAllgather(a *coll.Args, out, in data, c *comm) error {
	sends, receives, err := c.amongNeighbors(a, coll.NeighborAllgather)
	return cmp.Or(err, regular(a, out, min(sends, 1), in, receives))
}

func neighborAllgatherv(a *coll.Args, out data, in blocks, c *comm) error {
	sends, receives, err := c.amongNeighbors(a, coll.NeighborAllgatherv)
	if err == nil {
		a.Src, err = out.times(min(sends, 1))
	}
	if err == nil {
		a.Dsts, err = in.buffers(receives)
	}
	return err
}

func neighborAlltoall(a *coll.Args, out, in data, c *comm) error {
	sends, receives, err := c.amongNeighbors(a, coll.NeighborAlltoall)
	return cmp.Or(err, regular(a, out, sends, in, receives))
}

func neighborAlltoallv(a *coll.Args, out, in blocks, c *comm) error {
	sends, receives, err := c.amongNeighbors(a, coll.NeighborAlltoallv)
	return cmp.Or(err, varied(a, out, sends, in, receives))
}

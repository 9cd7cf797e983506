package front

import (
	"errors"
	"math"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/internal/fault"
)

// The function for a collective only describes it, in a. Its stub hands that to
// run, begin or persist, according to the form that was called. A call with a bad argument
// still takes its turn, so that it pairs with the other ranks' call and not with their next.
// Those that needed this rank get an error too, and the communicator stays usable.

// skip takes the turn of a call with a bad argument. c may be that argument. It does not wait,
// so that a fatal error handler runs at once.
func (c *comm) skip(form coll.Form, name string, cause error) {
	if c != nil {
		detached.Add(c.Skip(form, name, cause), pt2pt.Linger, nil)
	}
}

func (c *comm) run(a *coll.Args, err error) error {
	if err != nil {
		c.skip(coll.Ordinary, a.Kind.String(), err)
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
		c.skip(coll.Ordinary, a.Kind.String(), err)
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
		c.skip(coll.Init, a.Kind.String(), err)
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

// role says which collective a is, and returns how many blocks this rank receives and sends.
// The arguments of a side with none mean nothing, and must not be looked at.
func (c *comm) role(a *coll.Args, kind coll.Kind, root int) (coll.Role, error) {
	a.Kind, a.Root = kind, max(root, math.MinInt16) // so that no int passes for one of the two below
	switch {
	case c.topology != nil:
		a.Neighbors = &c.topology.Neighbors
	case c.IsInter() && root == abi.Root:
		a.Root = coll.Root
	case c.IsInter() && root == abi.ProcNull:
		a.Root = ch4.ProcNull
	}
	r, err := a.Role(c.Comm.Comm)
	switch {
	case err == nil:
		return r, nil
	case errors.Is(err, fault.Rank):
		return r, abi.ErrRoot.Errorf("%d is not between 0 and %d", root, c.Remote().Size-1)
	case kind == coll.Scan || kind == coll.Exscan:
		return r, c.needIntra()
	}
	return r, errNoTopology
}

// inPlace reports whether a buffer is MPI_IN_PLACE where that is allowed. Elsewhere it is
// refused like any other bad address.
func (c *comm) inPlace(base abi.Address) bool { return base == abi.InPlace && !c.IsInter() }

// regular describes a collective whose blocks have one size.
func (c *comm) regular(a *coll.Args, kind coll.Kind, root int, out, in data) error {
	r, err := c.role(a, kind, root)
	switch {
	case err != nil:
		return err
	case kind == coll.Scatter && r.Srcs > 0 && c.inPlace(in.base):
		in = out.shifted(c.Rank() * out.count)
	case (kind == coll.Gather || kind == coll.Allgather) && r.Dsts > 0 && c.inPlace(out.base):
		out = in.shifted(c.Rank() * in.count)
	}
	return setSides(a, r, out, in)
}

func setSides(a *coll.Args, r coll.Role, out, in data) (err error) {
	if a.Src, err = out.times(r.Srcs); err == nil {
		a.Dst, err = in.times(r.Dsts)
	}
	return err
}

// oneAndEach describes a v form that has one block on one side, and one for each peer on the other.
func (c *comm) oneAndEach(a *coll.Args, kind coll.Kind, root int, one data, each blocks) error {
	r, err := c.role(a, kind, root)
	if err != nil {
		return err
	}
	mine, ones, list, n := &a.Src, r.Srcs, &a.Dsts, r.Dsts
	if kind == coll.Scatterv {
		mine, ones, list, n = &a.Dst, r.Dsts, &a.Srcs, r.Srcs
	}
	switch *list, err = each.buffers(n); {
	case err != nil:
	case n > 0 && kind != coll.NeighborAllgatherv && c.inPlace(one.base):
		*mine = (*list)[c.Rank()]
	default:
		*mine, err = one.times(ones)
	}
	return err
}

func (c *comm) eachAndEach(a *coll.Args, kind coll.Kind, out, in blocks) error {
	a.MayOverlap = true // other libraries let it pass
	r, err := c.role(a, kind, 0)
	if err == nil {
		a.Srcs, err = out.buffers(r.Srcs)
	}
	if err == nil {
		a.Dsts, err = in.buffers(r.Dsts)
	}
	return err
}

func barrier(a *coll.Args, _ *comm) error {
	a.Kind = coll.Barrier
	return nil
}

func bcast(a *coll.Args, d data, root int, c *comm) error {
	return c.regular(a, coll.Bcast, root, d, d)
}

func gather(a *coll.Args, out, in data, root int, c *comm) error {
	return c.regular(a, coll.Gather, root, out, in)
}

func scatter(a *coll.Args, out, in data, root int, c *comm) error {
	return c.regular(a, coll.Scatter, root, out, in)
}

func allgather(a *coll.Args, out, in data, c *comm) error {
	return c.regular(a, coll.Allgather, 0, out, in)
}

func alltoall(a *coll.Args, out, in data, c *comm) error {
	if c.inPlace(out.base) {
		out = in
	}
	return c.regular(a, coll.Alltoall, 0, out, in)
}

func gatherv(a *coll.Args, out data, in blocks, root int, c *comm) error {
	return c.oneAndEach(a, coll.Gatherv, root, out, in)
}

func scatterv(a *coll.Args, out blocks, in data, root int, c *comm) error {
	return c.oneAndEach(a, coll.Scatterv, root, in, out)
}

func allgatherv(a *coll.Args, out data, in blocks, c *comm) error {
	return c.oneAndEach(a, coll.Allgatherv, 0, out, in)
}

func alltoallv(a *coll.Args, out, in blocks, c *comm) error {
	if c.inPlace(out.base) {
		out = in
	}
	return c.eachAndEach(a, coll.Alltoallv, out, in)
}

// reduction describes a reduction whose blocks are like in.
func (c *comm) reduction(a *coll.Args, kind coll.Kind, root int, from abi.Address, in data, o *mpiOp) error {
	r, err := c.role(a, kind, root)
	switch {
	case err != nil:
		return err
	case from == abi.InPlace && kind == coll.Reduce && r.Srcs > r.Dsts:
		return abi.ErrBuffer.Errorf("only the root can reduce in place")
	}
	return c.setOperands(a, r, from, in, o)
}

func (c *comm) setOperands(a *coll.Args, r coll.Role, from abi.Address, in data, o *mpiOp) (err error) {
	if a.Op, err = o.on(in.datatype); err != nil {
		return err
	}
	if c.inPlace(from) {
		from = in.base
	}
	return setSides(a, r, data{from, in.count, in.datatype}, in)
}

func reduce(a *coll.Args, from abi.Address, in data, o *mpiOp, root int, c *comm) error {
	return c.reduction(a, coll.Reduce, root, from, in, o)
}

func allreduce(a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) error {
	a.Kind = coll.Allreduce
	return c.setOperands(a, coll.Role{Dsts: 1, Srcs: 1}, from, in, o)
}

func scan(a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) error {
	return c.reduction(a, coll.Scan, 0, from, in, o)
}

func exscan(a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) error {
	return c.reduction(a, coll.Exscan, 0, from, in, o)
}

func reduceScatterBlock(a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) error {
	return c.reduction(a, coll.ReduceScatter, 0, from, in, o)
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
	return c.setOperands(a, coll.Role{Dsts: mine, Srcs: total}, from, data{to, 1, t.handle}, o)
}

func neighborAllgather(a *coll.Args, out, in data, c *comm) error {
	return c.regular(a, coll.NeighborAllgather, 0, out, in)
}

func neighborAllgatherv(a *coll.Args, out data, in blocks, c *comm) error {
	return c.oneAndEach(a, coll.NeighborAllgatherv, 0, out, in)
}

func neighborAlltoall(a *coll.Args, out, in data, c *comm) error {
	return c.regular(a, coll.NeighborAlltoall, 0, out, in)
}

func neighborAlltoallv(a *coll.Args, out, in blocks, c *comm) error {
	return c.eachAndEach(a, coll.NeighborAlltoallv, out, in)
}

// A constructor of a communicator, a window or a file is collective too. If one fails before it
// has reached the runtime, its stub skips the turn in its place.

// takeTurn returns the communicator for a constructor to give to the runtime.
func (c *comm) takeTurn() *coll.Comm {
	c.turns.Add(1)
	return c.Comm
}

// A turn is what a stub knows of its communicator before the constructor runs.
type turn struct {
	comm  *comm // nil if the handle is bad
	taken uint32
}

func turnOn(h abi.Handle) turn {
	c := comms.Get(h)
	if c == nil {
		return turn{}
	}
	return turn{c, c.turns.Load()}
}

// keep skips the turn if the constructor has failed without taking it.
func (t turn) keep(c *call) {
	if c.err != nil && t.comm != nil && t.comm.turns.Load() == t.taken && t.comm.Members().Size() > 1 {
		t.comm.skip(coll.Constructor, "MPI_"+entryNames[c.entry], c.err)
	}
}

package front

import (
	"math"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/pt2pt"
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

func (c *comm) run(a *coll.Args) error {
	if u := holdReduction(a); u != nil {
		return u.run(c, a)
	}
	return c.Do(forever, a)
}

func (c *comm) begin(a *coll.Args) (abi.Handle, error) {
	if u := holdReduction(a); u != nil {
		return u.begin(c, a)
	}
	return newRequest(&c.object, c.Begin(a), collectiveRequest)
}

func (c *comm) persist(a *coll.Args) (abi.Handle, error) {
	p := c.Persist(a)
	start, u := p.Start, holdReduction(a)
	if u != nil {
		start = u.starting(c, start)
	}
	return newPersistent(c, collectiveRequest, &extension{
		start: func() (ch4.Request, error) { return start(), nil },
		release: func() error {
			p.Close()
			return nil
		},
		reduction: u,
	})
}

// roleIn completes a, and returns how many blocks this rank receives and sends.
// The arguments of a side with none mean nothing, and must not be looked at.
func roleIn(a *coll.Args, c *comm) (coll.Role, error) {
	root := a.Root
	a.Root = max(root, math.MinInt16) // so that no int passes for one of the two below
	switch {
	case c.topology != nil:
		a.Neighbors = &c.topology.Neighbors
	case c.IsInter() && root == abi.Root:
		a.Root = coll.Root
	case c.IsInter() && root == abi.ProcNull:
		a.Root = ch4.ProcNull
	}
	r, err := a.Role(c.Comm.Comm)
	if err != nil { // the stub has checked that the communicator suits the kind
		return r, badRank(abi.ErrRoot, root, c.Remote().Size)
	}
	return r, nil
}

// inPlace reports whether a buffer is MPI_IN_PLACE where that is allowed. Elsewhere it is
// refused like any other bad address.
func inPlace(base abi.Address, c *comm) bool { return base == abi.InPlace && !c.IsInter() }

// regular describes a collective whose blocks have one size.
func regular(a *coll.Args, out, in data, c *comm) error {
	r, err := roleIn(a, c)
	gathers := a.Kind == coll.Gather || a.Kind == coll.Allgather
	switch {
	case err != nil:
	case a.Kind == coll.Scatter && r.Srcs > 0 && inPlace(in.base, c):
		a.Src, a.Dst, err = out.withBlock(r.Srcs, c.Rank())
	case gathers && r.Dsts > 0 && inPlace(out.base, c):
		a.Dst, a.Src, err = in.withBlock(r.Dsts, c.Rank())
	case a.Kind == coll.Alltoall && inPlace(out.base, c):
		err = setSides(a, r, in, in)
	default:
		err = setSides(a, r, out, in)
	}
	return err
}

// bcast need not work out this rank's role within one group, since every rank there has the buffer.
func bcast(a *coll.Args, d data, c *comm) (err error) {
	if c.IsInter() || uint(a.Root) >= uint(c.Local().Size) {
		return regular(a, d, d, c)
	}
	a.Dst, err = d.buffer()
	a.Src = a.Dst
	return err
}

func setSides(a *coll.Args, r coll.Role, out, in data) (err error) {
	if out.basic() && in.basic() && uint(r.Srcs|r.Dsts) < math.MaxInt16 { // so that no size overflows
		a.Src, a.Dst = out.run(), in.run()
		a.Src.Size *= r.Srcs
		a.Dst.Size *= r.Dsts
		return nil
	}
	if a.Src, err = out.times(r.Srcs); err == nil {
		a.Dst, err = in.times(r.Dsts)
	}
	return err
}

// oneAndEach describes a v form that has one block on one side, and one for each peer on the other.
func oneAndEach(a *coll.Args, one data, each blocks, c *comm) error {
	r, err := roleIn(a, c)
	if err != nil {
		return err
	}
	mine, ones, list := &a.Src, r.Srcs, a.Dsts
	switch {
	case a.Kind != coll.Scatterv && r.Dsts > 0:
		a.MakeLists(r.Dsts, 0)
		list = a.Dsts
	case a.Kind == coll.Scatterv && r.Srcs > 0:
		a.MakeLists(0, r.Srcs)
		list = a.Srcs
	}
	if a.Kind == coll.Scatterv {
		mine, ones = &a.Dst, r.Dsts
	}
	if list != nil {
		err = each.fill(list)
	}
	switch {
	case err != nil:
	case list != nil && a.Kind != coll.NeighborAllgatherv && inPlace(one.base, c):
		*mine = list[c.Rank()]
	default:
		*mine, err = one.times(ones)
	}
	return err
}

func eachAndEach(a *coll.Args, out, in blocks, c *comm) error {
	if a.Kind == coll.Alltoallv && inPlace(out.base, c) {
		out = in
	}
	a.MayOverlap = true // other libraries let it pass
	r, err := roleIn(a, c)
	if err != nil {
		return err
	}
	a.MakeLists(r.Dsts, r.Srcs)
	if err = out.fill(a.Srcs); err != nil {
		return err
	}
	return in.fill(a.Dsts)
}

// reduction describes a reduction whose blocks are like in.
func reduction(a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) error {
	r, err := roleIn(a, c)
	switch {
	case err != nil:
		return err
	case from == abi.InPlace && a.Kind == coll.Reduce && r.Srcs > r.Dsts:
		return abi.ErrBuffer.Errorf("only the root can reduce in place")
	}
	return setOperands(r, a, from, in, o, c)
}

// oneEach is every rank's role in an allreduce or a scan.
var oneEach = coll.Role{Dsts: 1, Srcs: 1}

func setOperands(r coll.Role, a *coll.Args, from abi.Address, in data, o *mpiOp, c *comm) (err error) {
	if a.Op, err = o.on(in.datatype); err != nil {
		return err
	}
	if inPlace(from, c) {
		from = in.base
	}
	return setSides(a, r, data{from, in.count, in.datatype}, in)
}

func reduceScatter(
	a *coll.Args, from, to abi.Address, counts array, t *mpiType, o *mpiOp, c *comm,
) (err error) {
	if err = checkArray(counts.at, c.Local().Size); err != nil {
		return err
	}
	a.MakeSizes(c.Local().Size)
	r := coll.Role{Dsts: counts.get(c.Rank())}
	for i := range a.Sizes {
		count := counts.get(i)
		if a.Sizes[i], err = t.Bytes(count); err != nil {
			return err
		}
		r.Srcs += count
	}
	return setOperands(r, a, from, data{to, 1, t.handle}, o, c)
}

// A constructor of a communicator, a window or a file is collective too. If one fails before it
// has reached the runtime, its stub skips the turn in its place.

// takeTurn returns the communicator for a constructor to give to the runtime.
func (c *comm) takeTurn() *coll.Comm {
	c.turns.Add(1)
	return c.Comm
}

// turnsTaken is what a stub notes before the constructor runs. c is nil if its handle is bad.
func (c *comm) turnsTaken() uint32 {
	if c == nil {
		return 0
	}
	return c.turns.Load()
}

// keepTurn skips the turn if the constructor has failed without taking it.
func (c *comm) keepTurn(taken uint32, name string, err error) {
	if err != nil && c != nil && c.turns.Load() == taken && c.Members().Size() > 1 {
		c.skip(coll.Constructor, name, err)
	}
}

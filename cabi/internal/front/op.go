package front

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// An mpiOp is an MPI_Op.
type mpiOp struct {
	handle   abi.Handle
	code     op.Code
	function abi.Address // of a user-defined one
	commutes bool
}

var ops handle.Table[mpiOp]

func init() {
	for h, code := range map[abi.Handle]op.Code{
		abi.OpSum: op.Sum, abi.OpProd: op.Prod, abi.OpMin: op.Min, abi.OpMax: op.Max,
		abi.OpBand: op.BitAnd, abi.OpBor: op.BitOr, abi.OpBxor: op.BitXor,
		abi.OpLand: op.And, abi.OpLor: op.Or, abi.OpLxor: op.Xor,
		abi.OpMinloc: op.MinLoc, abi.OpMaxloc: op.MaxLoc, abi.OpReplace: op.Replace, abi.OpNoOp: op.NoOp,
	} {
		ops.Define(h, &mpiOp{handle: h, code: code, commutes: code != op.Replace && code != op.NoOp})
	}
}

func (c *call) op(h abi.Handle) *mpiOp { return lookup(c, &ops, h, abi.ErrOp) }

func opCreate(function abi.Address, commutes bool) (abi.Handle, error) {
	o := &mpiOp{function: function, commutes: commutes}
	return ops.Add(o, &o.handle)
}

func opFree(o *mpiOp) error {
	if o.code != op.UserDefined {
		return predefinedError(abi.ErrOp)
	}
	ops.Remove(o.handle)
	return nil
}

// on returns the reduction of the packed elements of a datatype.
func (o *mpiOp) on(h abi.Handle) (*op.Op, error) {
	t, err := findCommitted(h)
	if err != nil {
		return nil, err
	}
	if o.code == op.UserDefined {
		return o.userReduction(t), nil
	}
	if reduction := t.Reduction(o.code); reduction != nil && o.commutes { // which Replace and NoOp do not
		return reduction, nil
	}
	return nil, abi.ErrOp.Errorf("%v cannot reduce this datatype", o.code)
}

func reduceLocal(from abi.Address, to data, o *mpiOp) error {
	reduction, badOp := o.on(to.datatype)
	in, badIn := data{from, to.count, to.datatype}.buffer()
	inout, badInout := to.buffer()
	if err := cmp.Or(badOp, badIn, badInout); err != nil || inout.Size == 0 {
		return err
	}
	a, b := in, inout
	if inout.Layout != nil {
		left, right := datatype.Packed(in), datatype.Packed(inout)
		defer left.Release()
		defer right.Release()
		a, b = left.Buffer, right.Buffer
		defer datatype.Copy(inout, b)
	}
	reduction.Combine(b.Base, a.Base, b.Base, b.Size/reduction.Size)
	return nil
}

// A userReduction is the program's function, as one collective applies it. The function is
// given the datatype's handle, so the collective keeps that valid until release.
type userReduction struct {
	op       *op.Op
	datatype *mpiType
	thread   atomic.Uintptr // the program's that is working on the collective, or 0
}

func (o *mpiOp) userReduction(t *mpiType) *op.Op {
	u := &userReduction{datatype: t}
	u.op = t.Operation(op.UserDefined, o.commutes, func(in, inout abi.Address, n int) {
		abi.C.Reduce(o.function, in, inout, n, t.handle)
	})
	u.op.Owner = u
	return u.op
}

// holdReduction returns nil unless a collective applies a function of the program's.
func holdReduction(a *coll.Args) *userReduction {
	if a.Op == nil || a.Op.Owner == nil {
		return nil
	}
	u := a.Op.Owner.(*userReduction)
	u.datatype.retain()
	return u
}

func (u *userReduction) release() error { return u.datatype.release() }

// sendTo has the function run by the thread that serves a queue.
func (u *userReduction) sendTo(queue callbackQueue) {
	combine := u.op.Combine
	u.op.Defer = func(work func()) {
		if abi.C.Thread() == u.thread.Load() {
			work()
		} else {
			queue.call(func() { u.onThisThread(work) })
		}
	}
	u.op.Combine = func(dst, a, b mem.Pointer, n int) { u.op.Defer(func() { combine(dst, a, b, n) }) }
}

// onThisThread lets work, which a thread of the program's does, call the function directly.
func (u *userReduction) onThisThread(work func()) {
	u.thread.Store(abi.C.Thread())
	defer u.thread.Store(0) // the thread may end, and one of the library's get its id
	work()
}

// run is the blocking form of the collective.
func (u *userReduction) run(c *comm, a *coll.Args) error {
	if queue := callerQueue(); queue != nil {
		u.sendTo(queue)
	}
	return errors.Join(c.Do(forever, a), u.release())
}

// begin is the nonblocking form.
func (u *userReduction) begin(c *comm, a *coll.Args) (abi.Handle, error) {
	kept := *a // or every collective's arguments would be on the heap
	start := u.starting(c, func() ch4.Request { return c.Begin(&kept) })
	return newExtended(&c.object, start(), collectiveRequest, &extension{reduction: u})
}

// starting returns a function that begins the collective on c, as start does, and has its
// callbacks run where the thread level says.
func (u *userReduction) starting(c *comm, start func() ch4.Request) func() ch4.Request {
	if c.session != nil || threadLevel == abi.ThreadMultiple || !mayRunCallbacks() {
		return start
	}
	u.sendTo(deferred.callbacks)
	return func() (started ch4.Request) {
		u.onThisThread(func() { started = start() }) // a short collective may be done at once
		deferCallbacksUntil(started)
		return started
	}
}

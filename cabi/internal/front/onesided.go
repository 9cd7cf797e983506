package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	rma "github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// A target is memory in a window.
type target struct {
	rank, disp, count int
	datatype          abi.Handle
}

func (c *call) target(i int) target {
	return target{c.int(i), c.int(i + 1), c.int(i + 2), c.handle(i + 3)}
}

// matches reports whether d is a run of a scalar type, and the target is the same. The fast paths
// take only those. They refuse a negative rank or displacement themselves.
func (t target) matches(d data) bool {
	return d.basic() && d.datatype == t.datatype && d.count == t.count
}

// nothing is the side of an access that it does not have.
var nothing = data{datatype: abi.DatatypeNull}

// A transfer is the arguments of any one-sided operation.
type transfer struct {
	kind    rma.Kind
	out, in data
	target  target
	op      *mpiOp
}

func (x *transfer) describe(a *rma.Access) (err error) {
	if x.op != nil && x.op.code == op.NoOp {
		x.out = nothing
	}
	a.Kind, a.Rank, a.Disp, a.Count = x.kind, deviceRank(x.target.rank), x.target.disp, x.target.count
	if a.Src, err = x.out.buffer(); err != nil {
		return err
	}
	if a.Dst, err = x.in.buffer(); err != nil {
		return err
	}
	if x.target.count == 0 && x.target.datatype == abi.DatatypeNull {
		x.target.datatype = abi.TypeByte
	}
	t, err := findCommitted(x.target.datatype)
	if err != nil {
		return err
	}
	if x.target.disp < 0 && x.target.rank != abi.ProcNull {
		return abi.ErrDisp.Errorf("%d is negative", x.target.disp)
	}
	a.Layout = t.Layout
	if x.op != nil {
		return x.op.onWindow(t, a)
	}
	return nil
}

// onWindow sets the operation of an accumulate.
func (o *mpiOp) onWindow(t *mpiType, a *rma.Access) error {
	if t.Size() == 0 || t.Basic == nil && !o.commutes { // nothing, or a mixture that is only moved
		a.Op = op.Predefined(op.Replace, datatype.Uint8)
		if o.code == op.NoOp {
			a.Op = op.Predefined(op.NoOp, datatype.Uint8)
		}
	} else {
		a.Op, a.Element = t.Kernel(o.code)
	}
	if a.Op == nil || o.code == op.UserDefined {
		return abi.ErrOp.Errorf("%v cannot be applied to this datatype in a window", o.code)
	}
	return nil
}

// plainKernel returns the kernel of an operation on a scalar type, if the fast paths can use it.
func (o *mpiOp) plainKernel(t *mpiType) *op.Op {
	kernel, padding := t.Kernel(o.code)
	if padding != nil || !t.IsScalar() {
		return nil
	}
	return kernel
}

// post starts a transfer that a flush or the end of the epoch completes.
func (w *window) post(x transfer, compare mem.Pointer) error {
	a := rma.Access{Compare: compare}
	err := x.describe(&a)
	if err == nil {
		_, err = w.Issue(forever, &a, rma.OnFlush)
	}
	return err
}

func (w *window) request(x transfer) (abi.Handle, error) {
	var a rma.Access
	if err := x.describe(&a); err != nil {
		return 0, err
	}
	started, err := w.Issue(forever, &a, rma.OnRequest)
	if err != nil {
		return 0, err
	}
	return newRequest(&w.errorScope, started, sendRequest)
}

func put(out data, t target, w *window) error {
	if t.matches(out) && w.TryCopy(rma.Put, out.run().Bytes(), t.rank, t.disp) {
		return nil
	}
	return w.post(transfer{rma.Put, out, nothing, t, nil}, nil)
}

func get(in data, t target, w *window) error {
	if t.matches(in) && w.TryCopy(rma.Get, in.run().Bytes(), t.rank, t.disp) {
		return nil
	}
	return w.post(transfer{rma.Get, nothing, in, t, nil}, nil)
}

func accumulate(out data, t target, o *mpiOp, w *window) error {
	if t.matches(out) {
		kernel := o.plainKernel(datatypes.Get(t.datatype))
		if kernel != nil && w.TryAccumulate(out.base.Pointer(), t.count, t.rank, t.disp, kernel) {
			return nil
		}
	}
	return w.post(transfer{rma.Accumulate, out, nothing, t, o}, nil)
}

func getAccumulate(out, in data, t target, o *mpiOp, w *window) error {
	return w.post(transfer{rma.GetAccumulate, out, in, t, o}, nil)
}

func rput(out data, t target, w *window) (abi.Handle, error) {
	return w.request(transfer{rma.Put, out, nothing, t, nil})
}

func rget(in data, t target, w *window) (abi.Handle, error) {
	return w.request(transfer{rma.Get, nothing, in, t, nil})
}

func raccumulate(out data, t target, o *mpiOp, w *window) (abi.Handle, error) {
	return w.request(transfer{rma.Accumulate, out, nothing, t, o})
}

func rgetAccumulate(out, in data, t target, o *mpiOp, w *window) (abi.Handle, error) {
	return w.request(transfer{rma.GetAccumulate, out, in, t, o})
}

func fetchAndOp(operand, result abi.Address, t *mpiType, rank, disp int, o *mpiOp, w *window) error {
	kernel := o.plainKernel(t)
	if kernel != nil && !operand.Special() && !result.Special() && w.TryFetchAndOp(operand.Pointer(), result.Pointer(), rank, disp, kernel) {
		return nil
	}
	return getAccumulate(data{operand, 1, t.handle}, data{result, 1, t.handle}, target{rank, disp, 1, t.handle}, o, w)
}

func compareAndSwap(next, expected, result abi.Address, t *mpiType, rank, disp int, w *window) error {
	out, in := data{next, 1, t.handle}, data{result, 1, t.handle}
	compare, err := data{expected, 1, t.handle}.buffer()
	if err != nil || out.basic() && in.basic() && w.TryCompareAndSwap(compare.Base, next.Pointer(), result.Pointer(), t.Size(), rank, disp) {
		return err
	}
	return w.post(transfer{rma.CompareAndSwap, out, in, target{rank, disp, 1, t.handle}, nil}, compare.Base)
}

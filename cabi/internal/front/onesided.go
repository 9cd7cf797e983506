package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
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

// deviceRank converts the rank of a target, which the window checks.
func deviceRank(rank int) int {
	if rank == abi.ProcNull {
		return ch4.ProcNull
	}
	return max(rank, ch4.ProcNull+1) // a negative one stays invalid, and is not one of the device's own
}

func (c *call) peer(i int) int { return deviceRank(c.int(i)) }

// matches reports whether d is a run of a scalar type, and the target is the same. The fast paths
// take only those. They refuse a negative rank or displacement themselves.
func (t target) matches(d data) bool {
	return d.basic() && d.datatype == t.datatype && d.count == t.count
}

// nothing is the side of an access that it does not have.
var nothing = data{datatype: abi.DatatypeNull}

// issue describes any one-sided operation to the window. The caller has set Kind, Done and Compare.
func (w *window) issue(a *access.Access, out, in data, at target, o *mpiOp) (_ ch4.Request, err error) {
	if o != nil && o.code == op.NoOp {
		out = nothing
	}
	if out != nothing {
		a.Src, err = out.buffer()
	}
	if err == nil && in != nothing {
		a.Dst, err = in.buffer()
	}
	var t *mpiType
	if err == nil {
		t, err = data{count: at.count, datatype: at.datatype}.findType()
	}
	if err == nil && at.disp < 0 && at.rank != abi.ProcNull {
		err = abi.ErrDisp.Errorf("%d is negative", at.disp)
	}
	if err == nil && o != nil {
		err = o.onWindow(t, a)
	}
	if err != nil {
		return ch4.Request{}, err
	}
	a.Rank, a.Disp, a.Count, a.Layout = deviceRank(at.rank), at.disp, at.count, t.Layout
	return w.Issue(forever, a)
}

// post starts an operation that a flush or the end of the epoch completes.
func (w *window) post(a *access.Access, out, in data, at target, o *mpiOp) error {
	a.Done = access.OnFlush
	_, err := w.issue(a, out, in, at, o)
	return err
}

func (w *window) request(kind access.Kind, out, in data, at target, o *mpiOp) (abi.Handle, error) {
	started, err := w.issue(&access.Access{Kind: kind, Done: access.OnRequest}, out, in, at, o)
	if err != nil {
		return 0, err
	}
	return newRequest(&w.object, started, sendRequest)
}

// onWindow sets the operation of an accumulate.
func (o *mpiOp) onWindow(t *mpiType, a *access.Access) error {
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

func put(out data, t target, w *window) error {
	if t.matches(out) && w.TryCopy(access.Put, out.run(), t.rank, t.disp) {
		return nil
	}
	return w.post(&access.Access{Kind: access.Put}, out, nothing, t, nil)
}

func get(in data, t target, w *window) error {
	if t.matches(in) && w.TryCopy(access.Get, in.run(), t.rank, t.disp) {
		return nil
	}
	return w.post(&access.Access{Kind: access.Get}, nothing, in, t, nil)
}

func accumulate(out data, t target, o *mpiOp, w *window) error {
	if t.matches(out) {
		kernel := datatypes.Get(t.datatype).ScalarKernel(o.code)
		if kernel != nil && w.TryAccumulate(out.base.Pointer(), nil, t.count, t.rank, t.disp, kernel) {
			return nil
		}
	}
	return w.post(&access.Access{Kind: access.Accumulate}, out, nothing, t, o)
}

func getAccumulate(out, in data, t target, o *mpiOp, w *window) error {
	if t.matches(out) && t.matches(in) {
		kernel := datatypes.Get(t.datatype).ScalarKernel(o.code)
		if kernel != nil && w.TryAccumulate(out.base.Pointer(), in.base.Pointer(), t.count, t.rank, t.disp, kernel) {
			return nil
		}
	}
	return w.post(&access.Access{Kind: access.GetAccumulate}, out, in, t, o)
}

func fetchAndOp(operand, result abi.Address, t *mpiType, rank, disp int, o *mpiOp, w *window) error {
	out, in := data{operand, 1, t.handle}, data{result, 1, t.handle}
	kernel := t.ScalarKernel(o.code)
	if kernel != nil && out.basic() && in.basic() &&
		w.TryFetchAndOp(operand.Pointer(), result.Pointer(), rank, disp, kernel) {
		return nil
	}
	return getAccumulate(out, in, target{rank, disp, 1, t.handle}, o, w)
}

func compareAndSwap(next, expected, result abi.Address, t *mpiType, rank, disp int, w *window) error {
	out, in := data{next, 1, t.handle}, data{result, 1, t.handle}
	at := target{rank, disp, 1, t.handle}
	compare, err := data{expected, 1, t.handle}.buffer()
	if err != nil {
		return err
	}
	if out.basic() && in.basic() &&
		w.TryCompareAndSwap(compare.Base, next.Pointer(), result.Pointer(), t.Size(), rank, disp) {
		return nil
	}
	return w.post(&access.Access{Kind: access.CompareAndSwap, Compare: compare.Base}, out, in, at, nil)
}

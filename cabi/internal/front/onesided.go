package front

import (
	"cmp"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/core/rma"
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
	if a.Layout = t.Layout; x.op != nil {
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

// post starts a transfer that a flush or the end of the epoch completes.
func (w *window) post(x transfer) error {
	var a rma.Access
	if err := x.describe(&a); err != nil {
		return err
	}
	return w.Defer(forever, &a)
}

func (w *window) request(name string, x transfer) (abi.Handle, error) {
	var a rma.Access
	if err := x.describe(&a); err != nil {
		return 0, err
	}
	started, err := w.Begin(name, &a)
	if err != nil {
		return 0, err
	}
	return newRequest(&w.sink, started, sendRequest)
}

func put(out data, t target, w *window) error { return w.post(transfer{rma.Put, out, nothing, t, nil}) }
func get(in data, t target, w *window) error  { return w.post(transfer{rma.Get, nothing, in, t, nil}) }

func accumulate(out data, t target, o *mpiOp, w *window) error {
	return w.post(transfer{rma.Accumulate, out, nothing, t, o})
}

func getAccumulate(out, in data, t target, o *mpiOp, w *window) error {
	return w.post(transfer{rma.GetAccumulate, out, in, t, o})
}

func rput(out data, t target, w *window) (abi.Handle, error) {
	return w.request("put", transfer{rma.Put, out, nothing, t, nil})
}

func rget(in data, t target, w *window) (abi.Handle, error) {
	return w.request("get", transfer{rma.Get, nothing, in, t, nil})
}

func raccumulate(out data, t target, o *mpiOp, w *window) (abi.Handle, error) {
	return w.request("accumulate", transfer{rma.Accumulate, out, nothing, t, o})
}

func rgetAccumulate(out, in data, t target, o *mpiOp, w *window) (abi.Handle, error) {
	return w.request("get-accumulate", transfer{rma.GetAccumulate, out, in, t, o})
}

func fetchAndOp(operand, result abi.Address, t *mpiType, rank, disp int, o *mpiOp, w *window) error {
	const word = 8
	// A counter is worth one instruction. The pointers are the program's, to one such element.
	if kernel, _ := t.Kernel(o.code); kernel != nil && t.IsScalar() && t.Size() == word && !operand.Special() && !result.Special() {
		if at := w.Word(rank, disp, word); at != nil {
			*(*uint64)(result.Pointer()) = rma.Update(at, kernel, *(*uint64)(operand.Pointer()))
			return nil
		}
	}
	return getAccumulate(data{operand, 1, t.handle}, data{result, 1, t.handle}, target{rank, disp, 1, t.handle}, o, w)
}

func compareAndSwap(next, expected, result abi.Address, t *mpiType, rank, disp int, w *window) error {
	var a rma.Access
	x := transfer{rma.CompareAndSwap, data{next, 1, t.handle}, data{result, 1, t.handle}, target{rank, disp, 1, t.handle}, nil}
	compare, err := data{expected, 1, t.handle}.buffer()
	if err := cmp.Or(err, x.describe(&a)); err != nil {
		return err
	}
	a.Compare = compare.Base
	return w.Defer(forever, &a)
}

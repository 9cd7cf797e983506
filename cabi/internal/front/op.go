package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/datatype"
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

func opCreate(function abi.Address, commutes bool) (_ abi.Handle, err error) {
	if function.Special() {
		return 0, abi.ErrArg.Errorf("the function is a null pointer")
	}
	o := &mpiOp{function: function, commutes: commutes}
	o.handle, err = ops.Add(o)
	return o.handle, err
}

func opCommutative(o *mpiOp) (bool, error) { return o.commutes, nil }

func opFree(o *mpiOp) error {
	if o.code != op.UserDefined {
		return abi.ErrOp.Errorf("a predefined one cannot be freed")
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
	reduction, err := o.on(to.datatype)
	if err != nil {
		return err
	}
	in, err := data{from, to.count, to.datatype}.buffer()
	if err != nil {
		return err
	}
	inout, err := to.buffer()
	if err != nil || inout.Size == 0 {
		return err
	}
	a, b := in, inout
	if inout.Layout != nil {
		a, b = pt2pt.Pack(in), pt2pt.Pack(inout)
		defer datatype.Copy(inout, b)
	}
	reduction.Combine(b.Base, a.Base, b.Base, b.Size/reduction.Size)
	return nil
}

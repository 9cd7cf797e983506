package coll

import "github.com/methane/methane/ch4/op"

// brief runs a barrier or a short allreduce on a board, and reports whether a was one. They
// are what programs repeat most, and the general path's checks and choices would take as
// long as the exchange. The rounds are the same, so other ranks may take either path.
func (k *Call) brief(a *Args) bool {
	c := k.c
	b, size := c.group.board, a.Src.Size
	if b == nil || !c.plain || a.Err != nil {
		return false
	}
	if a.Kind == Barrier {
		k.print = newFingerprint(Barrier, op.UserDefined, 0, 0, 0).after(c.history)
		k.remember()
		k.meet(b)
		return true
	}
	if a.Kind != Allreduce || uint(size-1) >= noteData || size*b.size > limits.whole || a.Op == nil || a.Op.Size == 0 ||
		a.Dst.Size != size || a.Dst.Signature != a.Src.Signature || a.Dst.Layout != nil || a.Src.Layout != nil ||
		a.Dst.Base != a.Src.Base && overlap(a.Dst, a.Src) {
		return false
	}
	k.op, k.print = a.Op, newFingerprint(Allreduce, a.Op.Code, 0, size, a.Src.Signature).after(c.history)
	k.remember()
	k.reduceWhole(b, a.Dst.Bytes(), a.Src.Bytes(), everybody)
	return true
}

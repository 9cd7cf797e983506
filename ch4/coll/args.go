package coll

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/ch4/op"
	"github.com/methane/methane/internal/fault"
)

// A Kind says which collective is meant.
type Kind uint8

// The kinds.
const (
	internal Kind = iota
	Barrier
	Bcast
	Reduce
	Allreduce
	Allgather
	Alltoall
	kinds
)

type trait uint8

const (
	sized trait = 1 << iota
	rooted
	reduces
)

var traits = [kinds]struct {
	name string
	trait
}{
	internal:  {"a collective that makes or ends an object", 0},
	Barrier:   {"barrier", 0},
	Bcast:     {"bcast", sized | rooted},
	Reduce:    {"reduce", sized | rooted | reduces},
	Allreduce: {"allreduce", sized | reduces},
	Allgather: {"allgather", sized},
	Alltoall:  {"alltoall", sized},
}

func (k Kind) String() string   { return traits[k].name }
func (k Kind) has(t trait) bool { return traits[k].trait&t != 0 }

// Args describes a collective.
type Args struct {
	Kind     Kind
	Dst, Src datatype.Buffer
	Op       *op.Op
	Root     int
	Err      error // a bad argument that the front end has found
}

// Do runs a blocking collective.
func (c *Comm) Do(ctx context.Context, a *Args) error {
	return c.Run(ctx, a.Kind.String(), func(k *Call) error { return k.do(a) })
}

// Begin starts a nonblocking collective.
func (c *Comm) Begin(a *Args) ch4.Request {
	return c.Start(a.Kind.String(), func(k *Call) error { return k.do(a) })
}

func (k *Call) do(a *Args) error {
	t := &k.c.group
	switch {
	case a.Err != nil:
		return a.Err
	case uint(a.Root) >= uint(t.size):
		return fault.Rank.Errorf("root %d is not between 0 and %d", a.Root, t.size-1)
	case a.Kind == Allgather && a.Dst.Size != t.size*a.Src.Size,
		a.Kind == Alltoall && a.Src.Size%t.size != 0,
		(a.Kind == Alltoall || a.Kind == Allreduce || a.Kind == Reduce && a.Root == t.me) && a.Dst.Size != a.Src.Size:
		return fault.Count.Errorf("dst has %d bytes and src %d, on %d ranks", a.Dst.Size, a.Src.Size, t.size)
	}
	var code op.Code
	if k.op = a.Op; a.Op != nil {
		code = a.Op.Code
	}
	k.print = newFingerprint(a.Kind, code, a.Root, a.Src.Size, a.Src.Signature)
	dst, src := k.output(a.Dst), k.input(a.Src)
	switch a.Kind {
	case Barrier:
		k.barrier(t)
	case Bcast:
		k.bcast(t, src, a.Root)
	case Reduce:
		k.reduce(t, dst, src, a.Root)
	case Allreduce:
		k.reduce(t, dst, src, everybody)
	case Allgather:
		k.allgather(t, equalPieces(dst, t.size), src)
	case Alltoall:
		k.alltoall(t, dst, src)
	}
	k.deliver(a.Dst, dst)
	return k.err
}

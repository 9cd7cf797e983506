package mpi

import (
	"cmp"
	"context"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
)

// withViews fills in the blocks of a w form.
func withViews(a *coll.Args, dst, src []View) *coll.Args {
	a.Dst.Signature, a.Src.Signature, a.Typed = datatype.Any, datatype.Any, true
	blocks := make([]datatype.Buffer, 0, len(dst)+len(src))
	for _, side := range [...][]View{dst, src} {
		for _, v := range side {
			a.Err = cmp.Or(a.Err, v.err)
			if v.repeats && len(blocks) < len(dst) {
				a.Err = cmp.Or(a.Err, errRepeats)
			}
			blocks = append(blocks, v.buf)
		}
	}
	a.Dsts, a.Srcs = blocks[:len(dst)], blocks[len(dst):]
	return a
}

// Alltoallw is [AlltoallvInto] between views, whose element types may differ from one pair of
// ranks to the next (MPI_Alltoallw). It transposes a distributed array without packing it first.
func (c *Comm) Alltoallw(ctx context.Context, dst, src []View) error {
	return c.doCollective(ctx, withViews(&coll.Args{Kind: coll.Alltoallv}, dst, src))
}

// AlltoallwInit describes a persistent [Comm.Alltoallw].
func (c *Comm) AlltoallwInit(dst, src []View) Collective {
	return c.persist(withViews(&coll.Args{Kind: coll.Alltoallv}, dst, src))
}

// Ialltoallw starts a [Comm.Alltoallw].
func (c *Comm) Ialltoallw(dst, src []View) Request {
	return c.begin(withViews(&coll.Args{Kind: coll.Alltoallv}, dst, src))
}

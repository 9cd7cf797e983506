package mpi

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/mpi/internal/bridge"
)

func init() {
	bridge.LineageOf = func(comm any) *bridge.Lineage { return &comm.(*Comm).lineage }
	bridge.Run = func(ctx context.Context, comm any, name string, f func(*ch4.Comm, *coll.Call) error) error {
		c := comm.(*Comm)
		if c == nil {
			return c.fail(name, errNilComm)
		}
		return c.fail(name, c.coll.Run(ctx, name, func(k *coll.Call) error { return f(c.comm, k) }))
	}
}

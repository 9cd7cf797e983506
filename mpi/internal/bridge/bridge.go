// Package bridge gives the packages beside mpi what they need of a communicator, with no trace
// of that in its API.
package bridge

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
)

// Run calls f as one blocking collective of comm, which is an *mpi.Comm. Package mpi sets it.
var Run func(ctx context.Context, comm any, name string, f func(*ch4.Comm, *coll.Call) error) error

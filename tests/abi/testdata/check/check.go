// Package check is for the Go half of a test what check.h is for the C half.
package check

import (
	"context"
	"fmt"

	"github.com/methane/methane/mpi"
)

// Main runs f on this rank. A program that passes prints "ok", once.
func Main(f func(ctx context.Context, world *mpi.Comm)) {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		f(ctx, world)
		if world.Rank() == 0 && world.Session().Parent() == nil {
			fmt.Println("ok")
		}
		return nil
	})
}

// That ends the job, with a traceback, unless the condition holds.
func That(condition bool) {
	if !condition {
		panic("not so")
	}
}

// OK ends the job if there is an error.
func OK(err error) {
	if err != nil {
		panic(err)
	}
}

// Value returns v, or ends the job if there is an error.
func Value[T any](v T, err error) T {
	OK(err)
	return v
}

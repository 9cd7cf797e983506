package construct_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/testkit"
)

func TestRanksThatCallDifferentConstructorsAllGetAMismatch(t *testing.T) {
	ctx := testkit.Context(t)
	testkit.Untyped(t, 3, func(world *coll.Comm) error {
		accept := func([]uint32) error { return nil }
		constructors := []func() (*ch4.Comm, error){
			func() (*ch4.Comm, error) { return construct.Dup(ctx, world, "dup") },
			func() (*ch4.Comm, error) { return construct.Split(ctx, world, 1, 0) },
			func() (*ch4.Comm, error) { return construct.Create(ctx, world, []int{world.Rank()}) },
			func() (*ch4.Comm, error) { return construct.SplitIf(ctx, world, "cart", 0, 0, accept) },
		}
		for first := range constructors {
			mine := (first + world.Rank()%2) % len(constructors)
			if made, err := constructors[mine](); made != nil || !errors.Is(err, fault.Mismatch) {
				return fmt.Errorf("constructor %d: got %v", mine, err) //nolint:errorlint // it may be nil
			}
		}
		return world.Do(ctx, &coll.Args{Kind: coll.Barrier})
	})
}

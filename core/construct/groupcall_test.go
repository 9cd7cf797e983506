package construct_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/testkit"
)

// Calls on overlapping groups follow each other under one tag, and some of their members fail them.
func TestABadArgumentFailsOnlyItsOwnGroupCall(t *testing.T) {
	const size = 7
	ctx := testkit.Context(t)
	for seed := range testkit.Seeds(10) {
		testkit.Untyped(t, size, func(world *coll.Comm) error {
			parent, random := &construct.Parent{Comm: world.Comm}, rand.New(rand.NewPCG(seed, 0))
			for call := range 40 {
				members := random.Perm(size)[:1+random.IntN(size)]
				culprits := slices.DeleteFunc(slices.Clone(members), func(int) bool { return random.IntN(6) > 0 })
				cause := fmt.Sprintf("in call %d ", call)
				if slices.Contains(culprits, world.Me()) {
					parent.Fail(members, errors.New(cause))
					continue
				}
				made, err := parent.Subset(ctx, members, 1, "test")
				switch place := slices.Index(members, world.Me()); {
				case place >= 0 && len(culprits) > 0:
					if !errors.Is(err, fault.Arg) || !strings.Contains(err.Error(), cause) {
						return fmt.Errorf("seed %d, call %d: got %v", seed, call, err) //nolint:errorlint // it may be nil
					}
				case err != nil || (made != nil) != (place >= 0):
					return fmt.Errorf("seed %d, call %d: got %v, %v", seed, call, made, err) //nolint:errorlint // it may be nil
				case made != nil:
					n, in := len(members), []byte{0}
					_, err := made.Sendrecv(ctx, datatype.Bytes([]byte{byte(world.Me())}), (place+1)%n, 0, datatype.Bytes(in), ch4.AnySource, 0)
					if err := errors.Join(err, made.Close()); err != nil || int(in[0]) != members[(place+n-1)%n] {
						return fmt.Errorf("seed %d, call %d: heard from %d, %v", seed, call, in[0], err) //nolint:errorlint // it may be nil
					}
				}
			}
			return world.Do(ctx, &coll.Args{Kind: coll.Barrier})
		})
	}
}

func TestMembersThatPassDifferentGroupsFail(t *testing.T) {
	ctx := testkit.Context(t)
	for name, create := range map[string]func(*coll.Comm, []int) (*ch4.Comm, error){
		"create": func(c *coll.Comm, ranks []int) (*ch4.Comm, error) { return construct.Create(ctx, c, ranks) },
		"subset": func(c *coll.Comm, ranks []int) (*ch4.Comm, error) {
			return (&construct.Parent{Comm: c.Comm}).Subset(ctx, ranks, 0, "test")
		},
	} {
		testkit.Untyped(t, 3, func(world *coll.Comm) error {
			ranks := [][]int{{0, 1, 2}, {0, 1, 2}, {0, 2, 1}}[world.Me()]
			if _, err := create(world, ranks); !errors.Is(err, fault.Mismatch) {
				return fmt.Errorf("%s: got %v", name, err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
}

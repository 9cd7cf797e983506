package obj_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/mpi/obj"
)

// The calls share their buffers, and a value may keep the one that it came in.
func TestLaterCallsLeaveAReceivedValueAlone(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, me, peer := testkit.Context(t), c.Rank(), 1-c.Rank()
		var got, want []sample
		for seed := range uint64(40) {
			r := rand.New(rand.NewPCG(seed, 0))
			length := 1 + r.IntN(1<<r.IntN(15))
			of := func(rank int) sample {
				return sample{"s", slices.Repeat([]float64{float64(2*int(seed) + rank)}, length)}
			}
			keep := func(ranks ...int) func([]sample, error) {
				return func(values []sample, err error) {
					if err != nil {
						t.Fatalf("seed %d: %v", seed, err)
					}
					got = append(got, values...)
					for _, rank := range ranks {
						want = append(want, of(rank))
					}
				}
			}
			one := func(v sample, err error) ([]sample, error) { return []sample{v}, err }

			keep(peer)(one(value(obj.Sendrecv(ctx, c, of(me), peer, peer, 0))))
			future := obj.Irecv[sample](c, peer, 1)
			keep()(nil, obj.Send(ctx, c, of(me), peer, 1))
			keep(peer)(one(value(future.Wait(ctx))))
			keep(1)(one(obj.Bcast(ctx, c, of(me), 1)))
			keep(me)(one(obj.Scatter(ctx, c, []sample{of(0), of(1)}, 0)))
			keep(1)(one(obj.Allreduce(ctx, c, of(me), func(_, upper sample) sample { return upper })))
			keep(0, 1)(obj.Allgather(ctx, c, of(me)))
			keep(0, 1)(obj.Alltoall(ctx, c, []sample{of(me), of(me)}))
		}
		same := func(a, b sample) bool { return a.Label == b.Label && slices.Equal(a.Values, b.Values) }
		if !slices.EqualFunc(got, want, same) {
			t.Error("a value has changed")
		}
	})
}

package obj_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/mpi/obj"
)

func TestAValueAndNumbersAreNotTakenForEachOther(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		ctx := t.Context()
		refused := func(name string, send mpi.Request, err error) {
			t.Helper()
			if _, sendErr := send.Wait(ctx); sendErr != nil || !errors.Is(err, mpi.ErrType) {
				t.Errorf("%s: the send gave %v, and the receive %v", name, sendErr, err)
			}
		}
		for _, n := range []int{1, 100_000} {
			numbers := make([]float64, n)
			send := obj.Isend(c, numbers, 0, 0)
			_, err := mpi.Recv(ctx, c, make([]float64, n+1), 0, 0)
			refused("Recv", send, err)

			send = obj.Isend(c, numbers, 0, 0)
			_, _, err = mpi.RecvAppend[int8](ctx, c, nil, 0, 0)
			refused("RecvAppend", send, err)

			send = mpi.Isend(c, numbers, 0, 0)
			_, _, err = obj.Recv[[]float64](ctx, c, 0, 0)
			refused("obj.Recv", send, err)
		}
		send := mpi.Isend(c, []int64{7, 42}, 0, 0)
		_, _, err := obj.Irecv[int64](c, 0, 0).Wait(ctx)
		refused("obj.Irecv", send, err)

		send = mpi.Isend(c, make([]byte, 9), 0, 0)
		_, _, err = obj.Recv[byte](ctx, c, 0, 0)
		refused("obj.Recv of bytes", send, err)
	})
}

func TestAValueCanBePassedOnAsBytes(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		ctx := t.Context()
		sendErr := obj.Send(ctx, c, parcelOf(1, 2), 0, 0)
		message, _, recvErr := mpi.RecvAppend[byte](ctx, c, nil, 0, 0)
		if err := errors.Join(sendErr, recvErr, mpi.Send(ctx, c, message, 0, 1)); err != nil {
			t.Fatal(err)
		}
		expect(t, "recv", parcelOf(1, 2))(value(obj.Recv[parcel](ctx, c, 0, 1)))
	})
}

func errorOf[T any](_ T, err error) error { return err }

func TestACollectiveOfValuesThatMeetsOneOfNumbersFails(t *testing.T) {
	type call = func(ctx context.Context, c *mpi.Comm, v []float64, root int) error
	for name, calls := range map[string][2]call{
		"bcast": {
			func(ctx context.Context, c *mpi.Comm, v []float64, root int) error {
				return errorOf(obj.Bcast(ctx, c, v, root))
			},
			func(ctx context.Context, c *mpi.Comm, _ []float64, root int) error {
				return mpi.Bcast(ctx, c, make([]float64, 32), root)
			},
		},
		"gather": {
			func(ctx context.Context, c *mpi.Comm, v []float64, root int) error {
				return errorOf(obj.Gather(ctx, c, v, 1-root))
			},
			func(ctx context.Context, c *mpi.Comm, v []float64, root int) error {
				return mpi.Gatherv(ctx, c, new(mpi.Parts[float64]), v, 1-root)
			},
		},
		"scatter": {
			func(ctx context.Context, c *mpi.Comm, v []float64, root int) error {
				return errorOf(obj.Scatter(ctx, c, [][]float64{v, v}, root))
			},
			func(ctx context.Context, c *mpi.Comm, v []float64, root int) error {
				return errorOf(mpi.Scatterv(ctx, c, nil, [][]float64{v, v}, root))
			},
		},
		"allgather": {
			func(ctx context.Context, c *mpi.Comm, v []float64, _ int) error {
				return errorOf(obj.Allgather(ctx, c, v))
			},
			func(ctx context.Context, c *mpi.Comm, v []float64, _ int) error {
				return mpi.Allgatherv(ctx, c, new(mpi.Parts[float64]), v)
			},
		},
		"alltoall": {
			func(ctx context.Context, c *mpi.Comm, v []float64, _ int) error {
				return errorOf(obj.Alltoall(ctx, c, [][]float64{v, v}))
			},
			func(ctx context.Context, c *mpi.Comm, v []float64, _ int) error {
				return mpi.Alltoallv(ctx, c, new(mpi.Parts[float64]), [][]float64{v, v})
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			mpitest.Run(t, 2, func(t testing.TB, world *mpi.Comm) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				for trial := range 8 {
					// Data goes from sender to the other rank, by messages or, after many barriers, through shared memory.
					sender, length, barriers := trial&1, 1+trial&2*5000, trial&4*4
					c, err := world.Dup(ctx)
					for i := 0; i < barriers && err == nil; i++ {
						err = c.Barrier(ctx)
					}
					if err := errors.Join(err, world.Barrier(ctx)); err != nil {
						t.Fatal(err)
					}
					err = calls[c.Rank()](ctx, c, make([]float64, length), sender)
					if c.Rank() != sender && !errors.Is(err, mpi.ErrMismatch) {
						t.Errorf("trial %d: %v", trial, err)
					}
					c.Close()
				}
			})
		})
	}
}

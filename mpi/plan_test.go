package mpi_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// ringPlan sends the even elements of out to the right, and the odd ones to the left.
func ringPlan(c *mpi.Comm, out, in []int) *mpi.Plan {
	left, right := (c.Rank()+c.Size()-1)%c.Size(), (c.Rank()+1)%c.Size()
	n := len(out) / 2
	p := c.NewPlan()
	p.Send(mpi.Strided(out, n, 1, 2), right, 0)
	p.Send(mpi.Strided(out[1:], n, 1, 2), left, 1)
	p.Send(mpi.Slice(out), mpi.ProcNull, 2)
	p.Recv(mpi.Slice(in[:n]), left, 0)
	p.Recv(mpi.Slice(in[n:]), right, 1)
	p.Recv(mpi.Slice(in), mpi.ProcNull, 2)
	return p
}

func TestPlanMovesFreshDataOnEveryRun(t *testing.T) {
	for _, ranks := range []int{1, 2, 3} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			left, right := (c.Rank()+ranks-1)%ranks, (c.Rank()+1)%ranks
			for _, n := range []int{1, 700, 40000} {
				out, in := make([]int, 2*n), make([]int, 2*n)
				p := ringPlan(c, out, in)
				for run := range 5 {
					value := func(rank, i int) int { return (i*8+run)*8 + rank }
					for i := range out {
						out[i] = value(c.Rank(), i)
					}
					req := p.Start()
					if st, err := req.Wait(t.Context()); err != nil || st.Source != left || st.Count != n {
						t.Fatalf("got %+v, %v", st, err)
					}
					for i := range n {
						if in[i] != value(left, 2*i) || in[n+i] != value(right, 2*i+1) {
							t.Fatalf("run %d: element %d of %d is wrong", run, i, n)
						}
					}
				}
				p.Close()
			}
		})
	}
}

func TestPlanAllocatesNothing(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		p := ringPlan(c, make([]int, 64), make([]int, 64))
		allocs := testing.AllocsPerRun(100, func() {
			if err := p.Run(t.Context()); err != nil {
				t.Fatal(err)
			}
		})
		if allocs != 0 {
			t.Errorf("%v allocations in a run", allocs)
		}
	})
}

func TestPlanReportsAnErrorAndFinishesTheOtherParts(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		long, short, big := []int{1, 2, 3}, make([]int, 2), make([]int, 1<<16)
		p := c.NewPlan()
		p.Recv(mpi.Slice(short), 1-c.Rank(), 4)
		p.Recv(mpi.Slice(big), 1-c.Rank(), 5)
		p.Send(mpi.Slice(long), 1-c.Rank(), 4)
		p.Send(mpi.Slice(slices.Repeat([]int{7}, len(big))), 1-c.Rank(), 5)
		err := p.Run(t.Context())
		if e, ok := errors.AsType[*mpi.OpError](err); !ok || !errors.Is(err, mpi.ErrTruncate) || e.Op != "recv" || e.Tag != 4 {
			t.Errorf("got %v", err)
		}
		if big[len(big)-1] != 7 {
			t.Error("the other receive was not finished")
		}
	})
}

func TestPlanWithABadPartStartsNothing(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		buf := make([]int, 4)
		for class, spoil := range map[mpi.Class]func(*mpi.Plan){
			mpi.ErrRank:   func(p *mpi.Plan) { p.Send(mpi.Slice(buf), 1, 0) },
			mpi.ErrTag:    func(p *mpi.Plan) { p.Recv(mpi.Slice(buf), 0, -1) },
			mpi.ErrArg:    func(p *mpi.Plan) { p.Recv(mpi.Indexed(buf, []int{1, 1}), 0, 0) },
			mpi.ErrType:   func(p *mpi.Plan) { p.Send(mpi.Slice([]string{""}), 0, 0) },
			mpi.ErrClosed: func(p *mpi.Plan) { p.Close() },
		} {
			p := c.NewPlan()
			p.Send(mpi.Slice(buf), 0, 9) // which would be reported as a leak
			p.Recv(mpi.Slice(buf), 0, 8)
			spoil(p)
			if err := p.Run(t.Context()); !errors.Is(err, class) {
				t.Errorf("got %v, want %v", err, class)
			}
		}
		if err := (*mpi.Comm)(nil).NewPlan().Run(t.Context()); !errors.Is(err, mpi.ErrArg) {
			t.Errorf("with no communicator: %v", err)
		}
	})
}

func TestPlanRunsOnceAtATime(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		got := make([]int, 1)
		p := c.NewPlan()
		p.Recv(mpi.Slice(got), 0, 0)
		first := p.Start()
		if err := p.Run(t.Context()); !errors.Is(err, mpi.ErrRequest) {
			t.Errorf("a second run gave %v", err)
		}
		done := first.Done()
		if err := mpi.SendValue(t.Context(), c, 5, 0, 0); err != nil {
			t.Fatal(err)
		}
		<-done
		if _, err := first.Wait(t.Context()); err != nil || got[0] != 5 {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestPlanEndsWithItsContextOrCommunicator(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		p := c.NewPlan()
		p.Recv(mpi.Slice(make([]int, 1)), 0, 0)
		p.Recv(mpi.Slice(make([]int, 1)), 0, 1)
		ctx, cancel := context.WithCancel(t.Context())
		go cancel()
		if err := p.Run(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled: %v", err)
		}
		req := p.Start()
		c.Revoke(nil)
		if _, err := req.Wait(t.Context()); !errors.Is(err, mpi.ErrRevoked) {
			t.Errorf("revoked: %v", err)
		}
	})
}

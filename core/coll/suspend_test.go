package coll

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// lateBurst starts collectives of one kind, and waits for them in reverse. One rank starts only when
// the others have, so that theirs are suspended or queued. It may revoke c first.
func (r *rank) lateBurst(c *Comm, kind Kind, random *rand.Rand, revoke bool) {
	size := c.Local().Size
	late, flights := random.IntN(size) == c.Rank(), make([]flight, 1+random.IntN(4))
	ctx := r.ctx
	if random.IntN(2) == 0 { // a waiter whose context cannot end runs more itself; the deadline revokes c
		ctx = context.WithoutCancel(ctx)
	}
	meet := func() { r.must(r.world.Do(r.ctx, &Args{Kind: Barrier})) }
	if late {
		meet()
	}
	if late && revoke {
		c.Revoke(errors.New("enough"))
	}
	for i := range flights {
		f := &flights[i]
		f.trial = &trial{rank: r, c: c, kind: kind, root: random.IntN(size), op: sum, salt: random.Uint64()}
		f.n, f.inPlace = []int{0, 3, 40, 600, 1500}[random.IntN(5)], random.IntN(2) == 0 && !kind.has(neighbor)
		f.attempt = f.prepare()
		f.request = c.Begin(&f.Args)
	}
	if !late {
		meet()
	}
	for i := len(flights) - 1; i >= 0; i-- {
		f := &flights[i]
		if _, f.err = f.request.Wait(ctx); !revoke || !errors.Is(f.err, fault.Revoked) {
			r.must(f.err)
		}
		f.land()
	}
}

func TestNonblockingCollectivesOutlastALateRankOrEndWithARevocation(t *testing.T) {
	useTuning(t, "defaults")
	tuning{&tune.CollShareAfter: 1, &tune.CollFlatRanks: 4, &tune.CollTimedCopy: 256, &tune.CollTrialPeriod: 5}.apply(t)
	for _, size := range []int{2, 3, 5} {
		runJob(t, size, func(r *rank) {
			for kind := Barrier; kind < kinds; kind++ {
				c, random := r.derive(size, 0), rand.New(rand.NewPCG(uint64(size), uint64(kind)))
				deadline := time.AfterFunc(jobDeadline, func() { c.Revoke(context.DeadlineExceeded) })
				(&trial{rank: r, c: c, kind: Allreduce, n: 500, op: sum}).run() // which gets the data buffers
				for range seeds(40) {
					r.lateBurst(c, kind, random, false)
				}
				r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
				r.lateBurst(c, kind, random, true)
				deadline.Stop()
				r.must(c.Close())
			}
		})
	}
}

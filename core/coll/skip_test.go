package coll

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

var errBad = fault.Count.Errorf("it is made up")

func (r *rank) skip(c *Comm, kind Kind) {
	request := c.Skip(Ordinary, kind.String(), errBad)
	if _, err := request.Wait(r.ctx); !errors.Is(err, errBad) {
		r.failf("skipping %v gave %v", kind, err)
	}
}

// Ranks pass bad arguments at random, alone or together, and also several times in a row.
func TestABadArgumentCostsOneCollectiveAtMost(t *testing.T) {
	for name := range tunings {
		t.Run(name, func(t *testing.T) {
			useTuning(t, name)
			for _, size := range []int{2, 5} {
				runJob(t, size, func(r *rank) {
					for seed := range seeds(10) {
						r.newScript(seed).playWithBadArguments(rand.New(rand.NewPCG(seed, 2)))
					}
				})
			}
		})
	}
}

func (s *script) playWithBadArguments(random *rand.Rand) {
	for range 25 {
		var anybodys, mine []bool
		flights := s.burst(s.ctx, func(a *Args) {
			size, culprits := s.c.Members().Size(), 0
			switch random.IntN(10) {
			case 0, 1:
				culprits = 1 << random.IntN(size)
			case 2:
				culprits = random.IntN(1 << size)
			case 3:
				culprits = (1<<size - 1) &^ random.IntN(2)
			}
			a.KeepUsable = true
			if culprits>>s.c.Me()&1 != 0 {
				*a = Args{Kind: a.Kind, Err: errBad, KeepUsable: true}
			}
			anybodys, mine = append(anybodys, culprits != 0), append(mine, a.Err != nil)
		})
		for i, f := range flights {
			switch {
			case mine[i] && !errors.Is(f.err, errBad), !anybodys[i] && f.err != nil, errors.Is(f.err, fault.Revoked):
				s.failf("%v: got %v; bad here: %v, anywhere: %v", f.trial, f.err, mine[i], anybodys[i])
			case !f.isLeftAlone():
				s.failf("%v: a buffer was written after its call had ended", f.trial)
			}
		}
	}
	s.must(s.c.Do(s.ctx, &Args{Kind: Barrier}))
	s.must(s.world.Do(s.ctx, &Args{Kind: Barrier}))
	s.must(s.c.Close())
}

func TestOnlyTheRanksThatNeedARankThatSkipsGetAnError(t *testing.T) {
	const root, skipper, other = 0, 1, 2
	runJob(t, 3, func(r *rank) {
		for range 2 * shareAfter { // on messages, and then on shared memory
			for _, test := range []struct {
				kind  Kind
				fails [3]bool
			}{
				{Bcast, [3]bool{}}, {Scatter, [3]bool{}}, {Gather, [3]bool{root: true}},
				{Allreduce, [3]bool{root: true, other: true}}, {Scan, [3]bool{other: true}},
			} {
				if r.world.Rank() == skipper {
					r.skip(r.world, test.kind)
				} else {
					f := flight{trial: &trial{rank: r, c: r.world, kind: test.kind, root: root, n: 2, op: sum}}
					f.attempt = f.prepare()
					f.err = r.world.Do(r.ctx, &f.Args)
					f.land()
					if errors.Is(f.err, fault.Mismatch) != test.fails[r.world.Rank()] {
						r.failf("%v: got %v", test.kind, f.err)
					}
				}
				(&trial{rank: r, c: r.world, kind: Allreduce, n: 2, op: sum}).run()
			}
		}
	})
}

func TestALongMessageToARankThatSkipsIsDropped(t *testing.T) {
	runJob(t, 2, func(r *rank) {
		long := datatype.Bytes(make([]byte, 1<<20))
		for skipperIsLate := range 2 {
			c := r.derive(2, 0)
			var request ch4.Request
			for step := range 2 {
				if c.Rank() == 0 && step != skipperIsLate {
					request = c.Begin(&Args{Kind: Bcast, Dst: long, Src: long})
				} else if c.Rank() == 1 && step == skipperIsLate {
					request = c.Skip(Ordinary, "bcast", errBad)
				}
				r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
			}
			if _, err := request.Wait(r.ctx); !errors.Is(err, []error{nil, errBad}[c.Rank()]) {
				r.failf("got %v", err)
			}
			r.must(c.Do(r.ctx, &Args{Kind: Barrier}))
		}
	})
}

func TestAPersistentCollectiveThatOneRankCouldNotMakeFailsAtEveryStart(t *testing.T) {
	runJob(t, 3, func(r *rank) {
		if r.world.Rank() == 1 {
			r.world.Skip(Init, "barrier", errBad)
		} else {
			p := r.world.Persist(&Args{Kind: Barrier})
			for range 2 {
				request := p.Start()
				if _, err := request.Wait(r.ctx); err == nil || !strings.Contains(err.Error(), "rank 1 passed a bad argument to barrier") {
					r.failf("got %v", err)
				}
			}
		}
		request := r.world.Persist(&Args{Kind: Barrier}).Start()
		_, err := request.Wait(r.ctx)
		r.must(err)
	})
}

func TestASkipIsForgottenBeforeItsTagComesRoundAgain(t *testing.T) {
	useTuning(t, "messages, short")
	runJob(t, 2, func(r *rank) {
		if r.world.Rank() == 1 {
			r.skip(r.world, Barrier)
		} else if err := r.world.Do(r.ctx, &Args{Kind: Barrier}); !errors.Is(err, fault.Mismatch) {
			r.failf("got %v", err)
		}
		for lap := range uint64(2 * turns / expireEvery) {
			for range 3 {
				r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
			}
			r.world.operation().local.Turn = (lap+1)*expireEvery - 1
		}
	})
}

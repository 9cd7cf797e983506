package coll

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
)

// A script is an endless series of collectives, which is the same on all ranks.
type script struct {
	*rank
	c      *Comm
	random *rand.Rand
	last   *trial
}

// newScript chooses a communicator of all the ranks: on one host, on several, or of two groups.
func (r *rank) newScript(seed uint64) *script {
	s, size := &script{rank: r, random: rand.New(rand.NewPCG(seed, 0))}, r.world.Local().Size
	switch layout := s.random.IntN(6); {
	case layout < len(layouts):
		s.c = r.derive(size, 0)
		s.c.pretendHosts(layouts[layout])
	case layout == len(layouts):
		s.c = r.derive(size, size/2)
	default:
		s.c = r.derive(size, 0)
	}
	return s
}

// next often repeats the last collective, as programs do. Stale data then passes every check
// of the arguments, and only its value gives it away.
func (s *script) next() *trial {
	if s.last != nil && s.random.IntN(3) > 0 {
		again := *s.last
		again.salt = s.random.Uint64()
		return &again
	}
	x := &trial{rank: s.rank, c: s.c, op: affine, root: s.random.IntN(s.c.Members().Size()), salt: s.random.Uint64()}
	for x.kind == internal || !x.isPossible() {
		x.kind = Kind(s.random.IntN(int(kinds)))
	}
	x.n = []int{0, 1, 3, 40, 301, 3000}[s.random.IntN(6)]
	x.inPlace = s.random.IntN(4) == 0 && !s.c.IsInter() && !x.kind.has(neighbor)
	if variant := s.random.IntN(6); variant == 0 {
		x.strided = true
	} else {
		x.learn = variant == 1
	}
	s.last = x
	return x
}

// A flight is a collective that has been started.
type flight struct {
	*trial
	*attempt
	persistent *Persistent
	request    ch4.Request
	err        error
}

// burst runs a few collectives in one of the three forms, and returns them when all have ended.
// Each one's arguments go through change first.
func (s *script) burst(ctx context.Context, change func(*Args)) []*flight {
	const blocking, nonblocking, persistent = 0, 1, 2
	form, flights := s.random.IntN(3), make([]*flight, 1+s.random.IntN(8))
	for i := range flights {
		f := &flight{trial: s.next()}
		f.attempt, flights[i] = f.prepare(), f
		change(&f.Args)
		switch {
		case form == blocking, form == nonblocking && s.random.IntN(8) == 0:
			f.err = s.c.Do(ctx, &f.Args)
			f.land()
		case form == nonblocking:
			f.request = s.c.Begin(&f.Args)
		default:
			f.persistent = s.c.Persist(&f.Args)
			defer f.persistent.Close()
			f.request = f.persistent.Start()
		}
	}
	for restarts := s.random.IntN(2 * shareAfter); restarts >= 0; restarts-- {
		for _, f := range flights {
			if f.request.Live() {
				_, f.err = f.request.Wait(s.ctx)
				f.land()
			}
		}
		for i := 0; form == persistent && restarts > 0 && i < min(len(flights), 2); i++ {
			flights[i].restart()
		}
	}
	return flights
}

// restart starts a persistent collective again, with other data.
func (f *flight) restart() {
	f.salt++
	fresh := f.prepare()
	copy(f.dst.words, fresh.dst.words)
	copy(f.src.words, fresh.src.words)
	f.request = f.persistent.Start()
}

// land checks the result, and then reuses the buffers at once, as a program may.
func (f *flight) land() {
	if f.err == nil && !f.isRight() {
		f.failf("%v: wrong data and no error", f.trial)
	}
	clear(f.src.words)
	clear(f.dst.words)
}

func (f *flight) isLeftAlone() bool {
	isSet := func(word uint64) bool { return word != 0 }
	return !slices.ContainsFunc(f.src.words, isSet) && !slices.ContainsFunc(f.dst.words, isSet)
}

// playUntilInterrupted has one rank call interrupt at a random moment. The function that it is
// given ends the context of that rank's blocking calls.
func (s *script) playUntilInterrupted(interrupt func(cancel func())) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	victim, after, delay := s.random.IntN(s.c.Members().Size()), s.random.IntN(6), s.random.IntN(1000)
	var ended []*flight
	for step := 0; !slices.ContainsFunc(ended, func(f *flight) bool { return f.err != nil }); step++ {
		if step == after && victim == s.c.Me() {
			time.AfterFunc(time.Duration(delay)*time.Microsecond, func() { interrupt(cancel) })
		}
		ended = s.burst(ctx, func(*Args) {})
	}
	for _, f := range ended {
		switch {
		case errors.Is(f.err, fault.Mismatch):
			s.failf("%v: the ranks agree, but: %v", f.trial, f.err)
		case !f.isLeftAlone():
			s.failf("%v: a buffer was written after its call had ended", f.trial)
		}
	}
}

func seeds(full int) uint64 {
	switch {
	case os.Getenv("METHANE_SOAK") != "":
		return 50 * uint64(full)
	case hurried():
		return uint64(full) / 5
	}
	return uint64(full)
}

func TestAfterARevocationOrADeadlineEachCollectiveGivesAnErrorOrTheRightBytes(t *testing.T) {
	for name := range tunings {
		t.Run(name, func(t *testing.T) {
			useTuning(t, name)
			for _, size := range []int{2, 5} {
				runJob(t, size, func(r *rank) {
					for seed := range seeds(25) {
						s := r.newScript(seed)
						s.playUntilInterrupted(func(cancel func()) {
							if seed%2 == 0 {
								s.c.Revoke(errors.New("enough"))
							} else {
								cancel()
							}
						})
						r.must(s.c.Close())
					}
				})
			}
		})
	}
}

func TestAfterADeathEachCollectiveGivesAnErrorOrTheRightBytes(t *testing.T) {
	names := slices.Sorted(maps.Keys(tunings))
	for seed := range seeds(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			useTuning(t, names[int(seed)%len(names)])
			runProcesses(t, 3+int(seed)%2, func(r *rank) {
				s := r.newScript(seed)
				r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
				s.playUntilInterrupted(func(func()) { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
			})
		})
	}
}

// The rank that is interrupted has many more collectives queued, all alike.
func TestCollectivesQueuedBehindAFailedOneLeaveSharedMemoryAlone(t *testing.T) {
	useTuning(t, "shm, flat")
	runJob(t, 2, func(r *rank) {
		for seed := range seeds(300) {
			c, random := r.derive(2, 0), rand.New(rand.NewPCG(seed, 1))
			if c.Rank() == 1 {
				time.AfterFunc(time.Duration(random.IntN(500))*time.Microsecond, func() { c.Revoke(nil) })
			}
			for salt, failed := uint64(0), false; !failed; {
				var flights [8]flight
				for i := range flights {
					salt++
					f := &flights[i]
					f.trial = &trial{rank: r, c: c, kind: Allreduce, n: 100, op: sum, salt: salt}
					f.attempt = f.prepare()
					f.request = c.Begin(&f.Args)
				}
				for i := range flights {
					f := &flights[i]
					_, f.err = f.request.Wait(r.ctx)
					f.land()
					if errors.Is(f.err, fault.Mismatch) {
						r.failf("seed %d: %v", seed, f.err)
					}
					failed = failed || f.err != nil
				}
			}
			r.must(c.Close())
		}
	})
}

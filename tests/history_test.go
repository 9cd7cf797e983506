package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// Every process of a history works out the whole of it from the seed (see model_test.go), and
// plays its own part as fast as it can. Each leaves a file when it ends as the model says.

type actor struct {
	ctx     context.Context
	seed    uint64
	dir     string
	me      int
	session *mpi.Session
	comms   map[int]*mpi.Comm
	before  testkit.Holdings
}

const actorName = "actor"

var actorRole = program(actorName, func(args []string) {
	ctx := context.Background()
	a := &actor{ctx: ctx, seed: uint64(number(args[0])), dir: args[1], comms: map[int]*mpi.Comm{}}
	h, job := newHistory(a.seed), number(args[2])
	time.Sleep(time.Nanosecond) // which starts Go's poller
	a.before = testkit.Held()
	a.session = must(mpi.Open(ctx, nil))
	world := a.session.World()
	a.me, a.comms[h.jobs[job].world] = h.jobs[job].processes[world.Rank()], world
	if parent := a.session.Parent(); parent != nil {
		a.comms[h.jobs[job].parent] = parent
	}
	for i, s := range h.steps {
		if slices.Contains(s.who, a.me) {
			a.play(i, s)
		}
	}
	panic("the history has no end for this process")
})

func (a *actor) leaveWord(word ...any) {
	check(os.WriteFile(filepath.Join(a.dir, fmt.Sprint(word...)), nil, 0o600))
}

func (a *actor) play(i int, s step) {
	defer func() {
		if failure := recover(); failure != nil {
			fmt.Printf("process %d, step %d, %+v: %v\n", a.me, i, s, failure)
			os.Exit(1)
		}
	}()
	ctx, c := a.ctx, a.comms[s.comm]
	switch s.action {
	case spawn:
		a.comms[s.made] = must(c.Spawn(ctx, 0, role{roleFlag, actorName}.with(a.seed, a.dir, s.job).spawned(s.size)))
	case accept:
		listener := must(c.Listen(ctx, 0))
		if c.Rank() == 0 {
			check(a.session.Publish(ctx, fmt.Sprint(a.dir, s.made), listener.Port()))
		}
		a.comms[s.made] = must(listener.Accept(ctx))
		check(listener.Close())
	case connect:
		var port mpi.Port
		if c.Rank() == 0 {
			port = must(a.session.Lookup(ctx, fmt.Sprint(a.dir, s.made)))
		}
		a.comms[s.made] = must(c.Connect(ctx, 0, port))
	case merge:
		a.comms[s.made] = must(c.Merge(ctx, false))
	case duplicate:
		a.comms[s.made] = must(c.Dup(ctx))
	case talk:
		check(testkit.Talk(ctx, c, s.size))
	case post:
		check(mpi.SendValue(ctx, c, s.job, s.rank, mpi.Tag(100+s.job)))
	case fetch:
		got, _, err := mpi.RecvValue[int](ctx, c, s.rank, mpi.Tag(100+s.job))
		expect(got == s.job && err == nil || s.mayFail && errors.Is(err, mpi.ErrProcFailed), "got %d, %v", got, err)
	case miss:
		err := errorOf(c.Probe(ctx, s.rank, 1))
		expect(errors.Is(err, mpi.ErrProcFailed) || errors.Is(err, mpi.ErrClosed), "got %v", err)
	case closeComm:
		check(c.Close())
	case disconnect:
		check(c.Disconnect(ctx))
	case kill:
		a.kill(i, s)
	case finalize:
		a.finalize(s)
	}
}

// kill lets the others finish the steps that need the victim, or the model could not say how they end.
func (a *actor) kill(i int, s step) {
	a.leaveWord("step ", i, " ", a.me)
	if a.me != s.rank {
		return
	}
	for p := range s.size {
		word := fmt.Sprint("end ", p)
		if slices.Contains(s.who, p) {
			word = fmt.Sprint("step ", i, " ", p)
		}
		expect(testkit.Eventually(func() bool { return errorOf(os.Stat(filepath.Join(a.dir, word))) == nil }), "no word of %s", word)
	}
	a.leaveWord("end ", a.me)
	die()
}

func (a *actor) finalize(s step) {
	if s.bare {
		expect(testkit.Eventually(func() bool { return testkit.Held().Tables == 1 }), "holds %+v", testkit.Held())
	}
	check(a.session.Close(a.ctx))
	if !testkit.OnSharedMemory() {
		a.before.Descriptors = testkit.Held().Descriptors // a fabric's library keeps some for good
	}
	check(testkit.Settle(a.before))
	a.leaveWord("end ", a.me)
	os.Exit(0)
}

func playHistory(t *testing.T, seed uint64) error {
	dir := must(os.MkdirTemp("", "history"))
	defer os.RemoveAll(dir)
	h, output := newHistory(seed), &process{}
	var first []int
	for job := range h.jobs {
		if h.jobs[job].parent < 0 {
			first = append(first, job)
		}
	}
	// A launcher returns only when all that it started, or was asked to spawn, has ended.
	testkit.Each(t, first, func(_, job int) error {
		l := launch.New(launch.Options{Stdout: output, Stderr: output, KeepGoing: true})
		defer time.AfterFunc(testkit.Deadline, func() { l.Kill(1, "it hangs") }).Stop()
		l.Run([]launch.Cmd{{Path: self, Args: actorRole.with(seed, dir, job), Env: os.Environ(), N: len(h.jobs[job].processes)}})
		return nil
	})
	if ended := must(filepath.Glob(dir + "/end *")); len(ended) != len(h.gone) || strings.Contains(output.text(), "WARN") {
		return fmt.Errorf("history %d: %d of %d processes ended well:\n%s\n%s", seed, len(ended), len(h.gone), output.text(), h)
	}
	return nil
}

func TestRandomHistoriesOfManyJobs(t *testing.T) {
	count := 3 * testkit.Repeats(0)
	switch {
	case testkit.Soaking() && testkit.OnSharedMemory():
		count = 10_000
	case testkit.Soaking():
		count = 200
	case !testkit.OnSharedMemory():
		count /= 6
	}
	const atOnce = 4
	testkit.Each(t, make([]struct{}, atOnce), func(lane int, _ struct{}) error {
		for seed := lane; seed < count; seed += atOnce {
			if err := playHistory(t, uint64(seed)); err != nil {
				return err
			}
		}
		return nil
	})
	t.Log(count, "histories")
}

package coll

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/tune"
)

// A rank is one goroutine of a test's job.
type rank struct {
	*testing.T
	ctx   context.Context
	world *Comm
	stop  context.CancelFunc
}

// failf ends the whole job.
func (r *rank) failf(format string, args ...any) {
	r.Helper()
	if r.ctx.Err() != context.Canceled {
		r.Errorf("rank %d: "+format, append([]any{r.world.Rank()}, args...)...)
	}
	r.stop()
	panic(r)
}

func (r *rank) must(err error) {
	r.Helper()
	if err != nil {
		r.failf("%v", err)
	}
}

const jobDeadline = 3 * time.Minute

func runJob(t *testing.T, size int, f func(*rank)) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), jobDeadline)
	defer stop()
	t.Setenv("METHANE_SHM", "1") // the tests choose between shared memory and messages themselves
	var ranks sync.WaitGroup
	for _, job := range pmi.Local(size) {
		ranks.Go(func() { runRank(session.WithFixture(ctx, session.Fixture{Job: job}), t, stop, f) })
	}
	ranks.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

func runRank(ctx context.Context, t *testing.T, stop context.CancelFunc, f func(*rank)) {
	s, err := session.Open(ctx, session.Config{Logger: zap.NewNop()})
	if err != nil {
		t.Error(err)
		return
	}
	r := &rank{t, ctx, New(s.Device.World(), false), stop}
	defer func() {
		if value := recover(); value != nil && value != r {
			panic(value)
		}
		if err := s.Close(ctx); err != nil && !t.Failed() {
			t.Error(err)
		}
	}()
	f(r)
}

// runProcesses is runJob with a process for each rank, which runs the same test again.
// One of them is to die.
func runProcesses(t *testing.T, size int, f func(*rank)) {
	t.Helper()
	const isRank, survived = "METHANE_COLL_TEST_RANK", "the rank has survived"
	if os.Getenv(isRank) != "" {
		ctx, stop := context.WithTimeout(t.Context(), jobDeadline)
		defer stop()
		runRank(ctx, t, stop, f)
		if !t.Failed() {
			fmt.Println(survived)
		}
		return
	}
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	launcher := launch.New(launch.Options{Name: "test", Stdout: output, Stderr: output, KeepGoing: true})
	defer time.AfterFunc(2*jobDeadline, func() { launcher.Expire(1, "no end") }).Stop()
	launcher.Run([]launch.Cmd{{
		Path: os.Args[0], N: size, Args: []string{"-test.run=^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"},
		Env: append(os.Environ(), isRank+"=1", "METHANE_SHM=1", "GORACE=atexit_sleep_ms=0"),
	}})
	if text, err := os.ReadFile(output.Name()); err != nil || strings.Count(string(text), survived) != size-1 {
		t.Fatalf("%v\n%s", err, text)
	}
}

// derive returns a communicator of the first size ranks, or nil on the others. With a
// boundary it is an intercommunicator.
func (r *rank) derive(size, boundary int) *Comm {
	c, ids := r.world.Device().NewComm(), make([]int, r.world.Local().Size)
	ids[r.world.Rank()] = int(c.ID())
	r.must(r.world.Run(r.ctx, "derive", func(k *Call) error { return k.Allgather(intBytes(ids)) }))
	if r.world.Rank() >= size {
		r.must(c.Close())
		return nil
	}
	shape := ch4.Shape{Name: "derived", Me: r.world.Rank(), Boundary: boundary}
	var ranks []int
	for i := range size {
		ranks, shape.Contexts = append(ranks, i), append(shape.Contexts, uint64(ids[i]))
	}
	shape.Members = r.world.Members().Select(ranks)
	r.must(c.Bind(&shape))
	return New(c, false)
}

// pretendHosts has c take its ranks to be on the given hosts.
func (c *Comm) pretendHosts(hostOf func(rank int) int) {
	c.operation().located = true
	ids := make([]uint64, c.Local().Size)
	for i := range ids {
		ids[i] = uint64(hostOf(i))
	}
	c.operation().local.setHosts(ids)
}

// hurried reports whether to keep to a few rank counts: the race detector takes ten times as long.
func hurried() bool {
	build, _ := debug.ReadBuildInfo()
	return testing.Short() || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

const never = 1 << 40

// shareAfter is the default of tune.CollShareAfter.
var shareAfter = tune.CollShareAfter

// A tuning gives thresholds other values.
type tuning map[*int]int

// tunings force each algorithm at lengths that a test can afford.
var tunings = map[string]tuning{
	"defaults": {},
	"messages, short": {
		&tune.CollShareAfter: never, &tune.CollHalving: never, &tune.CollScatterRing: never, &tune.CollRing: never,
		&tune.CollChain: never, &tune.CollRelay: never, &tune.CollRelayRanks: 0, &tune.CollLeaderRelay: never,
	},
	"messages, long": {
		&tune.CollShareAfter: never, &tune.CollHalving: 0, &tune.CollSegment: 1000, &tune.CollScatterRing: 0, &tune.CollRing: 0,
		&tune.CollChain: 16, &tune.CollRelayRanks: never, &tune.CollLeaderRelay: 0, &tune.CollWindow: 3,
	},
	"shm, flat": {&tune.CollShareAfter: 1, &tune.CollDataBuffer: 1024, &tune.CollFlatReduce: never, &tune.CollSingleCopy: never},
	"shm, sliced, through rank 0": {
		&tune.CollShareAfter: 1, &tune.CollDataBuffer: 1024, &tune.CollFlatReduce: 0, &tune.CollSingleCopy: never,
		&tune.CollFlatRanks: 1, &tune.CollHalving: 0, &tune.CollNonTemporal: 0, &tune.CollOwnBlockFirst: 0,
	},
	"shm, flag slots only": {&tune.CollShareAfter: 1, &tune.CollDataBudget: 0},
}

// apply lasts until the test ends. No job may be running.
func (values tuning) apply(t *testing.T) {
	for threshold, value := range values {
		before := *threshold
		*threshold = value
		t.Cleanup(func() { *threshold = before })
	}
}

func useTuning(t *testing.T, name string) {
	tuning{&tune.CollDataBudget: never}.apply(t) // it is meant for one rank in a process
	tunings[name].apply(t)
}

func intBytes(s []int) []byte { return mem.Cast[byte](s) }

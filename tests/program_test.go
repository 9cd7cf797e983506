package tests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/netmod/drivers"
	"github.com/methane/methane/tests/manual"
)

func built(netmod string) bool {
	return slices.ContainsFunc(drivers.Modules(), func(m drivers.Module) bool { return m.Name == netmod && m.Driver != nil })
}

func TestAProgramInItsOwnModule(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a module and moves gibibytes")
	}
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS("testdata/ring")))
	manual.NewModule(t, dir)
	inModule := func(argv ...string) string {
		p := prepare(t, argv)
		p.Dir = dir
		return p.start().exits(0)
	}
	inModule("go", "build", "-o", "ring", ".")
	jobs := map[int]int{1: 1 << 24, 2: 1 << 30, 3: 1 << 24, 8: 1 << 24, 64: 1 << 20}
	if !testkit.OnSharedMemory() {
		delete(jobs, 64)
	}
	for n, largest := range jobs {
		if out := inModule(mpiexec, "-n", fmt.Sprint(n), "./ring", fmt.Sprint(largest)); out != fmt.Sprintln(n, "ranks passed", largest, "bytes") {
			t.Error(out)
		}
	}
	if out := inModule("go", "run", "-exec", mpiexec+" -n 4", ".", "64"); out != "4 ranks passed 64 bytes\n" {
		t.Error(out)
	}
	if out := inModule("./ring", "64"); out != "1 ranks passed 64 bytes\n" {
		t.Error(out)
	}
}

var giant = ranks("giant", func(ctx context.Context, world *mpi.Comm, _ []string) {
	// Untouched pages cost the sender nothing, so only a few places are marked.
	buf, marks := make([]byte, 1<<32+1), []int{0, 1<<31 - 1, 1 << 31, 1<<32 - 1, 1 << 32}
	if world.Rank() == 0 {
		for i, at := range marks {
			buf[at] = byte(i + 1)
		}
		check(mpi.Send(ctx, world, buf, 1, 0))
		return
	}
	st := must(mpi.Recv(ctx, world, buf, 0, 0))
	expect(st.Count == len(buf) && bytes.Count(buf, []byte{0}) == len(buf)-len(marks), "got %+v", st)
	for i, at := range marks {
		expect(buf[at] == byte(i+1), "byte %d is %d", at, buf[at])
	}
})

func TestAMessageOfOverFourGibibytes(t *testing.T) {
	if testing.Short() || testkit.Race {
		t.Skip("it needs 4 GiB, and the race detector a multiple of that")
	}
	runQuietly(t, giant.on(2))
}

var flood = ranks("flood", func(ctx context.Context, world *mpi.Comm, args []string) {
	buf, count := make([]int64, 128), number(args[0])
	check(testkit.Talk(ctx, world, 8))
	before := memoryKiB("status", "VmHWM")
	if world.Rank() == 1 {
		time.Sleep(500 * time.Millisecond)
	}
	for i := range int64(count) {
		buf[127] = i
		if world.Rank() == 0 {
			check(mpi.Send(ctx, world, buf, 1, 0))
			continue
		}
		must(mpi.Recv(ctx, world, buf, 0, 0))
		if buf[127] != i {
			panic(fmt.Sprint("message ", buf[127], " came in place of ", i))
		}
	}
	grown := memoryKiB("status", "VmHWM") - before
	expect(grown < 64<<10 || testkit.Race, "grew by %d KiB", grown)
})

func TestAFloodCostsASleepingReceiverLittle(t *testing.T) {
	count := 1_000_000
	if testing.Short() || testkit.Race || !testkit.OnSharedMemory() {
		count = 100_000
	}
	runQuietly(t, flood.with(count).on(2))
}

var lateReceiver = ranks("lateReceiver", func(ctx context.Context, world *mpi.Comm, _ []string) {
	if world.Rank() == 0 {
		check(mpi.SendValue(ctx, world, 8.0, 1, 0))
		return
	}
	time.Sleep(time.Second)
	got, _, err := mpi.RecvValue[float64](ctx, world, 0, 0)
	expect(got == 8 && err == nil, "got %v, %v", got, err)
})

func TestASendIsReceivedAfterItsSenderHasExited(t *testing.T) {
	t.Parallel()
	runQuietly(t, lateReceiver.on(2))
}

var failing = program("failing", func(args []string) {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		keepBusy(ctx, world)
		if world.Rank() == 2 {
			fmt.Println("failing")
			switch args[0] {
			case "panic":
				panic("out of cheese")
			case "error":
				return fmt.Errorf("helper: %w", exec.Command("sh", "-c", "exit 7").Run())
			case "exit":
				os.Exit(3)
			case "kill":
				die()
			}
		}
		return errorOf(world.Probe(ctx, 2, 0))
	})
})

func TestTheFirstFailureIsNamedOnceAndEndsTheJobWithinASecond(t *testing.T) {
	for _, c := range []struct {
		how  string
		code int
		says string
	}{{"panic", 1, "rank 2: panic: out of cheese"}, {"error", 7, "rank 2: helper: exit status 7"}, {"exit", 3, "rank 2"}, {"kill", 137, "rank 2"}} {
		p := prepare(t, failing.with(c.how).on(4)).start()
		p.awaitText("failing\n", 1)
		var ended atomic.Bool
		prompt := make(chan bool, 1)
		go func() { prompt <- testkit.Within(time.Second, ended.Load) }()
		out := p.exits(c.code)
		ended.Store(true)
		if !<-prompt {
			t.Errorf("%s: the job took over a second to end", c.how)
		}
		if strings.Count(out, c.says) != 1 || strings.Contains(out, "process failed") {
			t.Errorf("%s:\n%s", c.how, out)
		}
	}
}

var reopening = program("reopening", func([]string) {
	ctx := context.Background()
	for range 2 {
		a, b := must(mpi.Open(ctx, nil)), must(mpi.Open(ctx, nil))
		check(errors.Join(testkit.Talk(ctx, a.World(), 8), a.Close(ctx), testkit.Talk(ctx, b.World(), 8), b.Close(ctx)))
	}
})

func TestSessionsOverlapAndFollowEachOther(t *testing.T) { runQuietly(t, reopening.on(3)) }

func TestBadSettingsAreErrorsThatSayWhatIsRight(t *testing.T) {
	settings := map[string]string{"METHANE_SHM=maybe": "must be 0 or 1", "METHANE_LOG=loud": "debug, info", "METHANE_NETMOD=pigeon": "tcp"}
	for setting, says := range settings {
		out := prepare(t, lateReceiver.bare(), append(slices.Clone(noSettings), setting)...).start().exits(1)
		if _, value, _ := strings.Cut(setting, "="); !strings.Contains(out, says) || !strings.Contains(out, value) {
			t.Errorf("%s: %s", setting, out)
		}
	}
}

package mpiexec

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// mpiRole defines a role that runs under mpi.Main.
func mpiRole(name string, f func(ctx context.Context, world *mpi.Comm, args []string) error) string {
	roles[name] = func(args []string) {
		mpi.Main(func(ctx context.Context, world *mpi.Comm) error { return f(ctx, world, args) })
	}
	return name
}

func receive(ctx context.Context, c *mpi.Comm, from int, tag mpi.Tag) error {
	_, err := mpi.Recv(ctx, c, make([]byte, 8), from, tag)
	return err
}

// A transcript is what a running command has printed.
type transcript struct {
	mu   sync.Mutex
	text string
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text += string(data)
	return len(data), nil
}

func (s *transcript) take() (text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	text, s.text = s.text, ""
	return text
}

var (
	times       = regexp.MustCompile(`\b[0-9.]+(ns|µs|ms|s)( to [0-9.]+m?s)?\b`)
	testLines   = regexp.MustCompile(`_test\.go:\d+`)
	longestRank = regexp.MustCompile(`T on rank [0-9:]+`)
	spaces      = regexp.MustCompile(` +`)
)

// steady replaces what differs from run to run, or from edit to edit.
func steady(text string) string {
	text = testLines.ReplaceAllString(times.ReplaceAllString(text, "T"), "_test.go")
	return spaces.ReplaceAllString(longestRank.ReplaceAllString(text, "T on rank R"), " ")
}

// A hang is a job that is asked what it is doing.
type hang struct {
	*trial
	said transcript
}

// startHang returns once the job has printed a process id, so mpiexec handles signals.
func startHang(t *testing.T, args []string) (h *hang, pid int) {
	h = &hang{trial: launcher(t, args)}
	h.Stderr = &h.said
	return h, h.start().awaitPIDs(1)[0]
}

// expect asks until the ranks have got to where the lines say.
func (h *hang) expect(lines ...string) {
	h.t.Helper()
	want, got := "mpiexec: "+strings.Join(lines, "\nmpiexec: ")+"\n", ""
	if !testkit.Eventually(func() bool {
		check(h.Process.Signal(unix.SIGQUIT))
		testkit.Eventually(func() bool { got = steady(h.said.take()); return got != "" })
		return got == want
	}) {
		h.t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func (h *hang) end() {
	check(h.Process.Signal(unix.SIGTERM))
	h.finish()
}

var ring = mpiRole("ring", func(ctx context.Context, world *mpi.Comm, _ []string) error {
	if world.Rank() == 0 {
		ready()
	}
	return mpi.Ssend(ctx, world, []byte{1}, (world.Rank()+1)%world.Size(), 3)
})

func TestRingFoldsIntoOneLineAndACycle(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		h, _ := startHang(t, with(hosts, ranks(4, ring)))
		defer h.end()
		h.expect("ranks 0-3 wait in Ssend to rank+1 with tag 3 on world at hang_test.go (T), and hold an unmatched message from rank-1 with tag 3 on world",
			"a cycle of waits: 0 -> 1 -> 2 -> 3 -> 0")
	})
}

var assorted = mpiRole("assorted", func(ctx context.Context, world *mpi.Comm, _ []string) error {
	reversed, buf := must(world.Split(ctx, 0, -world.Rank())), make([]byte, 8)
	switch world.Rank() {
	case 0:
		ready()
		mpi.Irecv(world, buf, mpi.AnySource, mpi.AnyTag)
		idle()
	case 1:
		_, _, err := mpi.WaitAny(ctx, []mpi.Request{mpi.Irecv(world, buf[:4], 0, 1), mpi.Irecv(world, buf[4:], 2, 2)})
		return err
	case 2:
		return receive(ctx, reversed, 0, 4)
	case 3:
		barrier := world.Ibarrier()
		_, err := barrier.Wait(ctx)
		return err
	case 4:
		for count := uint64(1); count != 0; count++ {
			buf[0]++
		}
	}
	return nil
})

func TestEachKindOfWaitIsNamed(t *testing.T) {
	t.Parallel()
	h, _ := startHang(t, ranks(5, assorted))
	defer h.end()
	h.expect("rank 0 is outside MPI, in time.Sleep at roles_test.go, and has started a receive from any rank with any tag on world",
		"rank 1 waits in WaitAny for a receive from 0 with tag 1 on world or a receive from 2 with tag 2 on world at hang_test.go (T)",
		"rank 2 waits in Recv from 0 (rank 4) with tag 4 on world/split(0) at hang_test.go (T)",
		"rank 3 waits in Wait for barrier on world at hang_test.go (T)",
		"rank 4 is outside MPI at hang_test.go")
}

var swarm = mpiRole("swarm", func(ctx context.Context, world *mpi.Comm, _ []string) error {
	for range 19 {
		go func() { check(receive(ctx, world, mpi.AnySource, 1)) }()
	}
	ready()
	return receive(ctx, world, mpi.AnySource, 1)
})

func TestCallsThatAreLeftOutAreCounted(t *testing.T) {
	t.Parallel()
	h, _ := startHang(t, ranks(2, swarm))
	defer h.end()
	h.expect("ranks 0-1 " + strings.Repeat("wait in Recv from any rank with tag 1 on world at hang_test.go (T), and ", 8) + "are in 12 more calls")
}

var family = mpiRole("family", func(ctx context.Context, world *mpi.Comm, _ []string) error {
	if parent := world.Session().Parent(); parent != nil {
		return receive(ctx, parent, 0, 2)
	}
	children := must(world.Spawn(ctx, 0, mpi.Cmd{Args: os.Args[1:], N: 2}))
	ready()
	return receive(ctx, children, 1, 1)
})

func TestSpawnedJobsAreExplainedAndCountedToo(t *testing.T) {
	t.Parallel()
	h, _ := startHang(t, with("-stats", ranks(1, family)))
	h.expect("rank 0 waits in Recv from 1 (rank 1:1) with tag 1 on world/spawn at hang_test.go (T)",
		"ranks 1:0-1 wait in Recv from 0 with tag 2 on world/parent at hang_test.go (T)",
		"a cycle of waits: 0 -> 1:1 -> 0")
	h.end()
	if stats := steady(h.said.take()); !strings.Contains(stats, "\nRecv 3 0 T") {
		t.Errorf("the statistics lack the children, or the calls under way:\n%s", stats)
	}
}

var stopping = mpiRole("stopping", func(ctx context.Context, world *mpi.Comm, args []string) error {
	check(world.Barrier(ctx))
	if world.Rank() == 0 {
		return receive(ctx, world, 1, 0)
	}
	ready()
	testkit.Eventually(func() bool { return unix.Access(args[0], unix.F_OK) == nil })
	return mpi.Send(ctx, world, []byte{1}, 0, 0)
})

func TestStoppedRankIsNamedAndTheJobGoesOn(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		gate := filepath.Join(t.TempDir(), "gate")
		h, pid := startHang(t, with(hosts, append(shell("-n 2", `"$0" rank "$1" "$2"; true`), self, stopping, gate)))
		check(unix.Kill(pid, unix.SIGSTOP))
		testkit.Eventually(func() bool { return state(pid) == "T" })
		h.expect("rank 0 waits in Recv from 1 with tag 0 on world at hang_test.go (T)", "rank 1 is stopped by a signal or a debugger")
		check(os.WriteFile(gate, nil, 0o600))
		check(unix.Kill(pid, unix.SIGCONT))
		if o := h.finish(); o.code != 0 {
			t.Error(o, h.said.take())
		}
	})
}

func TestRankThatHasNotJoinedHoldsUpTheOthers(t *testing.T) {
	t.Parallel()
	h, _ := startHang(t, append(ranks(2, ring), append([]string{":"}, shell("-n 1", "echo $$; exec sleep 100")...)...))
	defer h.end()
	h.expect("ranks 0-1 are in Open at hang_test.go", "rank 2 has not started MPI")
}

func init() {
	roles["mute"] = func([]string) {
		job := must(pmi.Join(background))
		pmi.NewReporter(job, func() string { idle(); return "" })
		check(job.Barrier(background))
		ready()
		idle()
	}
}

func TestRankThatDoesNotAnswerIsNamed(t *testing.T) {
	t.Parallel()
	h, _ := startHang(t, ranks(1, "mute"))
	defer h.end()
	h.expect("rank 0 does not answer")
}

//go:build linux

package tests

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

var unsteady = program("unsteady", func([]string) {
	time.Sleep(rand.N(3 * time.Millisecond))
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		time.Sleep(rand.N(3 * time.Millisecond))
		keepBusy(ctx, world)
		return nil
	})
})

func TestTwoProgramsAlwaysStartOnAHostWithNoRoomAndNoResolver(t *testing.T) {
	config, line := filepath.Join(t.TempDir(), "config"), "-n 2 : "+strings.Join(unsteady.bare(), " ")+"\n"
	check(os.WriteFile(config, []byte(line+line), 0o600))
	starts := testkit.Repeats(1000)
	if !testkit.OnSharedMemory() {
		starts /= 4
	}
	for range starts {
		// With this setting, Go reports any use of its resolver.
		if out := inSandbox(t, []string{mpiexec, "-configfile", config}, "GODEBUG=netdns=2").exits(0); out != cleanRun {
			t.Fatal(out)
		}
	}
}

var linger = ranks("linger", func(ctx context.Context, world *mpi.Comm, args []string) {
	keepBusy(ctx, world)
	must(world.Listen(ctx, 0))
	fmt.Println("ready")
	if world.Rank() == 1 && args[0] == "abort" {
		world.Abort(errors.New("enough"))
	}
	must(world.Probe(ctx, world.Rank(), 0))
})

func TestNothingIsLeftHoweverAJobEnds(t *testing.T) {
	for how, order := range map[string]syscall.Signal{"interrupt": syscall.SIGINT, "kill": syscall.SIGUSR1, "abort": 0} {
		t.Run(how, func(t *testing.T) {
			p := inSandbox(t, linger.with(how).on(3))
			if order != 0 {
				p.awaitText("ready", 3)
				check(p.Process.Signal(order))
			}
			if out := p.exits(0); !strings.HasSuffix(out, "left behind: []\n") || strings.Contains(out, "<nil>") {
				t.Error(out)
			}
		})
	}
}

// denyCopies installs the filter that many containers have.
func denyCopies() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const load, jumpIfEqual, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: load},
		{Code: jumpIfEqual, K: unix.SYS_PROCESS_VM_READV, Jt: 2},
		{Code: jumpIfEqual, K: unix.SYS_PROCESS_VM_WRITEV, Jt: 1},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	}
	check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	prog := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&prog)))
	expect(errno == 0, "seccomp: %v", errno)
}

var filtered = ranks("filtered", func(ctx context.Context, world *mpi.Comm, args []string) {
	w, err := mpi.NewWin(ctx, world, make([]byte, 1<<20))
	check(err)
	for round := range 4 {
		if round == number(args[1]) && (args[0] == "all" || world.Rank() == 1) {
			denyCopies()
			expectError(errorOf(unix.ProcessVMReadv(os.Getpid(), nil, nil, 0)), unix.EPERM)
		}
		check(testkit.Talk(ctx, world, 3<<20+round))
		for _, n := range []int{1, 100_000, 1 << 20} {
			putAddAndGet(ctx, w, (world.Rank()+1)%world.Size(), slices.Repeat([]byte{byte(round + 1)}, n))
		}
	}
	check(w.Free(ctx))
})

func putAddAndGet(ctx context.Context, w *mpi.Win[byte], rank int, data []byte) {
	got := make([]byte, len(data))
	check(errors.Join(w.Lock(ctx, rank, true), w.Put(ctx, data, rank, 0), w.Flush(ctx, rank),
		w.Accumulate(ctx, data, rank, 0, mpi.Sum), w.Flush(ctx, rank), w.Get(ctx, got, rank, 0), w.Unlock(ctx, rank)))
	expect(slices.Min(got) == 2*data[0] && slices.Max(got) == 2*data[0], "%d bytes of a window are wrong", len(got))
}

func TestLargeMessagesArriveWhereCopiesBetweenProcessesAreDenied(t *testing.T) {
	for _, who := range []string{"all", "one"} {
		for _, fromRound := range []int{0, 2} {
			runQuietly(t, filtered.with(who, fromRound).on(3), "METHANE_SHM=1")
		}
	}
}

func cpuTime() time.Duration {
	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}

// In idler, ranks 1 to 4 wait in different calls while rank 0 sleeps.
var idler = ranks("idler", func(ctx context.Context, world *mpi.Comm, _ []string) {
	const settling, watching = 700 * time.Millisecond, time.Second
	pair := must(world.Split(ctx, map[int]int{0: 1, 3: 1}[world.Rank()], 0))
	keepBusy(ctx, world)
	keepBusy(ctx, pair)
	if world.Rank() == 0 {
		for range 4 {
			must(mpi.Recv[int](ctx, world, nil, mpi.AnySource, 1))
		}
		check(errors.Join(mpi.Send[int](ctx, world, nil, 1, 0), mpi.Send[int](ctx, world, nil, 2, 0), pair.Barrier(ctx)))
		return
	}
	accepting, stop := context.WithCancel(ctx)
	reported := make(chan struct{})
	go func() {
		defer close(reported)
		defer stop()
		runtime.GC()
		time.Sleep(settling)
		before := cpuTime()
		time.Sleep(watching)
		used := cpuTime() - before
		expect(used < watching/100, "rank %d used %v of a core in %v", world.Rank(), used, watching)
		check(mpi.Send[int](ctx, world, nil, 0, 1))
	}()
	switch world.Rank() {
	case 1:
		must(mpi.Recv[int](ctx, world, nil, 0, 0))
	case 2:
		must(world.Probe(ctx, mpi.AnySource, 0))
		must(mpi.Recv[int](ctx, world, nil, 0, 0))
	case 3:
		check(pair.Barrier(ctx))
	case 4:
		expectError(errorOf(must(world.Session().Self().Listen(ctx, 0)).Accept(accepting)), context.Canceled)
	}
	<-reported
})

func TestWaitingRanksUseUnderOnePercentOfACore(t *testing.T) {
	t.Parallel()
	runQuietly(t, idler.on(5))
}

var crowd = ranks("crowd", func(ctx context.Context, world *mpi.Comm, args []string) {
	keepBusy(ctx, world)
	before, rounds, n := cpuTime(), number(args[0]), world.Size()
	token := []int{world.Rank()}
	for range rounds {
		must(mpi.Sendrecv(ctx, world, token, (world.Rank()+1)%n, token, (world.Rank()+n-1)%n, 0))
		check(world.Barrier(ctx))
	}
	expect((token[0]+rounds)%n == world.Rank(), "token %d", token[0])
	// A rank that kept its core while it waited would burn a whole time slice in each round.
	perRound := (cpuTime() - before) / time.Duration(rounds)
	expect(perRound < time.Millisecond || testkit.Race, "%v of processor time in each round", perRound)
})

func TestRanksShareTheCoresWithoutAFlag(t *testing.T) {
	ranks := min(2*runtime.NumCPU()+1, 9)
	runQuietly(t, crowd.with(200).on(ranks))
	runQuietly(t, crowd.with(200).on(2), "GOMAXPROCS=1")
}

var lean = ranks("lean", func(ctx context.Context, world *mpi.Comm, _ []string) {
	out, in := make([]byte, 4096*world.Size()), make([]byte, 4096*world.Size())
	for range 20 {
		check(mpi.Alltoall(ctx, world, in, out))
	}
	check(testkit.Talk(ctx, world, 4096))
	check(world.Barrier(ctx))
	pss := memoryKiB("smaps_rollup", "Pss")
	expect(pss < 32<<10, "a proportional set size of %d KiB", pss)
	check(world.Barrier(ctx))
})

func TestARankOfSixtyFourStaysSmall(t *testing.T) {
	if testkit.Race || !testkit.OnSharedMemory() || testing.Short() {
		t.Skip("the bound is for a plain build on shared memory, and the job is long")
	}
	runQuietly(t, lean.on(64))
}

var signalled = ranks("signalled", func(ctx context.Context, world *mpi.Comm, _ []string) {
	check(testkit.Talk(ctx, world, 8))
	func() {
		defer func() { expect(recover() != nil, "no panic") }()
		var nowhere *int
		fmt.Println(*nowhere)
	}()
	terms := make(chan os.Signal, 1)
	signal.Notify(terms, syscall.SIGTERM)
	check(syscall.Kill(os.Getpid(), syscall.SIGTERM))
	<-terms
	check(pprof.StartCPUProfile(io.Discard))
	defer pprof.StopCPUProfile()
	for until := cpuTime() + 50*time.Millisecond; must(mpi.AllreduceValue(ctx, world, until-cpuTime(), mpi.Max)) > 0; {
		check(testkit.Talk(ctx, world, 300<<10))
	}
})

func TestGoKeepsItsSignalsWithTheNetmodLoaded(t *testing.T) {
	runQuietly(t, signalled.on(2), "METHANE_SHM=0")
}

var libraries = ranks("libraries", func(ctx context.Context, world *mpi.Comm, _ []string) {
	keepBusy(ctx, world)
	maps := string(must(os.ReadFile("/proc/self/maps")))
	expect(!strings.Contains(maps, "libfabric") && !strings.Contains(maps, "libucp"), "a fabric is loaded:\n%s", maps)
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		sockets, _ := os.ReadFile(table) // the kernel may lack IPv6
		expect(strings.Count(string(sockets), "\n") <= 1, "on the network:\n%s", sockets)
	}
})

func TestAOneHostJobLoadsNoFabricAndStaysOffTheNetwork(t *testing.T) {
	if out := inSandbox(t, libraries.on(3), noSettings...).exits(0); out != cleanRun {
		t.Error(out)
	}
}

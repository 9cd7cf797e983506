package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/mpi"
)

// ordinaryRanks is like ranks, for a user to whom all limits on descriptors apply.
func ordinaryRanks(name string, f func(ctx context.Context, world *mpi.Comm, args []string)) role {
	return program(name, func(args []string) {
		if os.Geteuid() == 0 {
			check(syscall.Setuid(60000 + os.Getppid()%5000)) // one that no other test shares
		}
		mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
			f(ctx, world, args)
			return nil
		})
	})
}

func limitDescriptors(n uint64) (restore func()) {
	var before syscall.Rlimit
	check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before))
	check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: n, Max: before.Max}))
	return func() { check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before)) }
}

const smallLimit = 60

// runShort leaves this process with so many free descriptors. For "in flight", it leaves it
// unable to send any, and for "limit 0", unable to use even a place that it has kept.
func runShort(how string) (relieve func()) {
	switch how {
	case "limit 0":
		return limitDescriptors(0)
	case "in flight":
		pair := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
		check(syscall.Sendmsg(pair[0], []byte{0}, syscall.UnixRights(make([]int, smallLimit+1)...), nil, 0))
		return limitDescriptors(smallLimit)
	}
	restore := limitDescriptors(smallLimit)
	var taken []int
	for fd, err := syscall.Dup(0); err == nil; fd, err = syscall.Dup(0) {
		taken = append(taken, fd)
	}
	for _, fd := range taken[:number(how)] {
		check(syscall.Close(fd))
	}
	return restore
}

func expectShortage(err, class error) {
	expectError(err, class)
	expect(!errors.Is(err, mpi.ErrProcFailed), "a shortage was taken for a death: %v", err)
	expect(strings.Contains(err.Error(), "ulimit -n"), "the limit is not named: %v", err)
}

// inParallel runs programs that mostly sleep all at once, whatever -parallel says.
func inParallel(t *testing.T, programs ...[]string) {
	var all []*process
	for _, argv := range programs {
		all = append(all, prepare(t, argv, noSettings...).start())
	}
	for _, p := range all {
		if out := p.exits(0); out != "" {
			t.Errorf("%q printed:\n%s", p.Args, out)
		}
	}
}

// The ranks cannot use MPI to say that the shortage has begun, so they use a file.
func meetWhenShort(world *mpi.Comm, short int, how, path string) (relieve func()) {
	if world.Rank() != short {
		expect(testkit.Eventually(func() bool { return errorOf(os.Stat(path)) == nil }), "the other rank never ran short")
		return func() {}
	}
	relieve = runShort(how)
	check(os.Mkdir(path, 0o700))
	return relieve
}

func meetingPlaces(t *testing.T) (next func() string) {
	dir, n := must(os.MkdirTemp("", "methane-shortage")), 0
	t.Cleanup(func() { check(os.RemoveAll(dir)) })
	check(os.Chmod(dir, 0o777))
	return func() string {
		n++
		return fmt.Sprint(dir, "/", n)
	}
}

var shortOfALink = ordinaryRanks("shortOfALink", func(ctx context.Context, world *mpi.Comm, args []string) {
	relieve := meetWhenShort(world, number(args[0]), args[1], args[2])
	lasting, source := args[3] != "brief", 0
	if args[3] == "wildcard" {
		source = mpi.AnySource
	}
	if !lasting {
		time.AfterFunc(tune.ShortageTimeout/8, relieve)
	}
	transfer := func() error {
		if world.Rank() == 0 {
			return mpi.SendValue(ctx, world, 7, 1, 0)
		}
		got, _, err := mpi.RecvValue[int](ctx, world, source, 0)
		expect(err != nil || got == 7, "got %d", got)
		return err
	}
	if !lasting {
		check(transfer())
		return
	}
	expectShortage(transfer(), mpi.ErrTransport)
	expectShortage(transfer(), mpi.ErrTransport)
	expect(world.Failed() == nil, "%v count as dead", world.Failed())
})

func TestAShortageFailsBothSidesOnlyIfItLasts(t *testing.T) {
	place := meetingPlaces(t)
	var programs [][]string
	for _, how := range []string{"0", "1", "3", "in flight", "limit 0"} {
		for short := range 2 {
			for _, receive := range []string{"named", "wildcard", "brief"} {
				if !testing.Short() || short == 0 && receive != "named" {
					job := shortOfALink.with(short, how, place(), receive).on(2, "-x", "METHANE_TUNE_START_PEERS=0")
					programs = append(programs, job)
				}
			}
		}
	}
	inParallel(t, programs...)
}

var shortOfARegion = ordinaryRanks("shortOfARegion", func(ctx context.Context, world *mpi.Comm, args []string) {
	check(testkit.Talk(ctx, world, 8))
	short, relieve := world.Rank() == number(args[0]), func() {}
	if short {
		relieve = runShort(args[1])
	}
	expectShortage(errorOf(mpi.AllocSharedWin[int](ctx, world, 1)), mpi.ErrNoMemory)
	if short && args[1] != "in flight" {
		expectShortage(errorOf(mpi.Alloc[int](world.Session(), 1)), mpi.ErrNoMemory)
	}
	keepBusy(ctx, world) // the collectives do without a region
	relieve()
	check(must(mpi.AllocSharedWin[int](ctx, world, 1)).Free(ctx))
})

func TestAShortageFailsARegionOnAllRanksAndNothingElse(t *testing.T) {
	// A full table would not do: a handshake that has just ended may yet free a place in it.
	inParallel(t, shortOfARegion.with(0, "limit 0").on(3), shortOfARegion.with(2, "limit 0").on(3), shortOfARegion.with(0, "in flight").on(3))
}

var rush = ordinaryRanks("rush", func(ctx context.Context, world *mpi.Comm, args []string) {
	limitDescriptors(uint64(number(args[0])))
	keepBusy(ctx, world)
})

// The handshakes of these ranks take 1,656 descriptors in flight, and each rank ends up with under 90.
func TestACrowdConnectsThroughFewDescriptors(t *testing.T) {
	runQuietly(t, rush.with(110).on(24), noSettings...)
}

// Rank 0 can send no descriptor for longer than it would wait alone. Meanwhile ranks 1 and 2, which
// have found the same queue full, get through it again and again.
var unlucky = ordinaryRanks("unlucky", func(ctx context.Context, world *mpi.Comm, _ []string) {
	spell := tune.ShortageTimeout * 3 / 2
	check(testkit.Talk(ctx, world, 8))
	pair := must(world.Split(ctx, min(world.Rank()%3, 1), world.Rank()))
	share := func() { check(must(mpi.AllocSharedWin[int](ctx, pair, 1)).Free(ctx)) }
	switch world.Rank() {
	case 0:
		time.AfterFunc(spell, runShort("in flight"))
	case 1:
		time.AfterFunc(spell/20, runShort("in flight"))
	}
	share()
	if world.Rank()%3 != 0 {
		for range 30 {
			time.Sleep(spell / 30)
			share()
		}
	}
	check(pair.Close())
})

func TestARankWaitsWhileTheQueueMovesForOthers(t *testing.T) {
	if testing.Short() {
		t.Skip("it outwaits the limit")
	}
	runQuietly(t, unlucky.on(4), noSettings...)
}

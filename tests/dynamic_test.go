package tests

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// portPeer is a job of one rank, which meets another through a file on many goroutines at once.
var portPeer = ranks("portPeer", func(ctx context.Context, world *mpi.Comm, args []string) {
	var all sync.WaitGroup
	for i := range 4 {
		c, file := must(world.Dup(ctx)), filepath.Join(args[1], fmt.Sprint(i))
		all.Go(func() {
			var inter *mpi.Comm
			if args[0] == "server" {
				listener := must(c.Listen(ctx, 0))
				check(errors.Join(os.WriteFile(file+".new", []byte(listener.Port()+"\n"), 0o600), os.Rename(file+".new", file)))
				inter = must(listener.Accept(ctx))
			} else {
				expect(testkit.Eventually(func() bool { return errorOf(os.Stat(file)) == nil }), "no port")
				inter = must(c.Connect(ctx, 0, mpi.Port(must(os.ReadFile(file)))))
			}
			check(testkit.Talk(ctx, inter, 1<<20))
			if i%2 == 0 {
				check(inter.Disconnect(ctx))
			}
		})
	}
	all.Wait()
})

func TestSeparatelyStartedJobsMeetThroughAFile(t *testing.T) {
	for _, launched := range []bool{false, true} {
		dir := t.TempDir()
		server, client := portPeer.with("server", dir).bare(), portPeer.with("client", dir).bare()
		if launched {
			server = portPeer.with("server", dir).on(1)
		}
		p := prepare(t, server).start()
		runQuietly(t, client)
		p.exits(0)
	}
}

var merging = ranks("merging", func(ctx context.Context, world *mpi.Comm, args []string) {
	inter := world.Session().Parent()
	child := inter != nil
	if !child {
		again := role{roleFlag, "merging"}
		dir := must(filepath.EvalSymlinks(os.TempDir()))
		inter = must(world.Spawn(ctx, world.Size()-1,
			again.with("plain").spawned(1), mpi.Cmd{Args: again.with("a b\n$c", dir), Env: []string{"FLAVOUR=x y"}, Dir: dir, N: 2}))
	} else if world.Rank() > 0 {
		expect(args[0] == "a b\n$c" && must(os.Getwd()) == args[1] && os.Getenv("FLAVOUR") == "x y", "started with %q", args)
	}
	all := must(inter.Merge(ctx, child))
	expect(all.Size() == inter.Size()+inter.RemoteSize(), "size %d", all.Size())
	check(testkit.Talk(ctx, all, 2<<20))
	expect(!testkit.OnSharedMemory() || testkit.Held().Mappings > 2*(all.Size()-1), "the jobs do not share memory")
	keepBusy(ctx, all)
})

func TestSpawnMergeAndLargeMessagesBetweenEveryPair(t *testing.T) {
	runQuietly(t, merging.on(2))
	runQuietly(t, merging.bare())
}

var (
	oneExchange = ranks("oneExchange", func(ctx context.Context, world *mpi.Comm, _ []string) {
		parent := world.Session().Parent()
		check(errors.Join(testkit.Talk(ctx, parent, 100<<10), parent.Disconnect(ctx)))
	})
	respawning = ranks("respawning", func(ctx context.Context, world *mpi.Comm, args []string) {
		cycle := func() {
			inter := must(world.Spawn(ctx, 0, oneExchange.spawned(1)))
			check(errors.Join(testkit.Talk(ctx, inter, 100<<10), inter.Disconnect(ctx)))
		}
		launcher := "self"
		if os.Getenv("METHANE_LAUNCHER_PID") != "" {
			launcher = fmt.Sprint(os.Getppid())
		}
		cycle()
		before, launcherBefore := testkit.Held(), len(must(os.ReadDir("/proc/"+launcher+"/fd")))
		var memory int
		for i := range number(args[0]) {
			cycle()
			if i == number(args[0])/10 {
				memory = settledKiB()
			}
		}
		check(testkit.Settle(before))
		expect(testkit.Eventually(func() bool {
			return len(must(os.ReadDir("/proc/"+launcher+"/fd"))) <= launcherBefore && children(launcher) == strings.Count(launcher, fmt.Sprint(os.Getppid()))
		}), "the launcher has %d children, or more than %d descriptors", children(launcher), launcherBefore)
		expect(settledKiB() < memory+5<<10 || testkit.Race, "grew from %d to %d KiB", memory, settledKiB())
	})
)

// children counts a process's children, zombies included.
func children(pid string) (n int) {
	if pid == "self" {
		pid = fmt.Sprint(os.Getpid())
	}
	for _, file := range must(filepath.Glob("/proc/[0-9]*/status")) {
		// The launcher's own helpers have its name.
		if status, _ := os.ReadFile(file); strings.Contains(string(status), "\nPPid:\t"+pid+"\n") && !strings.HasPrefix(string(status), "Name:\tmpiexec") &&
			!strings.HasPrefix(string(status), "Name:\tsh\n") {
			n++
		}
	}
	return n
}

func TestRepeatedSpawnsLeaveEverythingFlat(t *testing.T) {
	cycles := testkit.Repeats(1000)
	if !testkit.OnSharedMemory() {
		cycles /= 2
	}
	respawning.with(cycles).eitherWay(t, func(t *testing.T, argv []string) {
		runQuietly(t, append([]string{"sh", "-c", `ulimit -n 128 && exec "$@"`, "-"}, argv...))
	})
}

var (
	doomed = ranks("doomed", func(ctx context.Context, world *mpi.Comm, args []string) {
		if args[0] == "disconnected" {
			check(world.Session().Parent().Disconnect(ctx))
		}
		world.Abort(errors.New("the child gives up"))
	})
	bereaved = ranks("bereaved", func(ctx context.Context, world *mpi.Comm, _ []string) {
		check(must(world.Spawn(ctx, 0, doomed.with("disconnected").spawned(1))).Disconnect(ctx))
		inter := must(world.Spawn(ctx, 0, doomed.with("connected").spawned(2)))
		expectError(errorOf(inter.Probe(ctx, mpi.AnySource, 0)), mpi.ErrProcFailed)
		check(inter.Disconnect(ctx))
		inter = must(world.Spawn(ctx, 0, oneExchange.spawned(1)))
		check(errors.Join(testkit.Talk(ctx, inter, 100<<10), inter.Disconnect(ctx)))
		fmt.Println("the parent lives")
	})
)

func TestAChildsFailureLeavesItsParentToSpawnAgain(t *testing.T) {
	for code, argv := range [][]string{bereaved.bare(), bereaved.on(1)} {
		if out := prepare(t, argv).start().exits(code); !strings.Contains(out, "the parent lives") || !strings.Contains(out, "the child gives up") {
			t.Error(out)
		}
	}
}

var unspawnable = ranks("unspawnable", func(ctx context.Context, world *mpi.Comm, _ []string) {
	err := errorOf(world.Spawn(ctx, 0, mpi.Cmd{Path: "no-such-program", N: 2}))
	expect(errors.Is(err, mpi.ErrSpawn) && strings.Contains(err.Error(), "no-such-program"), "got %v", err)
	for _, cmd := range []mpi.Cmd{{Path: "true", N: 1}, {N: 0}, {Dir: "/no/such/folder", N: 1}} {
		expectError(errorOf(world.Spawn(ctx, 0, cmd)), mpi.ErrSpawn)
	}
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	expectError(errorOf(world.Spawn(brief, 0, mpi.Cmd{Path: "sleep", Args: []string{"1000"}, N: 1})), context.DeadlineExceeded)
	inter := must(world.Spawn(ctx, 0, oneExchange.spawned(2)))
	check(errors.Join(testkit.Talk(ctx, inter, 100<<10), inter.Disconnect(ctx)))
})

func TestAFailedSpawnIsAnErrorOnEveryRankAndRunsNoOtherLauncher(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"mpiexec", "mpirun", "mpiexec.hydra"} {
		check(os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho another launcher ran\n"), 0o700))
	}
	for _, argv := range [][]string{unspawnable.bare(), unspawnable.on(3)} {
		runQuietly(t, argv, "PATH="+dir+":"+os.Getenv("PATH"))
	}
}

var (
	// In echoServer each client has a goroutine; one that sends an empty message ends the service.
	echoServer = ranks("echoServer", func(ctx context.Context, world *mpi.Comm, args []string) {
		listener := must(world.Listen(ctx, 0))
		check(world.Session().Publish(ctx, args[0], listener.Port()))
		var clients sync.WaitGroup
		for {
			inter, err := listener.Accept(ctx)
			if errors.Is(err, mpi.ErrClosed) {
				break
			}
			check(err)
			clients.Go(func() {
				defer inter.Disconnect(ctx) //nolint:errcheck // a dead client's messages may be left
				for {
					data, _, err := mpi.RecvAppend[byte](ctx, inter, nil, 0, 0)
					if err == nil && len(data) == 0 {
						check(listener.Close())
						return
					}
					if err == nil {
						err = mpi.Send(ctx, inter, data, 0, 0)
					}
					if err != nil {
						expect(errors.Is(err, mpi.ErrProcFailed) || errors.Is(err, mpi.ErrClosed), "%v", err)
						return
					}
				}
			})
		}
		clients.Wait()
		census := testkit.Held().Census
		expect(census.Tables == 1 && census.Requests == 0, "%+v", census)
	})
	echoClient = ranks("echoClient", func(ctx context.Context, world *mpi.Comm, args []string) {
		port, life := must(world.Session().Lookup(ctx, args[0])), must(time.ParseDuration(args[1]))
		for mortal := life > 0; ; {
			inter := must(world.Connect(ctx, 0, port))
			for _, size := range []int{8, 2 << 20} {
				out, in := testkit.Pattern(size, size), make([]byte, size)
				must(mpi.Sendrecv(ctx, inter, out, 0, in, 0, 0))
				expect(string(in) == string(out), "a wrong echo")
			}
			if !mortal {
				check(mpi.Send[byte](ctx, inter, nil, 0, 0))
				return
			}
			// The clock starts when the netmod is loaded, and runs through handshakes and transfers.
			time.AfterFunc(life, die)
			check(inter.Disconnect(ctx))
		}
	})
)

func TestAServerOutlivesClientsThatAreKilledAtAnyPoint(t *testing.T) {
	name, random := fmt.Sprint("echo ", rand.Int()), rand.New(rand.NewPCG(1, 2))
	server := prepare(t, echoServer.with(name).bare()).start()
	for range testkit.Repeats(1000) / 2 {
		var clients []*process
		for range 2 {
			life := time.Duration(1+random.IntN(1<<(8+random.IntN(7)))) * time.Microsecond
			clients = append(clients, prepare(t, echoClient.with(name, life).bare()).start())
		}
		for _, client := range clients {
			if out := client.exits(-1); out != "" {
				t.Fatal(out, server.text())
			}
		}
	}
	runQuietly(t, echoClient.with(name, "0s").bare())
	server.exits(0)
}

var cycling = ranks("cycling", func(ctx context.Context, world *mpi.Comm, args []string) {
	var listener *mpi.Listener
	var port mpi.Port
	if args[0] == "server" {
		listener = must(world.Listen(ctx, 0))
		check(world.Session().Publish(ctx, args[1], listener.Port()))
	} else {
		port = must(world.Session().Lookup(ctx, args[1]))
	}
	var early int
	for cycle := 1; cycle <= number(args[2]); cycle++ {
		var inter *mpi.Comm
		if listener != nil {
			inter = must(listener.Accept(ctx))
		} else {
			inter = must(world.Connect(ctx, 0, port))
		}
		check(errors.Join(testkit.Talk(ctx, inter, 1<<(cycle%18)), inter.Disconnect(ctx)))
		if cycle == 100 {
			early = settledKiB()
		}
	}
	late := settledKiB()
	if listener != nil {
		fmt.Printf("%d KiB after 100 cycles, %d KiB after %s", early, late, args[2])
		expect(late < early+5<<10 || testkit.Race, "that is a leak")
	}
})

func TestAServersMemoryIsFlatOverConnectAndDisconnectCycles(t *testing.T) {
	name, cycles := fmt.Sprint("cycling ", rand.Int()), 200
	if testkit.Soaking() {
		cycles = 10_000
	}
	server := prepare(t, cycling.with("server", name, cycles).bare()).start()
	runQuietly(t, cycling.with("client", name, cycles).bare())
	t.Log(server.exits(0))
}

var stoppable = ranks("stoppable", func(ctx context.Context, world *mpi.Comm, _ []string) {
	pids := make([]int, 2)
	check(mpi.Allgather(ctx, world, pids, []int{os.Getpid()}))
	if world.Rank() == 0 {
		check(syscall.Kill(pids[1], syscall.SIGSTOP))
		time.AfterFunc(1500*time.Millisecond, func() { check(syscall.Kill(pids[1], syscall.SIGCONT)) })
	}
	check(testkit.Talk(ctx, world, 4<<20))
})

func TestAStoppedRankIsNotDead(t *testing.T) {
	t.Parallel()
	runQuietly(t, stoppable.on(2))
}

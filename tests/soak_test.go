package tests

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// In the soak, rank 0 keeps a crew of spawned ranks at work, and replaces those that die.
const crewSize = 4

// A round is what rank 0 has decided that the crew does next.
type round struct {
	Seed   uint64
	Victim int           // 0 for none
	Delay  time.Duration // until its death
	Last   bool
}

const hangTime = testkit.Deadline * 2 / 3

// serve takes part in rounds until the last. Only rank 0 has a planner.
func serve(ctx context.Context, c *mpi.Comm, folder string, p *planner) {
	for last := false; !last; {
		ctx, cancel := context.WithTimeout(ctx, hangTime)
		var r round
		var grown *mpi.Comm
		pids := make([]int, c.Size())
		err := mpi.Allgather(ctx, c, pids, []int{os.Getpid()})
		if err == nil && p != nil {
			r = p.plan(pids)
		}
		if err == nil {
			r, err = mpi.BcastValue(ctx, c, r, 0)
		}
		if err == nil && r.Victim > 0 && r.Victim == c.Rank() {
			time.AfterFunc(r.Delay, die)
		}
		switch {
		case err != nil || r.Last:
		case c.Size() < crewSize:
			grown, err = grow(ctx, c, folder)
		default:
			err = work(ctx, c, r.Seed, folder)
		}
		var fine bool
		if c, fine = settle(ctx, c, err); fine && grown != nil {
			check(c.Close())
			c = welcome(ctx, grown, c.Size())
		} else if grown != nil {
			grown.Revoke(errors.New("not wanted after all"))
			check(grown.Close())
		}
		last = fine && r.Last
		cancel()
	}
	check(c.Close())
}

func grow(ctx context.Context, c *mpi.Comm, folder string) (*mpi.Comm, error) {
	inter, err := c.Spawn(ctx, 0, role{roleFlag, "recruit", folder}.spawned(crewSize-c.Size()))
	if err != nil {
		return nil, err
	}
	defer inter.Close()
	return inter.Merge(ctx, false)
}

// welcome tells the new ranks that the old have all got the merged communicator.
func welcome(ctx context.Context, c *mpi.Comm, firstNew int) *mpi.Comm {
	for rank := firstNew; rank < c.Size() && c.Rank() == 0; rank++ {
		_ = mpi.Send[byte](ctx, c, nil, rank, 9) // the next round finds out about a failure
	}
	return c
}

var _ = program("recruit", func(args []string) {
	ctx := context.Background()
	s, err := mpi.Open(ctx, nil)
	if err != nil { // one of its parents has died
		expect(errors.Is(err, mpi.ErrPort) || errors.Is(err, mpi.ErrProcFailed), "%v", err)
		return
	}
	c, err := s.Parent().Merge(ctx, true)
	check(s.Parent().Close())
	if err == nil {
		_, err = mpi.Recv[byte](ctx, c, nil, 0, 9)
	}
	if err == nil {
		serve(ctx, c, args[0], nil)
	}
	check(s.Close(ctx))
})

// A planner decides the rounds, and keeps the books.
type planner struct {
	random               *rand.Rand
	end, warm, rested    time.Time
	rounds, kills, stops int
	warmKiB              int
	stopped              sync.WaitGroup
}

// rest idles for two thirds of a long soak. That spares the machine, and has the crew fall asleep and wake.
func (p *planner) rest() {
	if testkit.Soaking() && p.rounds%16 == 0 {
		time.Sleep(min(2*time.Since(p.rested), time.Second))
		p.rested = time.Now()
	}
}

func (p *planner) plan(pids []int) round {
	p.rest()
	r := round{Seed: p.random.Uint64()}
	p.rounds++
	if p.warmKiB == 0 && time.Now().After(p.warm) {
		p.warmKiB = settledKiB()
	}
	if r.Last = time.Now().After(p.end) && p.rounds > 80 && p.kills > 0 && p.stops > 0; r.Last || len(pids) == 1 {
		return r
	}
	victim := 1 + p.random.IntN(len(pids)-1)
	switch p.random.IntN(16) {
	case 0:
		r.Victim, r.Delay = victim, time.Duration(p.random.Int64N(int64(20*time.Millisecond)>>p.random.IntN(8)))
		p.kills++
	case 1:
		process, pause := must(os.FindProcess(pids[victim])), time.Duration(p.random.Int64N(int64(50*time.Millisecond)))
		p.stopped.Go(func() { // it may be dead by now
			defer func() { _ = process.Release() }()
			time.Sleep(pause / 50)
			_ = process.Signal(syscall.SIGSTOP)
			time.Sleep(pause)
			_ = process.Signal(syscall.SIGCONT)
		})
		p.stops++
	}
	return r
}

var soaker = ranks("soaker", func(ctx context.Context, world *mpi.Comm, args []string) {
	length, folder := must(time.ParseDuration(args[0])), args[1]
	p := &planner{random: rand.New(rand.NewPCG(1, 2)), end: time.Now().Add(length), warm: time.Now().Add(length / 3)}
	serve(ctx, must(world.Dup(ctx)), folder, p)
	p.stopped.Wait()

	var held testkit.Holdings
	expect(testkit.Eventually(func() bool {
		held = testkit.Held()
		return held.Tables == 1 && held.Connections == 0 && held.Comms <= 3 && held.Requests == 0 && held.Descriptors < 48 && held.Goroutines < 16
	}), "still held: %+v", held)
	const slackKiB = 16 << 10
	endKiB := settledKiB()
	expect(endKiB < p.warmKiB+slackKiB, "memory has grown from %d KiB to %d", p.warmKiB, endKiB)
	fmt.Printf("soaked: %d rounds, %d kills, %d stops; %d KiB, then %d\n", p.rounds, p.kills, p.stops, p.warmKiB, endKiB)
})

// lossy runs a command in a sandbox whose network drops one packet in 200.
var lossy = program("lossy", func(argv []string) {
	expect(must(os.Hostname()) == "nowhere.invalid", "this network is not the test's own")
	nft := func(command string) string {
		out, err := exec.Command("nft", command).CombinedOutput()
		expect(err == nil, "nft: %v: %s", err, out)
		return string(out)
	}
	nft("add table inet loss; add chain inet loss in { type filter hook input priority 0; }; add rule inet loss in numgen inc mod 200 199 counter drop")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	check(cmd.Run())
	lost := number(regexp.MustCompile(`packets (\d+)`).FindStringSubmatch(nft("list ruleset"))[1])
	expect(lost > 0, "no packet was lost")
	fmt.Println("soaked:", lost, "packets lost")
})

// soakLength is 30 minutes for METHANE_SOAK=1, which may also be a duration.
func soakLength() time.Duration {
	if length, err := time.ParseDuration(os.Getenv("METHANE_SOAK")); err == nil {
		return length
	} else if testkit.Soaking() {
		return 30 * time.Minute
	}
	return 8 * time.Second
}

func TestEveryFeatureSurvivesKillsStopsAndLoss(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds, and needs nftables")
	}
	// Both run at once, however few tests may be parallel.
	soak := func() []string { return soaker.with(soakLength(), t.TempDir()).bare() }
	for name, p := range map[string]*process{
		"without loss": inSandbox(t, soak()),
		"with loss":    inSandbox(t, append(lossy.bare(), soak()...), "METHANE_SHM=0"),
	} {
		out := p.exits(0)
		summary := regexp.MustCompile(`(?m)^soaked: .*`).FindAllString(out, -1)
		t.Log(name, summary)
		if summary == nil || !strings.HasSuffix(out, cleanRun) || strings.Contains(out, "panic") {
			t.Errorf("%s:\n%s", name, out)
		}
	}
}

// mortal works until a rank has died, and then shows that the others can go on. The death
// is timed from the start of the process, or from the first task.
var mortal = program("mortal", func(args []string) {
	random, folder := rand.New(rand.NewPCG(uint64(number(args[0])), 0)), args[1]
	victim, early := random.IntN(crewSize), random.IntN(3) == 0
	delay := time.Duration(random.Int64N(int64(40*time.Millisecond) >> random.IntN(6)))
	if early && os.Getenv("PMI_RANK") == fmt.Sprint(victim) {
		time.AfterFunc(delay, die)
	}
	mpi.Main(func(ctx context.Context, c *mpi.Comm) error {
		ctx, cancel := context.WithTimeout(ctx, hangTime)
		defer cancel()
		if c.Rank() == victim {
			time.AfterFunc(delay, die)
		}
		for c.Size() == crewSize {
			c, _ = settle(ctx, c, work(ctx, c, random.Uint64(), folder))
		}
		for range 3 {
			check(work(ctx, c, random.Uint64(), folder))
			check(c.Barrier(ctx))
		}
		fmt.Println("recovered")
		return nil
	})
})

var killer = program("killer", func(args []string) {
	mpiexec = args[0]
	recoveries := 0
	for seed := range number(args[1]) {
		argv := mortal.with(seed, args[2]).on(crewSize, []string{"-keep-going"}[:seed%2]...)
		cmd := exec.Command(argv[0], argv[1:]...)
		output, err := cmd.CombinedOutput()
		out := string(output)
		// The launcher reports the first failure, also if the others recover.
		clean := cmd.ProcessState.ExitCode() == 128+int(syscall.SIGKILL) && strings.Contains(out, "killed") && !strings.Contains(out, "panic")
		survivors := strings.Count(out, "recovered")
		if seed%2 == 1 && survivors == crewSize-1 {
			recoveries++
		} else if seed%2 == 1 { // only a start that failed excuses that
			clean = clean && survivors == 0 && strings.Contains(out, "open")
		}
		expect(clean, "seed %d: %v\n%s", seed, err, out)
	}
	expect(recoveries > 0, "no job has recovered")
	fmt.Println(args[1], "kills,", recoveries, "recoveries")
})

func TestARandomKillEndsInACleanErrorOrARecovery(t *testing.T) {
	out := inSandbox(t, killer.with(mpiexec, testkit.Repeats(1000), t.TempDir()).bare()).exits(0)
	t.Log(out)
	if !strings.HasSuffix(out, cleanRun) {
		t.Fail()
	}
}

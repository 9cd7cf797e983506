package mpiexec

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/testkit"
)

var background = context.Background()

// roles are what the test binary does as a rank. An error is a panic.
var roles = map[string]func(args []string){
	"exchange":  exchange,
	"fail":      fail,
	"survive":   survive,
	"chatter":   chatter,
	"trap":      trap,
	"digest":    func(args []string) { fmt.Println(digest(args, os.Getenv)) },
	"spawn":     spawn,
	"orphan":    orphan,
	"spawn-all": spawnAll,
	"cycle":     cycle,
	"idle":      func([]string) { meet(); ready(); idle() },
	"start-child": func([]string) {
		child := exec.Command(self, "rank", "exchange")
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		check(child.Run())
		check(meet().Leave())
	},
}

func ready() { fmt.Println(os.Getpid()) }

func idle() { time.Sleep(2 * deadline) }

func meet() pmi.Job {
	job := must(pmi.Join(background))
	check(job.Barrier(background))
	return job
}

// exchange joins twice over, checks the other ranks' values, and describes this rank.
func exchange([]string) {
	var job pmi.Job
	for round := range 2 {
		job = must(pmi.Join(background))
		value := func(rank int) string { return strings.Repeat(fmt.Sprintf("%d =%%\n%d", rank, round), 300*rank) }
		check(job.Put("a key", value(job.Rank())))
		check(job.Barrier(background))
		var readers sync.WaitGroup
		for rank := range job.Size() {
			readers.Go(func() {
				if got := must(job.Get(rank, "a key")); got != value(rank) {
					panic("wrong value " + got)
				}
			})
		}
		readers.Wait()
		check(job.Leave())
	}
	fmt.Printf("%d/%d local %d%s\n", job.Rank(), job.Size(), len(job.LocalRanks()), job.Parent())
}

// fail has rank 1 fail in the given way. As real ranks do, the others notice
// at once, here by getting its lock on a file, and abort.
func fail(args []string) {
	how, lock := args[0], must(os.Open(args[1]))
	job := must(pmi.Join(background))
	if job.Rank() == 1 {
		check(unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	}
	check(job.Barrier(background))
	if job.Rank() != 1 {
		check(unix.Flock(int(lock.Fd()), unix.LOCK_SH))
		job.Abort(9, "a peer has died")
		os.Exit(9)
	}
	switch how {
	case "abort", "abort-256":
		job.Abort(map[string]int{"abort": 7, "abort-256": 256}[how], "the matrix is singular")
	case "kill":
		check(unix.Kill(os.Getpid(), unix.SIGKILL))
		idle()
	case "finalize":
		check(job.Leave())
		os.Exit(4)
	case "exit":
		os.Exit(3)
	}
	runtime.KeepAlive(lock)
}

// survive has rank 1 exit with a code before a barrier, which the others report on.
func survive(args []string) {
	if os.Getenv("PMI_RANK") == "1" {
		os.Exit(must(strconv.Atoi(args[0])))
	}
	job := must(pmi.Join(background))
	for range 2 {
		err := job.Barrier(background)
		fmt.Println(err != nil && strings.Contains(err.Error(), "rank 1 "))
	}
	check(job.Leave())
}

// chatter prints lines of its rank's digit, each in several writes.
func chatter([]string) {
	for i := range 40 {
		for range 3 {
			fmt.Print(strings.Repeat(os.Getenv("PMI_RANK"), i*i*20+1))
		}
		fmt.Println()
	}
	fmt.Print(os.Getenv("PMI_RANK"))
}

// trap prints the signals that it gets. Unless stubborn, it exits a while after the first.
func trap(args []string) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGUSR1)
	job := meet()
	ready()
	fmt.Println(<-signals)
	if job.Rank() == 0 && len(args) == 0 {
		job.Abort(1, "interrupted")
		os.Exit(1)
	}
	for cleaned := time.After(200 * time.Millisecond); ; {
		select {
		case sig := <-signals:
			fmt.Println(sig)
		case <-cleaned:
			fmt.Println("clean")
			if !slices.Contains(args, "stubborn") {
				check(job.Leave())
				return
			}
		}
	}
}

// awkward holds what a shell, a line protocol or a text encoding would mangle.
var awkward = []string{"", " a  b ", "it's", `"q"`, "$HOME `id` $(id)", "line\nbreak\r\n", "\\", "%41+", "\xff\xfe", "-n", "a=b", "*"}

func digest(args []string, getenv func(string) string) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q", args)
	for i := range 20 {
		fmt.Fprintf(h, "%q", getenv("VAR"+strconv.Itoa(i)))
	}
	fmt.Fprintf(h, "%q", getenv("PWD"))
	return fmt.Sprintf("%x", h.Sum(nil)[:8])
}

func child(n int, role string, args ...string) launch.Cmd {
	return launch.Cmd{Args: append([]string{"rank", role}, args...), N: n}
}

// spawn starts two ranks of the role in args, on the hosts in ON. It waits for
// them to end, kills them when its input ends, or says why it cannot start them.
func spawn(args []string) {
	job := meet()
	cmd := child(2, args[0], args[1:]...)
	cmd.Hosts, cmd.Path, cmd.Dir = strings.Fields(os.Getenv("ON")), os.Getenv("PROGRAM"), os.Getenv("IN")
	cmd.Env = []string{"VAR0=" + strings.Join(awkward, "")}
	c, err := launch.Spawn(background, job, []launch.Cmd{cmd}, " from a port")
	if err != nil {
		fmt.Println(err)
		check(job.Leave())
		return
	}
	if os.Getenv("KILL") != "" {
		must(io.ReadAll(os.Stdin))
		c.Kill()
	}
	why := <-c.Ended
	if os.Getenv("TELL") != "" {
		fmt.Println(why)
	}
	c.Release()
	if os.Getenv("PMI_RANK") == "" { // as its own launcher, it must stay for their second Join
		if !testkit.Eventually(func() bool { return len(childrenOf(os.Getpid())) == 0 }) {
			panic("the children are not reaped")
		}
	}
	check(job.Leave())
}

// orphan as a parent exits once its children have met. They then carry on.
func orphan(args []string) {
	job := must(pmi.Join(background))
	if job.Parent() == "" {
		met := make(chan os.Signal, 1)
		signal.Notify(met, unix.SIGUSR1)
		must(launch.Spawn(background, job, []launch.Cmd{child(2, "orphan", strconv.Itoa(os.Getpid()))}, "port")).Release()
		<-met
		check(job.Leave())
		return
	}
	parent := must(strconv.Atoi(args[0]))
	check(job.Put("rank", strconv.Itoa(job.Rank())))
	check(job.Barrier(background))
	check(job.Put("late", ""))
	check(job.Barrier(background))
	// Rank 1 may not have been answered yet, but the answer is on its way.
	if job.Rank() == 1 {
		check(unix.Kill(parent, unix.SIGUSR1))
	}
	if !testkit.Eventually(func() bool { return state(parent) == "" || state(parent) == "Z" }) {
		panic("the parent does not exit")
	}
	fmt.Println("sibling", must(job.Get(1-job.Rank(), "rank")))
	check(job.Leave())
}

// spawnAll spawns from several goroutines, while its own barrier waits for rank 1.
func spawnAll([]string) {
	job := must(pmi.Join(background))
	if job.Rank() == 1 {
		idle()
	}
	go func() { _ = job.Barrier(background) }()
	var spawners sync.WaitGroup
	for i := range 4 {
		spawners.Go(func() {
			cmds := []launch.Cmd{{Path: "sh", Args: []string{"-c", "exit 0"}, N: i + 1}, {Path: "true", N: 1}}
			awaitEnd(must(launch.Spawn(background, job, cmds, "port")))
		})
	}
	spawners.Wait()
	job.Abort(5, "spawned")
}

func awaitEnd(c *launch.Child) {
	if why := <-c.Ended; !strings.HasPrefix(why.Error(), "spawned rank") {
		panic(why)
	}
	c.Release()
}

func childrenOf(pid int) (children []string) {
	tasks := fmt.Sprintf("/proc/%d/task/", pid)
	for _, task := range must(os.ReadDir(tasks)) {
		list, _ := os.ReadFile(tasks + task.Name() + "/children") // the thread may have ended
		children = append(children, strings.Fields(string(list))...)
	}
	return children
}

// cycle spawns many times, and checks that this process and its launcher come back to rest.
func cycle(args []string) {
	job := meet()
	pids := []int{os.Getpid()}
	if pid, err := strconv.Atoi(os.Getenv("METHANE_LAUNCHER_PID")); err == nil {
		pids = append(pids, pid)
	}
	holdings := func() []int {
		held := []int{runtime.NumGoroutine()}
		for _, pid := range pids {
			held = append(held, len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)))), len(childrenOf(pid)))
		}
		return held
	}
	time.Sleep(time.Microsecond) // makes Go open its poller
	before := holdings()
	for i := range must(strconv.Atoi(args[0])) {
		cmd := launch.Cmd{Path: "true", N: 2}
		if i%3 == 0 {
			cmd = launch.Cmd{Path: "sleep", Args: []string{"100"}, N: 2}
		}
		c := must(launch.Spawn(background, job, []launch.Cmd{cmd}, "port"))
		if i%3 == 0 {
			c.Kill()
		}
		awaitEnd(c)
	}
	if !testkit.Eventually(func() bool {
		for i, n := range holdings() {
			if n > before[i] {
				return false
			}
		}
		return true
	}) {
		panic(fmt.Sprint("goroutines, and descriptors and children of each process, grew from ", before, " to ", holdings()))
	}
	check(job.Leave())
}

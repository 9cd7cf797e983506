package pool_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/pool"
)

// programArg, followed by a name, makes the test binary one of these programs, which grow by
// copies of themselves.
const programArg = "program"

type program struct {
	ranks int
	main  func(context.Context, *mpi.Comm) error
	want  []string // the lines that it prints, in any order
}

var programs = map[string]program{
	"functions": {2, poolsOfThreeFunctions, []string{"first", "second: negated", "third: doubled"}},
	"closures":  {1, poolsOfOneClosure, []string{"0: 0", "1: 1", "2: 2"}},
	"at-once":   {2, poolsAtOnce, []string{"0: 0", "1: 1", "2: 2"}},
	"teams":     {2, poolsOfTeams, []string{"closure 0: 0", "closure 1: refused", "literal 0: same", "literal 1: same"}},
	"arguments": {1, poolWithArguments, []string{"inherited: [extra] in inner", "by path: [extra] in inner", "given: [] in inner"}},
	"nested":    {1, poolInATask, []string{"outer: inner: doubled, inner: doubled", "unreachable: refused"}},
	"late":      {1, poolThatStopsWaiting, []string{"gave up with 0 workers", "next: doubled"}},
	"exec":      {1, poolAfterExec, []string{"exec: doubled"}},
}

func TestAGrownWorkerServesItsOwnPool(t *testing.T) {
	executable, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for name, p := range programs {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			output, err := os.Create(filepath.Join(dir, "output"))
			if err := errors.Join(err, os.Mkdir(filepath.Join(dir, "inner"), 0o700)); err != nil {
				t.Fatal(err)
			}
			defer output.Close()
			launcher := launch.New(launch.Options{Name: "test", Stdout: output, Stderr: output})
			defer time.AfterFunc(time.Minute, func() { launcher.Expire(1, "it took too long") }).Stop()
			launcher.Run([]launch.Cmd{{
				Path: executable, Args: []string{programArg, name, "extra"}, Dir: dir, N: p.ranks,
				Env: append(os.Environ(), "GORACE=atexit_sleep_ms=0"),
			}})
			text, err := os.ReadFile(output.Name())
			got := strings.Split(strings.TrimSpace(string(text)), "\n")
			if err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(p.want))) {
				t.Errorf("got %v:\n%s", err, text)
			}
		})
	}
}

type answer struct {
	Text  string
	Grown bool
}

type textPool = pool.Pool[int, answer]

var world *mpi.Comm // which each program sets, for say

func say(text any) (answer, error) {
	return answer{fmt.Sprint(text), world.Session().Parent() != nil}, nil
}

// growAndPrint returns a drive that prints what a new worker answers.
func growAndPrint(ctx context.Context, label any, cmd mpi.Cmd) func(*textPool) error {
	return func(p *textPool) error {
		if err := p.Grow(ctx, cmd); errors.Is(err, mpi.ErrSpawn) && strings.Contains(err.Error(), "before it came to this pool") {
			fmt.Printf("%v: refused\n", label)
			return nil
		} else if err != nil {
			return err
		}
		for got, err := range p.MapUnordered(ctx, upTo(-1)) {
			if err != nil {
				return err
			}
			if got.Value.Grown {
				fmt.Printf("%v: %s\n", label, got.Value.Text)
				break
			}
		}
		return nil
	}
}

func negate(context.Context, int) (answer, error) { return say("negated") }
func double(context.Context, int) (answer, error) { return say("doubled") }

func constant(n int) func(context.Context, int) (answer, error) {
	return func(context.Context, int) (answer, error) { return say(n) }
}

func poolsOfThreeFunctions(ctx context.Context, c *mpi.Comm) error {
	world = c
	return errors.Join(
		pool.Run(ctx, c, double, func(*textPool) error {
			_, err := fmt.Println("first")
			return err
		}),
		pool.Run(ctx, c, negate, growAndPrint(ctx, "second", mpi.Cmd{N: 2})),
		pool.Run(ctx, c, double, growAndPrint(ctx, "third", mpi.Cmd{N: 1})))
}

func poolsOfOneClosure(ctx context.Context, c *mpi.Comm) (err error) {
	world = c
	for n := range 3 {
		var drive func(*textPool) error
		if c.Session().Parent() == nil {
			drive = growAndPrint(ctx, n, mpi.Cmd{N: 1})
		}
		err = errors.Join(err, pool.Run(ctx, c, constant(n), drive))
	}
	return err
}

func poolsAtOnce(ctx context.Context, c *mpi.Comm) error {
	world = c
	ended := make(chan error)
	for n := range 3 {
		own, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		go func() { ended <- pool.Run(ctx, own, constant(n), growAndPrint(ctx, n, mpi.Cmd{N: 1})) }()
	}
	return errors.Join(<-ended, <-ended, <-ended)
}

// A worker alone is in team 0, and so has the wrong closure for team 1.
func poolsOfTeams(ctx context.Context, c *mpi.Comm) error {
	world = c
	team, err := c.Split(ctx, c.Rank(), 0)
	if err != nil {
		return err
	}
	literal := func(context.Context, int) (answer, error) { return say("same") }
	return errors.Join(
		pool.Run(ctx, team, constant(c.Rank()), growAndPrint(ctx, fmt.Sprint("closure ", c.Rank()), mpi.Cmd{N: 1})),
		pool.Run(ctx, team, literal, growAndPrint(ctx, fmt.Sprint("literal ", c.Rank()), mpi.Cmd{N: 1})))
}

func poolWithArguments(ctx context.Context, c *mpi.Comm) error {
	world = c
	given := mpi.Cmd{Args: os.Args[1:3], N: 1}
	given.Dir, _ = os.Getwd()
	arguments := os.Args[3:]
	os.Args = os.Args[:1]
	executable, pathErr := os.Executable()
	if err := errors.Join(pathErr, os.Chdir("inner")); err != nil {
		return err
	}
	describe := func(context.Context, int) (answer, error) {
		dir, _ := os.Getwd()
		return say(fmt.Sprint(arguments, " in ", filepath.Base(dir)))
	}
	return errors.Join(
		pool.Run(ctx, c, describe, growAndPrint(ctx, "inherited", mpi.Cmd{N: 1})),
		pool.Run(ctx, c, describe, growAndPrint(ctx, "by path", mpi.Cmd{Path: executable, N: 1})),
		pool.Run(ctx, c, describe, growAndPrint(ctx, "given", given)))
}

func poolInATask(ctx context.Context, c *mpi.Comm) error {
	world = c
	self := c.Session().Self()
	if slices.Contains(os.Args, "inner") {
		return pool.Run(ctx, c, double, nil)
	}
	inner := func(ctx context.Context) (string, error) {
		var text string
		err := pool.Run(ctx, self, double, func(p *textPool) error {
			if err := p.Grow(ctx, mpi.Cmd{Args: []string{programArg, "nested", "inner"}, N: 1}); err != nil {
				return err
			}
			got, err := p.Do(ctx, 0)
			text = "inner: " + got.Text
			return err
		})
		return text, err
	}
	outer := func(taskCtx context.Context, _ int) (answer, error) {
		var second string
		first, err := inner(ctx)
		ended := make(chan error)
		go func() {
			var err error
			second, err = inner(taskCtx)
			ended <- err
		}()
		if err := errors.Join(err, <-ended); err != nil {
			return answer{}, err
		}
		return say(first + ", " + second)
	}
	return pool.Run(ctx, c, outer, func(p *textPool) error {
		return errors.Join(
			pool.Run(ctx, self, negate, growAndPrint(ctx, "unreachable", mpi.Cmd{N: 2})),
			growAndPrint(ctx, "outer", mpi.Cmd{N: 1})(p))
	})
}

// The late worker comes to its Run only after Grow has given up.
func poolThatStopsWaiting(ctx context.Context, c *mpi.Comm) error {
	world = c
	if slices.Contains(os.Args, "slow") {
		if err := os.WriteFile("started", nil, 0o600); err != nil {
			return err
		}
		if _, err := c.Session().Parent().Probe(ctx, 0, mpi.AnyTag); err != nil {
			return err
		}
		return pool.Run(ctx, c, double, nil)
	}
	return pool.Run(ctx, c, double, func(p *textPool) error {
		impatient, giveUp := context.WithCancel(ctx)
		go func() {
			testkit.Eventually(func() bool {
				_, err := os.Stat("started")
				return err == nil
			})
			giveUp()
		}()
		if err := p.Grow(impatient, mpi.Cmd{Args: []string{programArg, "late", "slow"}, N: 1}); !errors.Is(err, context.Canceled) {
			return fmt.Errorf("got %w", err)
		}
		fmt.Println("gave up with", p.Workers(), "workers")
		return growAndPrint(ctx, "next", mpi.Cmd{N: 1})(p)
	})
}

func init() {
	if last := len(os.Args) - 1; os.Args[last] == "again" {
		executable, _ := os.Executable()
		panic(syscall.Exec(executable, os.Args[:last], os.Environ()))
	}
}

func poolAfterExec(ctx context.Context, c *mpi.Comm) error {
	world = c
	return pool.Run(ctx, c, double, growAndPrint(ctx, "exec", mpi.Cmd{Args: []string{programArg, "exec", "again"}, N: 1}))
}

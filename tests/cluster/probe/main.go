//go:build cluster

// Probe is the MPI program of the cluster tests. Its first argument is its role.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/mpi"
)

var roles = map[string]func(ctx context.Context, world *mpi.Comm) error{
	"mix":     mix,
	"sum":     sum,
	"spawn":   spawn,
	"accept":  elsewhere(accept),
	"connect": elsewhere(connect),
	"wait":    wait,
	"shrink":  shrink,
	"die":     die,
	"abort":   abort,
}

// A role that follows "exec" is played after the program has started itself again.
func main() {
	if os.Args[1] == "exec" {
		panic(unix.Exec(os.Args[0], slices.Delete(os.Args, 1, 2), os.Environ()))
	}
	if os.Args[1] == "bound" {
		if err := bound(context.Background()); err != nil {
			panic(err)
		}
		return
	}
	mpi.Main(roles[os.Args[1]])
}

// elsewhere runs a role on a goroutine other than the one that opened the session.
func elsewhere(role func(context.Context, *mpi.Comm) error) func(context.Context, *mpi.Comm) error {
	return func(ctx context.Context, world *mpi.Comm) error {
		result := make(chan error)
		go func() { result <- role(ctx, world) }()
		return <-result
	}
}

// mix has every pair exchange a large and a small message, both ways at once,
// and prints where this rank is and how many share its host.
func mix(ctx context.Context, c *mpi.Comm) error {
	message := func(from, to, length int) []int64 {
		data := make([]int64, length)
		for i := range data {
			data[i] = int64(i*1000003 + from*1009 + to)
		}
		return data
	}
	me, size := c.Rank(), c.Size()
	for _, length := range []int{1 << 17, 1} {
		for step := 1; step < size; step++ {
			to, from, got := (me+step)%size, (me-step+size)%size, make([]int64, length)
			if _, err := mpi.Sendrecv(ctx, c, message(me, to, length), to, got, from, 0); err != nil {
				return err
			}
			if !slices.Equal(got, message(from, me, length)) {
				return fmt.Errorf("%d elements from rank %d are wrong", length, from)
			}
		}
	}
	if total, err := mpi.AllreduceValue(ctx, c, me, mpi.Sum); err != nil || total != size*(size-1)/2 {
		return errors.Join(err, fmt.Errorf("the ranks sum to %d", total))
	}
	node, err := c.SplitNode(ctx)
	if err != nil {
		return err
	}
	defer node.Close()
	host, err := os.Hostname()
	fmt.Println(me, "on", host, "with", node.Size())
	return err
}

func sum(ctx context.Context, world *mpi.Comm) error {
	total, err := mpi.AllreduceValue(ctx, world, world.Rank(), mpi.Sum)
	if err == nil && world.Rank() == world.Size()-1 {
		fmt.Println(world.Size(), "ranks sum to", total)
	}
	return err
}

// mixMerged merges the two sides of inter, mixes, and disconnects.
func mixMerged(ctx context.Context, inter *mpi.Comm, high bool) error {
	all, err := inter.Merge(ctx, high)
	if err != nil {
		return err
	}
	if err := mix(ctx, all); err != nil {
		return err
	}
	return errors.Join(all.Close(), inter.Disconnect(ctx))
}

// spawn starts two children, on the hosts in its arguments.
func spawn(ctx context.Context, world *mpi.Comm) error {
	if parent := world.Session().Parent(); parent != nil {
		return mixMerged(ctx, parent, true)
	}
	children, err := world.Spawn(ctx, 0, mpi.Cmd{Args: []string{"spawn"}, Hosts: os.Args[2:], N: 2})
	if err != nil {
		return err
	}
	return mixMerged(ctx, children, false)
}

func accept(ctx context.Context, world *mpi.Comm) error {
	listener, err := world.Listen(ctx, 0)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := os.WriteFile(os.Args[2], []byte(listener.Port()+"\n"), 0o600); err != nil {
		return err
	}
	fmt.Println("listening")
	client, err := listener.Accept(ctx)
	if err != nil {
		return err
	}
	return mixMerged(ctx, client, false)
}

func connect(ctx context.Context, world *mpi.Comm) error {
	port, err := os.ReadFile(os.Args[2])
	if err != nil {
		return err
	}
	server, err := world.Connect(ctx, 0, mpi.Port(port))
	if err != nil {
		return err
	}
	return mixMerged(ctx, server, true)
}

// wait prints its process id, and waits for a message that the next rank never sends.
func wait(ctx context.Context, world *mpi.Comm) error {
	if err := world.Barrier(ctx); err != nil {
		return err
	}
	fmt.Println(os.Getpid())
	err := receiveNothing(ctx, world, (world.Rank()+1)%world.Size())
	if !errors.Is(err, mpi.ErrProcFailed) {
		return err
	}
	fmt.Println("process failed")
	return nil
}

// shrink waits until the next rank is lost, and then writes what Shrink gives to a file in the
// folder that is its argument.
func shrink(ctx context.Context, world *mpi.Comm) error {
	if err := world.Barrier(ctx); err != nil {
		return err
	}
	fmt.Println("ready")
	if err := receiveNothing(ctx, world, (world.Rank()+1)%world.Size()); !errors.Is(err, mpi.ErrProcFailed) {
		return err
	}
	verdict := "no team"
	if team, err := world.Shrink(ctx); err == nil {
		verdict = fmt.Sprint("a team of ", team.Size())
	}
	return os.WriteFile(filepath.Join(os.Args[2], strconv.Itoa(world.Rank())), []byte(verdict), 0o600)
}

func receiveNothing(ctx context.Context, world *mpi.Comm, from int) error {
	_, _, err := mpi.RecvValue[int](ctx, world, from, 0)
	return err
}

// die kills the rank in its argument while the others wait for it.
func die(ctx context.Context, world *mpi.Comm) error {
	victim, err := strconv.Atoi(os.Args[2])
	if err = errors.Join(err, world.Barrier(ctx)); err != nil {
		return err
	}
	if world.Rank() == victim {
		return unix.Kill(os.Getpid(), unix.SIGKILL)
	}
	return receiveNothing(ctx, world, victim)
}

type singular struct{}

func (singular) Error() string { return "the matrix is singular" }
func (singular) ExitCode() int { return 7 }

func abort(ctx context.Context, world *mpi.Comm) error {
	if world.Rank() == 1 {
		world.Abort(singular{})
	}
	return receiveNothing(ctx, world, 1)
}

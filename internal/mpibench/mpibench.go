// Package mpibench is the command of that name: a table of timed workloads, written with the public API alone.
package mpibench

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/version"
	"github.com/methane/methane/mpi"
)

// A bench is one row's state on one rank. Its methods panic on an error or a wrong result,
// which keeps the timed loops as plain as their twins in C.
type bench struct {
	ctx              context.Context
	world            *mpi.Comm
	rank, size, peer int
	doubles          int
	out, in          []float64 // out starts as rank+1
	cleanUp          func()
	counter          *counter
	wideState
}

type row struct {
	run    func(b *bench, operations int)
	blocks func(ranks int) int // how many times BYTES each buffer holds
	pair   bool                // only ranks 0 and 1 take part
}

func two(int) int           { return 2 }
func perRank(ranks int) int { return ranks }

var rows = map[string]row{
	"pingpong":  {(*bench).pingpong, two, true},
	"relay":     {(*bench).relay, two, true},
	"stream":    {(*bench).stream, func(int) int { return window }, true},
	"strided":   {(*bench).strided, two, true},
	"deepmatch": {(*bench).deepmatch, two, true},
	"threads":   {(*bench).threads, two, true},
	"barrier":   {(*bench).barrier, two, false},
	"allreduce": {(*bench).allreduce, two, false},
	"bcast":     {(*bench).bcast, two, false},
	"allgather": {(*bench).allgather, perRank, false},
	"alltoall":  {(*bench).alltoall, perRank, false},
	"fetchadd":  {(*bench).fetchadd, two, false},
	"split":     {(*bench).split, two, false},
	"spawn":     {(*bench).spawn, two, false},
}

// Main runs the rows that the command line names.
func Main() {
	version.Flag("mpibench")
	flag.Usage = func() {
		fmt.Fprintf(flag.CommandLine.Output(), "usage: mpiexec -n N mpibench NAME[:BYTES]...\nnames: idle %s\n",
			strings.Join(slices.Concat(slices.Sorted(maps.Keys(rows)), slices.Sorted(maps.Keys(wideRows()))), " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		b := bench{ctx: ctx, world: world, rank: world.Rank(), size: world.Size(), peer: world.Rank() ^ 1}
		if parent := world.Session().Parent(); parent != nil {
			b.mergeAndLeave(parent, true)
		}
		for _, name := range flag.Args() {
			seconds, err := b.time(name)
			if err != nil {
				return err
			}
			if b.rank == 0 {
				fmt.Printf("%s\t%.4f\n", name, seconds*1e6)
			}
		}
		return nil
	})
}

func (b bench) time(arg string) (seconds float64, err error) {
	if arg == "idle" {
		return b.idle(), nil
	}
	name, size, sized := strings.Cut(arg, ":")
	bytes := 8
	if sized {
		bytes, _ = strconv.Atoi(size) // 0 if it is no number
	}
	enough := 0.02
	r, known := rows[name]
	if !known {
		r, known = wideRows()[name]
		enough = 0.005
	}
	if !known || bytes < 8 {
		return 0, fmt.Errorf("no row named %s", arg)
	}
	if r.pair && b.size < 2 {
		return 0, fmt.Errorf("%s needs two ranks", name)
	}
	b.doubles = bytes / 8
	b.out, b.in = make([]float64, b.doubles*r.blocks(b.size)), make([]float64, b.doubles*r.blocks(b.size))
	for i := range b.out {
		b.out[i], b.in[i] = float64(b.rank+1), 0
	}

	n := 2
	for min(b.batch(r, n), b.batch(r, n)) < enough { // twice: one stall must not end it
		n *= 2
	}
	var times [5]float64
	for i := range times {
		times[i] = b.batch(r, n) / float64(n)
	}
	if b.cleanUp != nil {
		b.cleanUp()
	}
	slices.Sort(times[:])
	return times[len(times)/2], nil
}

// batch returns the seconds that the slowest rank took.
func (b *bench) batch(r row, operations int) float64 {
	check(b.world.Barrier(b.ctx))
	start := time.Now()
	if !r.pair || b.rank < 2 {
		r.run(b, operations)
	}
	return must(mpi.AllreduceValue(b.ctx, b.world, time.Since(start).Seconds(), mpi.Max))
}

// idle returns the processor time that a rank burns while it waits half a second.
func (b *bench) idle() float64 {
	used := func() float64 {
		var t unix.Timespec
		check(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t))
		return time.Duration(t.Nano()).Seconds()
	}
	before := used()
	if b.rank == 0 {
		time.Sleep(500 * time.Millisecond)
	}
	check(mpi.Bcast(b.ctx, b.world, make([]int32, 1), 0))
	return must(mpi.AllreduceValue(b.ctx, b.world, used()-before, mpi.Max))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect(ok bool, row string) {
	if !ok {
		panic("wrong result in " + row)
	}
}

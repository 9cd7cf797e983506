// Package mpibench is the command of that name: a table of timed workloads, written with the public API alone.
package mpibench

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"runtime"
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
	brief            float64       // the seconds of a batch, if they are not the row's own
	doubles, last    int           // BYTES as a number of elements, and the index of the last
	outs, ins        []float64     // some blocks of BYTES; outs starts as rank+1
	out, in          []float64     // their first blocks
	memory           *[2][]float64 // behind outs and ins, for all the rows of a job
	kept             any           // see keep
	cleanUp          func()
}

type row struct {
	run    func(operations int)
	blocks int  // in each buffer
	pair   bool // only ranks 0 and 1 take part
}

func (b *bench) rows() map[string]row {
	return map[string]row{
		"pingpong":  {b.pingpong, 2, true},
		"relay":     {b.relay, 2, true},
		"stream":    {b.stream, window, true},
		"strided":   {b.strided, 2, true},
		"deepmatch": {b.deepmatch, 2, true},
		"threads":   {b.threads, 2, true},
		"barrier":   {b.barrier, 2, false},
		"allreduce": {b.allreduce, 2, false},
		"bcast":     {b.bcast, 2, false},
		"allgather": {b.allgather, b.size, false},
		"alltoall":  {b.alltoall, b.size, false},
		"fetchadd":  {b.fetchadd, 2, false},
		"split":     {b.split, 2, false},
		"spawn":     {b.spawn, 2, false},
	}
}

// keep returns what a row keeps from batch to batch, which open makes in the first.
func keep[T any](b *bench, open func() T) T {
	if b.kept == nil {
		b.kept = open()
	}
	return b.kept.(T)
}

// Main runs the rows that the command line names.
func Main() {
	version.Flag("mpibench")
	brief := flag.Float64("brief", 0, "time batches of only so many `milliseconds`, and fewer of them if an operation is slow")
	flag.Usage = func() {
		var b bench
		names := slices.Concat(slices.Sorted(maps.Keys(b.rows())), slices.Sorted(maps.Keys(b.wideRows())))
		fmt.Fprintln(flag.CommandLine.Output(),
			"usage: mpiexec -n N mpibench [-brief MS] NAME[:BYTES]...\nnames: idle", strings.Join(names, " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		b := bench{ctx: ctx, world: world, rank: world.Rank(), size: world.Size(), peer: world.Rank() ^ 1, memory: new([2][]float64)}
		b.brief = *brief / 1000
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
	r, known := b.rows()[name]
	if !known {
		r, known = b.wideRows()[name]
		enough = 0.005
	}
	if !known || bytes < 8 {
		return 0, fmt.Errorf("no row named %s", arg)
	}
	if r.pair && b.size < 2 {
		return 0, fmt.Errorf("%s needs two ranks", name)
	}
	b.fillBuffers(bytes/8, r.blocks)
	seconds = b.measure(r, enough)
	if b.cleanUp != nil {
		b.cleanUp()
	}
	return seconds, nil
}

// fillBuffers reuses the memory of earlier rows, since faulting it in would take longer than timing them.
func (b *bench) fillBuffers(doubles, blocks int) {
	count := doubles * blocks
	if count > len(b.memory[0]) {
		*b.memory = [2][]float64{make([]float64, count), make([]float64, count)}
		if b.brief > 0 {
			runtime.GC() // or the collection that this starts would outlast the row
		}
	}
	b.doubles, b.last = doubles, doubles-1
	b.outs, b.ins = b.memory[0][:count:count], b.memory[1][:count:count]
	b.out, b.in = b.outs[:doubles], b.ins[:doubles]
	for i := range b.outs {
		b.outs[i], b.ins[i] = float64(b.rank+1), 0
	}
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

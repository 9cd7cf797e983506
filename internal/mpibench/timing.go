package mpibench

import (
	"cmp"
	"slices"
	"time"

	"github.com/methane/methane/mpi"
)

const (
	batches  = 5
	patience = 20 // with -brief, a row takes no more batches once it has used the time of so many
)

// measure returns the seconds of one operation in the median batch, of those that last long enough.
// bench/timing.h is the twin.
func (b *bench) measure(r row, enough float64) float64 {
	n, times := b.calibrate(r, cmp.Or(b.brief, enough))
	used := times[0] + times[1]
	if b.brief == 0 {
		times = times[:0]
	}
	for len(times) < batches && (b.brief == 0 || used < patience*b.brief) {
		seconds := b.batch(r, n)
		times = append(times, seconds)
		used += seconds
	}
	slices.Sort(times)
	return times[(len(times)-1)/2] / float64(n)
}

// calibrate returns how many operations last long enough, and the seconds of two such batches:
// one stall must not end it.
func (b *bench) calibrate(r row, enough float64) (operations int, times []float64) {
	operations, times = 2, make([]float64, 0, batches)
	for len(times) < 2 {
		seconds := b.batch(r, operations)
		times = append(times, seconds)
		if seconds < enough {
			operations, times = 2*operations, times[:0]
		}
	}
	return operations, times
}

// batch returns the seconds that the slowest rank took.
func (b *bench) batch(r row, operations int) float64 {
	check(b.world.Barrier(b.ctx))
	start := time.Now()
	if !r.pair || b.rank < 2 {
		r.run(operations)
	}
	if b.brief > 0 { // or ranks that share a core could each time only their own turn
		check(b.world.Barrier(b.ctx))
	}
	return must(mpi.AllreduceValue(b.ctx, b.world, time.Since(start).Seconds(), mpi.Max))
}

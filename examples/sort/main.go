// Sort orders random keys across all ranks by sample sort: each rank sorts its own, all agree
// on where to cut them, one exchange sends every piece to its rank, and that merges them.
//
//	mpiexec -n 4 sort [-keys TOTAL] [-time]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/methane/methane/mpi"
)

func main() {
	total := flag.Int("keys", 1<<22, "how many keys all the ranks have together")
	timed := flag.Bool("time", false, "print the time taken, and the part of it spent communicating")
	flag.Parse()
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		if *total < 0 || *total > 1<<36 {
			return errors.New("-keys must be from 0 to 2^36")
		}
		keys := randomKeys(*total*world.Rank()/world.Size(), *total*(world.Rank()+1)/world.Size())
		if err := world.Barrier(ctx); err != nil {
			return err
		}
		start := time.Now()
		keys, talking, err := sampleSort(ctx, world, keys)
		if err != nil {
			return err
		}
		// Waiting for a slower rank counts as communication, so the least is the best guide to its cost.
		times := []float64{time.Since(start).Seconds(), -talking.Seconds()}
		if err := mpi.Reduce(ctx, world, times, times, mpi.Max, 0); err != nil {
			return err
		}
		sum, err := checksum(ctx, world, keys)
		if err != nil || world.Rank() > 0 {
			return err
		}
		fmt.Printf("sorted %d keys; their checksum is %016x\n", *total, sum)
		if *timed {
			fmt.Printf("total\t%.6f s\ncommunication\t%.6f s\n", times[0], -times[1])
		}
		return nil
	})
}

// randomKeys returns a stretch of one sequence, which is the same for any number of ranks.
func randomKeys(first, end int) []uint64 {
	keys := make([]uint64, end-first)
	for i := range keys {
		keys[i] = rand.NewPCG(uint64(first+i), 0).Uint64()
	}
	return keys
}

// sampleSort returns this rank's stretch of all the keys in order, and the time spent in
// collectives. It overwrites keys.
func sampleSort(ctx context.Context, c *mpi.Comm, keys []uint64) (_ []uint64, talking time.Duration, err error) {
	slices.Sort(keys)

	var samples, pieces mpi.Parts[uint64]
	mine := spread(keys, min(len(keys), 4*c.Size()))
	start := time.Now()
	if err := mpi.Allgatherv(ctx, c, &samples, mine); err != nil || len(samples.Data) == 0 {
		return nil, 0, err
	}
	talking = time.Since(start)

	slices.Sort(samples.Data)
	outgoing := cut(keys, spread(samples.Data, c.Size())[1:])
	start = time.Now()
	if err := mpi.Alltoallv(ctx, c, &pieces, outgoing); err != nil {
		return nil, 0, err
	}
	talking += time.Since(start)

	var runs [][]uint64
	for _, run := range pieces.All() {
		runs = append(runs, run)
	}
	return mergeAll(runs, pieces.Data, slices.Grow(keys[:0], len(pieces.Data))), talking, nil
}

// spread returns n evenly spaced keys, starting with the first.
func spread(keys []uint64, n int) []uint64 {
	picked := make([]uint64, n)
	for i := range picked {
		picked[i] = keys[i*len(keys)/n]
	}
	return picked
}

// cut divides sorted keys in front of each splitter.
func cut(keys, splitters []uint64) (pieces [][]uint64) {
	for _, splitter := range splitters {
		at, _ := slices.BinarySearch(keys, splitter)
		pieces, keys = append(pieces, keys[:at]), keys[at:]
	}
	return append(pieces, keys)
}

// mergeAll merges pairs of runs, which lie end to end in from, until one is left. The passes
// go back and forth between from and spare.
func mergeAll(runs [][]uint64, from, spare []uint64) []uint64 {
	for len(runs) > 1 {
		to, merged := spare[:0], runs[:0]
		for pair := range slices.Chunk(runs, 2) {
			at := len(to)
			if len(pair) == 2 {
				to = appendMerged(to, pair[0], pair[1])
			} else {
				to = append(to, pair[0]...)
			}
			merged = append(merged, to[at:])
		}
		runs, from, spare = merged, to, from
	}
	return from
}

func appendMerged(to, a, b []uint64) []uint64 {
	for len(a) > 0 && len(b) > 0 {
		if a[0] <= b[0] {
			to, a = append(to, a[0]), a[1:]
		} else {
			to, b = append(to, b[0]), b[1:]
		}
	}
	return append(append(to, a...), b...)
}

// checksum weighs each key by its place among all ranks' keys, so it depends on their order.
func checksum(ctx context.Context, c *mpi.Comm, keys []uint64) (sum uint64, err error) {
	before, err := mpi.ExscanValue(ctx, c, len(keys), mpi.Sum)
	if err != nil {
		return 0, err
	}
	for i, key := range keys {
		sum += key * uint64(before+i+1)
	}
	return mpi.AllreduceValue(ctx, c, sum, mpi.Sum)
}

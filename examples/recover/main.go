// Recover counts primes in rounds, and survives the death of a rank: the others shrink their
// communicator, spawn a replacement, tell it how far they have come, and repeat the round.
// To show this, one rank kills itself half way.
//
//	mpiexec -keep-going -n 4 recover [-below N] [-victim RANK]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"syscall"

	"github.com/methane/methane/mpi"
)

const rounds = 10

// progress is all that a replacement has to be told. Every rank has the same.
type progress struct{ Ranks, Below, Round, Primes int }

func main() {
	below := flag.Int("below", 1_000_000, "count the primes below this")
	victim := flag.Int("victim", 1, "the rank that dies, or -1")
	flag.Parse()
	mpi.Main(func(ctx context.Context, world *mpi.Comm) (err error) {
		if *below < 0 || *below > 1<<40 {
			return errors.New("-below must be from 0 to 2^40")
		}
		team := world
		at := progress{Ranks: world.Size(), Below: *below}
		doomed := world.Rank() == *victim && world.Size() > 1
		if parent := world.Session().Parent(); parent != nil {
			doomed = false
			if team, at, err = unite(ctx, parent, true, at); err != nil {
				return err
			}
		}
		for at.Round < rounds {
			if doomed && at.Round == rounds/2 {
				return syscall.Kill(os.Getpid(), syscall.SIGKILL)
			}
			if team, at, err = playRound(ctx, team, at); err != nil {
				return err
			}
		}
		if team.Rank() == 0 {
			fmt.Printf("%d ranks found %d primes below %d\n", team.Size(), at.Primes, at.Below)
		}
		return nil
	})
}

// playRound either advances by a round, or returns a repaired team to try it again with.
func playRound(ctx context.Context, team *mpi.Comm, at progress) (*mpi.Comm, progress, error) {
	cut := func(rank int) int { return at.Below * (at.Round*at.Ranks + rank) / (rounds * at.Ranks) }
	found, err := mpi.AllreduceValue(ctx, team, countPrimes(cut(team.Rank()), cut(team.Rank()+1)), mpi.Sum)
	if err != nil && !errors.Is(err, mpi.ErrProcFailed) && !errors.Is(err, mpi.ErrRevoked) {
		return nil, at, err
	}
	// A death can fail the sum on some ranks only, so they have to agree on whether it counts.
	counts, err := team.Agree(ctx, err == nil)
	if err != nil {
		return nil, at, err
	}
	if !counts {
		return repair(ctx, team, at)
	}
	at.Round, at.Primes = at.Round+1, at.Primes+found
	return team, at, nil
}

func repair(ctx context.Context, team *mpi.Comm, at progress) (*mpi.Comm, progress, error) {
	defer team.Close()
	survivors, err := team.Shrink(ctx)
	if err != nil {
		return nil, at, err
	}
	defer survivors.Close()
	lost := at.Ranks - survivors.Size()
	if survivors.Rank() == 0 {
		fmt.Printf("lost %d of %d ranks in round %d; replacing them\n", lost, at.Ranks, at.Round)
	}
	newcomers, err := survivors.Spawn(ctx, 0, mpi.Cmd{N: lost})
	if err != nil {
		return nil, at, err
	}
	return unite(ctx, newcomers, false, at)
}

// unite is called by the survivors and the newcomers, and gives all of them the survivors' progress.
func unite(ctx context.Context, between *mpi.Comm, isNew bool, at progress) (*mpi.Comm, progress, error) {
	defer between.Close()
	team, err := between.Merge(ctx, isNew)
	if err != nil {
		return nil, at, err
	}
	at, err = mpi.BcastValue(ctx, team, at, 0)
	return team, at, err
}

func countPrimes(first, end int) (count int) {
	for n := max(first, 2); n < end; n++ {
		d := 2
		for d*d <= n && n%d != 0 {
			d++
		}
		if d*d > n {
			count++
		}
	}
	return count
}

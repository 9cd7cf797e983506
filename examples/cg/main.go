// Cg solves Poisson's equation in a cube by conjugate gradients, on a 7-point stencil. Each
// step has one halo exchange and two sums over all ranks.
//
//	mpiexec -n 4 cg [-size CELLS] [-tol RESIDUAL] [-time]
package main

import (
	"context"
	"flag"
	"fmt"
	"math"
	"time"

	"github.com/methane/methane/mpi"
)

func main() {
	n := flag.Int("size", 64, "cells along an edge of the cube")
	tol := flag.Float64("tol", 1e-8, "stop when the residual has shrunk by this factor")
	timed := flag.Bool("time", false, "print the time taken, and the part of it spent communicating")
	flag.Parse()
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		if *n < 1 || *n > 1<<12 || !(*tol >= 1e-15) {
			return fmt.Errorf("-size must be from 1 to %d, and -tol at least 1e-15", 1<<12)
		}
		grid, err := newGrid(ctx, world, *n)
		if grid == nil { // which is no error if the cube is too small to go round
			return err
		}
		defer grid.Close()

		s := solver{grid: grid, box: boxAt(grid.Coords(), grid.Dims(), *n)}
		start := time.Now()
		x, steps, err := s.solve(ctx, *tol)
		if err != nil {
			return err
		}
		// Waiting for a slower rank counts as communication, so the least is the best guide to its cost.
		report := []float64{0, time.Since(start).Seconds(), -s.talking.Seconds()}
		for _, value := range x {
			report[0] = max(report[0], value)
		}
		if err := mpi.Reduce(ctx, grid.Comm, report, report, mpi.Max, 0); err != nil || grid.Rank() > 0 {
			return err
		}
		fmt.Printf("a cube of %d cells a side took %d steps, and the solution peaks at %.4f\n",
			*n, steps, report[0])
		if *timed {
			fmt.Printf("total\t%.6f s\ncommunication\t%.6f s\n", report[1], -report[2])
		}
		return nil
	})
}

func newGrid(ctx context.Context, world *mpi.Comm, n int) (*mpi.Cart, error) {
	shape, err := mpi.ChooseDims(world.Size(), 0, 0, 0)
	if err != nil {
		return nil, err
	}
	var dims [3]mpi.Dim
	for d := range dims {
		dims[d].Size = min(shape[d], n)
	}
	return world.Cart(ctx, dims[:]...)
}

type solver struct {
	grid *mpi.Cart
	box
	talking time.Duration
}

// solve returns this rank's part of the x for which Ax = 1.
func (s *solver) solve(ctx context.Context, tol float64) (x []float64, steps int, err error) {
	x, r, p, q := s.vector(0), s.vector(1), s.vector(1), s.vector(0)
	halo := s.haloPlan(p)
	defer halo.Close()

	rr, err := s.sum(ctx, float64(s.size[0]*s.size[1]*s.size[2]))
	for goal := tol * math.Sqrt(rr); err == nil && math.Sqrt(rr) > goal; steps++ {
		if err := s.exchange(ctx, halo); err != nil {
			return nil, 0, err
		}
		var pq float64
		if pq, err = s.sum(ctx, s.apply(q, p)); err != nil {
			return nil, 0, err
		}
		before := rr
		rr, err = s.sum(ctx, s.descend(x, r, p, q, rr/pq))
		s.turn(p, r, rr/before)
	}
	return x, steps, err
}

// haloPlan describes how the six faces of v's border are filled from the neighbouring boxes.
func (s *solver) haloPlan(v []float64) *mpi.Plan {
	plan := s.grid.NewPlan()
	for dim, last := range s.size {
		face := func(at int) mpi.View {
			start, size := [3]int{1, 1, 1}, s.size
			start[dim], size[dim] = at, 1
			return mpi.Subarray(v, s.shape[:], start[:], size[:])
		}
		before, after := s.grid.Shift(dim, 1)
		plan.Send(face(1), before, 0)
		plan.Send(face(last), after, 0)
		plan.Recv(face(0), before, 0)
		plan.Recv(face(last+1), after, 0)
	}
	return plan
}

func (s *solver) exchange(ctx context.Context, halo *mpi.Plan) error {
	defer s.talkedSince(time.Now())
	return halo.Run(ctx)
}

func (s *solver) sum(ctx context.Context, mine float64) (float64, error) {
	defer s.talkedSince(time.Now())
	return mpi.AllreduceValue(ctx, s.grid.Comm, mine, mpi.Sum)
}

func (s *solver) talkedSince(start time.Time) { s.talking += time.Since(start) }

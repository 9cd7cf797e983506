// Jacobi finds the steady temperature of a square plate whose top edge is held at 1 and
// whose other edges are held at 0. Each rank relaxes one tile, and swaps borders with its
// neighbours while it works on the tile's interior. Any number of ranks gives the same bits.
//
//	mpiexec -n 4 jacobi [-size CELLS] [-tol CHANGE]
package main

import (
	"context"
	"flag"
	"fmt"
	"slices"

	"github.com/methane/methane/mpi"
)

func main() {
	n := flag.Int("size", 96, "cells along an edge of the plate")
	tol := flag.Float64("tol", 1e-6, "stop when no cell changes by this much")
	flag.Parse()
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		if *n < 1 || *n > 1<<15 || !(*tol > 0) {
			return fmt.Errorf("-size must be from 1 to %d, and -tol above 0", 1<<15)
		}
		plate, sweeps, err := solve(ctx, world, *n, *tol)
		if err == nil && world.Rank() == 0 {
			fmt.Printf("a plate of %d x %d cells settled after %d sweeps\n", *n, *n, sweeps)
			fmt.Printf("the temperature at its centre is %.6f\n", plate[*n/2**n+*n/2])
		}
		return err
	})
}

// solve returns the whole plate at rank 0.
func solve(ctx context.Context, world *mpi.Comm, n int, tol float64) (plate []float64, sweeps int, err error) {
	shape, err := mpi.ChooseDims(world.Size(), 0, 0)
	if err != nil {
		return nil, 0, err
	}
	grid, err := world.Cart(ctx, mpi.Dim{Size: min(shape[0], n)}, mpi.Dim{Size: min(shape[1], n)})
	if grid == nil { // which is no error if the plate is too small to go round
		return nil, 0, err
	}
	defer grid.Close()

	t := tileAt(grid.Coords(), grid.Dims(), n)
	u, sweeps, err := relax(ctx, grid, t, tol)
	if err != nil {
		return nil, 0, err
	}
	plate, err = assemble(ctx, grid, t, u, n)
	return plate, sweeps, err
}

// relax sweeps until no cell on any rank moves by tol. The loop allocates nothing.
func relax(ctx context.Context, grid *mpi.Cart, t tile, tol float64) (u []float64, sweeps int, err error) {
	u = t.coldCells()
	v := slices.Clone(u)
	haloU, haloV := haloPlan(grid, t, u), haloPlan(grid, t, v)
	defer haloU.Close()
	defer haloV.Close()
	for change := tol; change >= tol; sweeps++ {
		req := haloU.Start()
		change = t.relaxInterior(v, u)
		if _, err := req.Wait(ctx); err != nil {
			return nil, 0, err
		}
		change = max(change, t.relaxEdges(v, u))
		if change, err = mpi.AllreduceValue(ctx, grid.Comm, change, mpi.Max); err != nil {
			return nil, 0, err
		}
		u, v, haloU, haloV = v, u, haloV, haloU
	}
	return u, sweeps, nil
}

// haloPlan describes how u's border is filled from the edges of the neighbouring tiles.
func haloPlan(grid *mpi.Cart, t tile, u []float64) *mpi.Plan {
	w := t.width()
	row := func(i int) mpi.View { return mpi.Slice(u[i*w+1:][:t.cols]) }
	col := func(j int) mpi.View { return mpi.Strided(u[w+j:], t.rows, 1, w) }

	p := grid.NewPlan()
	swap := func(dim int, line func(int) mpi.View, last int) {
		before, after := grid.Shift(dim, 1) // ProcNull beyond the plate
		p.Send(line(1), before, 0)
		p.Send(line(last), after, 0)
		p.Recv(line(0), before, 0)
		p.Recv(line(last+1), after, 0)
	}
	swap(0, row, t.rows)
	swap(1, col, t.cols)
	return p
}

// assemble sends every tile straight to its place in rank 0's copy of the plate.
func assemble(ctx context.Context, grid *mpi.Cart, t tile, u []float64, n int) (plate []float64, err error) {
	const tag = 1
	p := grid.NewPlan()
	defer p.Close()
	p.Send(mpi.Subarray(u, []int{t.rows + 2, t.width()}, []int{1, 1}, []int{t.rows, t.cols}), 0, tag)
	if grid.Rank() == 0 {
		plate = make([]float64, n*n)
		for rank := range grid.Size() {
			coords, err := grid.CoordsOf(rank)
			if err != nil {
				return nil, err
			}
			theirs := tileAt(coords, grid.Dims(), n)
			start, size := []int{theirs.top, theirs.left}, []int{theirs.rows, theirs.cols}
			p.Recv(mpi.Subarray(plate, []int{n, n}, start, size), rank, tag)
		}
	}
	return plate, p.Run(ctx)
}

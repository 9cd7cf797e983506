// Checkpoint plays the Game of Life on a torus, and saves the board in one file. If the
// file exists, it carries on from there, on however many ranks it now has. Each rank holds
// a band of columns, and puts its edges into its neighbours' windows.
//
//	mpiexec -n 4 checkpoint [-size CELLS] [-steps GENERATIONS] FILE
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"

	"github.com/methane/methane/mpi"
)

func main() {
	size := flag.Int64("size", 256, "cells along an edge of a new board")
	steps := flag.Int64("steps", 100, "generations to play")
	flag.Parse()
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		if flag.NArg() != 1 || *steps < 0 {
			return errors.New("usage: checkpoint [-size CELLS] [-steps GENERATIONS] FILE")
		}
		h, alive, err := play(ctx, world, flag.Arg(0), *size, *steps)
		if err == nil && world.Rank() == 0 {
			fmt.Printf("generation %d: %d of %d x %d cells are alive\n", h.Generation, alive, h.Size, h.Size)
		}
		return err
	})
}

// A checkpoint is a header, and then the rows of the board, with a byte for each cell.
type header struct{ Size, Generation int64 }

const (
	headerBytes = 16
	maxSize     = 1 << 20
)

func play(ctx context.Context, world *mpi.Comm, name string, size, steps int64) (h header, alive int, err error) {
	b, h, err := load(ctx, world, name)
	if errors.Is(err, fs.ErrNotExist) {
		h = header{Size: size}
		if b, err = newBand(ctx, world, size); err == nil {
			b.sow()
		}
	}
	if err != nil {
		return h, 0, err
	}
	for range steps {
		if err := b.step(ctx); err != nil {
			return h, 0, err
		}
		h.Generation++
	}
	if err := save(ctx, world, name, h, b); err != nil {
		return h, 0, err
	}
	alive, err = mpi.AllreduceValue(ctx, world, b.alive(), mpi.Sum)
	return h, alive, cmp.Or(err, b.win.Free(ctx))
}

func load(ctx context.Context, world *mpi.Comm, name string) (b *band, h header, err error) {
	f, err := mpi.OpenFile[byte](ctx, world, name, os.O_RDONLY, 0)
	if err != nil {
		return nil, h, err
	}
	defer func() { err = cmp.Or(err, f.Close(ctx)) }()
	length, err := f.Size()
	headers := []header{{}}
	if err == nil && length >= headerBytes {
		_, err = mpi.FileAs[header](f).ReadAt(headers, 0)
	}
	if h = headers[0]; err == nil && length != headerBytes+h.Size*h.Size {
		err = fmt.Errorf("%s is not a checkpoint, or has been cut short", name)
	}
	if err == nil {
		b, err = newBand(ctx, world, h.Size)
	}
	if err == nil {
		err = f.SetView(ctx, headerBytes, b.onBoard())
	}
	if err == nil {
		_, err = f.ReadViewAtAll(ctx, b.inMemory(), 0)
	}
	return b, h, err
}

// save replaces the file in one step, so a crash leaves the last checkpoint whole.
func save(ctx context.Context, world *mpi.Comm, name string, h header, b *band) error {
	f, err := mpi.OpenFile[byte](ctx, world, name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	var headers []header
	if world.Rank() == 0 {
		headers = []header{h}
	}
	if _, err = mpi.FileAs[header](f).WriteAtAll(ctx, headers, 0); err == nil {
		err = f.SetView(ctx, headerBytes, b.onBoard())
	}
	if err == nil {
		_, err = f.WriteViewAtAll(ctx, b.inMemory(), 0)
	}
	if err = cmp.Or(err, f.Sync(ctx), f.Close(ctx)); err != nil || world.Rank() != 0 {
		return err
	}
	return os.Rename(name+".new", name)
}

package mpi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// Three ranks each write two columns of every row.
func ExampleFile_SetView() {
	name := filepath.Join(os.TempDir(), fmt.Sprint("columns-", os.Getpid()))
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		f, err := mpi.OpenFile[byte](ctx, world, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		me := world.Rank()
		if err = f.SetView(ctx, 0, mpi.SubarrayPattern[byte]([]int{3, 6}, []int{0, 2 * me}, []int{3, 2})); err == nil {
			_, err = f.WriteAll(ctx, bytes.Repeat([]byte{'a' + byte(me)}, 6))
		}
		return errors.Join(err, f.Close(ctx))
	})
	text, err := os.ReadFile(name)
	fmt.Println(string(text), errors.Join(err, mpi.DeleteFile(name)))
	// Output: aabbccaabbccaabbcc <nil>
}

// Lines of any length land in rank order.
func ExampleFile_WriteOrdered() {
	name := filepath.Join(os.TempDir(), fmt.Sprint("log-", os.Getpid()))
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		f, err := mpi.OpenFile[byte](ctx, world, name, os.O_RDWR|os.O_CREATE|os.O_TRUNC|mpi.DeleteOnClose, 0o600)
		if err != nil {
			return err
		}
		if _, err = f.WriteOrdered(ctx, fmt.Appendln(nil, "rank", world.Rank(), "counts", 1<<(5*world.Rank()))); err == nil && world.Rank() == 0 {
			_, err = io.Copy(os.Stdout, f)
		}
		return errors.Join(err, f.Close(ctx))
	})
	// Output:
	// rank 0 counts 1
	// rank 1 counts 32
	// rank 2 counts 1024
}

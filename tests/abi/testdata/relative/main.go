// Relative is relative.c in Go.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/methane/methane/mpi"
)

func main() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) (err error) {
		inter := world.Session().Parent()
		isChild := inter != nil
		if !isChild {
			inter, err = world.Spawn(ctx, 0, mpi.Cmd{Path: os.Args[2], Args: os.Args[1:2], N: 1})
		}
		if err == nil {
			err = inter.Barrier(ctx)
		}
		if err == nil && os.Args[1] == "disconnect" {
			err = inter.Disconnect(ctx)
		}
		if isChild {
			time.Sleep(100 * time.Millisecond)
			return errors.Join(err, errors.New("the child fails"))
		}
		time.Sleep(time.Second)
		fmt.Println("survived")
		return err
	})
}

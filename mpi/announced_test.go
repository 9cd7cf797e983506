package mpi_test

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// vast returns more bytes than this host has, none of which may be touched.
func vast(t *testing.T) []byte {
	data, err := unix.Mmap(-1, 0, int(2*topology.MemoryHeadroom()+1<<30), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	noError(t, err)
	t.Cleanup(func() { noError(t, unix.Munmap(data)) })
	return data
}

func TestALengthBeyondMemoryIsAnErrorAtTheReceiver(t *testing.T) {
	data := vast(t)
	t.Setenv("METHANE_CHECK", "0") // which would read it
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx := t.Context()
		if c.Rank() == 1 {
			noError(t, mpi.Send(ctx, c, data, 0, 0))
			wantError(t, mpi.Gatherv(ctx, c, nil, data, 0), mpi.ErrRevoked)
			return
		}
		_, _, err := mpi.RecvAppend[byte](ctx, c, nil, 1, 0)
		wantError(t, err, mpi.ErrTruncate, fmt.Sprint(len(data), " byte sent"))
		wantError(t, mpi.Gatherv(ctx, c, new(mpi.Parts[byte]), nil, 0), mpi.ErrNoMemory, fmt.Sprint(len(data), " bytes wanted"))
	})
}

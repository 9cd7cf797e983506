package mpi_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// otherProgram returns a descriptor of a new file, for the leases and locks of somebody else.
func otherProgram(t *testing.T, flag int) *os.File {
	name := filepath.Join(t.TempDir(), "data")
	noError(t, os.WriteFile(name, nil, 0o600))
	other := valid[*os.File](t)(os.OpenFile(name, flag, 0))
	t.Cleanup(func() { other.Close() })
	return other
}

func TestOpenWaitsForALeaseToBeGivenUp(t *testing.T) {
	for lease, flag := range map[int]int{unix.F_RDLCK: os.O_WRONLY, unix.F_WRLCK: os.O_RDONLY} {
		other := otherProgram(t, os.O_RDONLY)
		noError(t, second(unix.FcntlInt(other.Fd(), unix.F_SETLEASE, lease)))
		mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
			wantError(t, second(mpi.OpenFile[byte](soon(t), c, other.Name(), flag, 0)), context.DeadlineExceeded)
		})
		var holder sync.WaitGroup
		mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
			if c.Rank() == 0 {
				holder.Go(func() {
					<-soon(t).Done()
					other.Close()
				})
			}
			noError(t, valid[*mpi.File[byte]](t)(mpi.OpenFile[byte](t.Context(), c, other.Name(), flag, 0)).Close(t.Context()))
		})
		holder.Wait()
	}
}

func lockRange(f *os.File, kind int16, start, length int64) error {
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: start, Len: length})
}

func TestAWaitForAnotherProgramsLockEndsWithItsContext(t *testing.T) {
	other, before := otherProgram(t, os.O_RDWR), testkit.Held()
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		ctx, f, one := t.Context(), openFile[byte](t, c, other.Name()), []byte{1}
		noError(t, errors.Join(f.SetAtomic(ctx, true), lockRange(other, unix.F_WRLCK, 0, 1)))
		wantError(t, second(f.WriteViewAt(soon(t), mpi.Slice(one), 0)), context.DeadlineExceeded)
		moved(t, 1, nil)(f.WriteAt(one, 1))
		requests := []mpi.Request{f.IwriteAt(one, 0), f.IwriteAtAll(one, 0)}
		wantError(t, f.Close(soon(t)), context.DeadlineExceeded)
		for i := range requests {
			wantError(t, second(requests[i].Wait(ctx)), mpi.ErrRevoked)
		}
	})
	noError(t, testkit.Settle(before))
}

// The ranks' locks show in the kernel's answer to a program that would lock the whole file.
func TestAWriterThatOpenedUnderAnotherProgramsLockStillAnnouncesItself(t *testing.T) {
	other := otherProgram(t, os.O_RDWR)
	noError(t, lockRange(other, unix.F_WRLCK, 0, 0))
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, f := t.Context(), openFile[byte](t, c, other.Name())
		moved(t, 1, nil)(f.WriteAtAll(ctx, []byte{1}, 0))
		noError(t, lockRange(other, unix.F_UNLCK, 0, 0))
		moved(t, 1, nil)(f.WriteAtAll(ctx, []byte{1}, 0))
		wantError(t, lockRange(other, unix.F_WRLCK, math.MaxInt32, 0), unix.EAGAIN)
		noError(t, errors.Join(c.Barrier(ctx), f.Close(ctx)))
	})
}

package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestFileThatCannotBeOpenedFailsEveryRankAndLeavesNothing(t *testing.T) {
	folder, before := t.TempDir(), testkit.Held()
	for _, name := range []string{"0", "1", "2"} {
		noError(t, os.WriteFile(filepath.Join(folder, name), nil, 0o600))
	}
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		open := func(name string, flag int) error {
			return second(mpi.OpenFile[int](t.Context(), c, filepath.Join(folder, name), flag, 0o600))
		}
		wantError(t, open("missing", os.O_RDONLY), mpi.ErrNoFile, "missing")
		wantError(t, open(fmt.Sprint(c.Rank()/2*7), os.O_RDONLY), fs.ErrNotExist, "7")
		wantError(t, open("0", os.O_WRONLY|os.O_CREATE|os.O_EXCL), mpi.ErrFileExists)
		wantError(t, open("0", os.O_RDONLY|os.O_CREATE), mpi.ErrMode)
		wantError(t, open("", os.O_RDONLY), mpi.ErrIO, "folder")
		wantError(t, open("0", c.Rank()), mpi.ErrMismatch, "modes")
		wantError(t, open(fmt.Sprint(c.Rank()), os.O_RDONLY), mpi.ErrMismatch, "different files")
		wantError(t, second(mpi.OpenFile[string](t.Context(), c, "", os.O_RDONLY, 0)), mpi.ErrType)
		noError(t, openFile[int](t, c, filepath.Join(folder, "0")).Close(t.Context()))
	})
	noError(t, testkit.Settle(before))
}

func TestFileMisuseOnOneRankFailsAllAndLeavesItUsable(t *testing.T) {
	name := filepath.Join(t.TempDir(), "data")
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, f, one, me := t.Context(), openFile[int32](t, c, name), []int32{1}, int64(c.Rank())
		for _, err := range []error{
			second(f.WriteAtAll(ctx, one, -me)), second(f.ReadAtAll(ctx, one, me*math.MaxInt64)), second(f.WriteAt(one, math.MaxInt64/4)),
			f.SetView(ctx, -me, mpi.Pattern[int32]{}), f.SetView(ctx, 0, mpi.IndexedPattern[int32]([]int{-c.Rank()})),
			f.Truncate(ctx, -me), second(f.Seek(-1, io.SeekStart)), second(f.Seek(math.MinInt64, io.SeekEnd)), second(f.Seek(0, 3)),
			second(f.SeekShared(ctx, -1, io.SeekCurrent)), second((*mpi.File[int32])(nil).Read(one)),
		} {
			wantError(t, err, mpi.ErrArg)
		}
		wantError(t, f.Truncate(ctx, me), mpi.ErrMismatch, "sizes")
		wantError(t, f.SetAtomic(ctx, me == 0), mpi.ErrMismatch)
		wantError(t, second(f.WriteViewAt(ctx, mpi.Slice([]int64{1}), 0)), mpi.ErrType)
		wantError(t, second(mpi.FileAs[*int](f).Read(make([]*int, 1))), mpi.ErrType)
		moved(t, 1, nil)(f.WriteAtAll(ctx, one, me))
		noError(t, f.Close(ctx))
		request := f.Iread(one)
		for _, err := range []error{second(f.Read(one)), second(f.Size()), f.Sync(ctx), second(request.Wait(ctx)), f.Close(ctx)} {
			wantError(t, err, mpi.ErrClosed)
		}

		f = valid[*mpi.File[int32]](t)(mpi.OpenFile[int32](ctx, c, name, os.O_RDONLY, 0))
		wantError(t, second(f.Write(one)), mpi.ErrPermission, "reading only")
		noError(t, errors.Join(f.Sync(ctx), f.Close(ctx)))
	})
}

// sharedName returns the name of a file in a folder of rank 0, for ranks that are processes.
func sharedName(t testing.TB, c *mpi.Comm, folder string) string {
	var name [1024]byte
	n := copy(name[:], folder)
	n = valid[int](t)(mpi.AllreduceValue(t.Context(), c, n*min(1-c.Rank(), 1), mpi.Max))
	noError(t, mpi.Bcast(t.Context(), c, name[:], 0))
	return filepath.Join(string(name[:n]), "data")
}

func TestFileSizeLimitOnOneRankFailsEveryRank(t *testing.T) {
	const limit, n = 1 << 30, 200_000
	mpitest.Exec(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, folder := t.Context(), valid[string](t)(os.MkdirTemp("", "full"))
		defer os.RemoveAll(folder)
		f := openFile[int64](t, c, sharedName(t, c, folder))
		if c.Rank() == 1 {
			noError(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: limit}))
		}
		wantError(t, second(f.WriteAtAll(ctx, ramp(1, 0), limit)), mpi.ErrNoSpace)
		noError(t, f.SetView(ctx, limit+8*int64(c.Rank()), mpi.StridedPattern[int64](1, 1, 3)))
		wantError(t, second(f.WriteAtAll(ctx, ramp(n, 0), 0)), unix.EFBIG, "no space")
		request := f.IwriteAll(ramp(n, 0))
		wantError(t, second(request.Wait(ctx)), mpi.ErrNoSpace)
		noError(t, f.SetView(ctx, 0, mpi.Pattern[int64]{}))
		moved(t, 1, nil)(f.WriteOrdered(ctx, ramp(1, 0)))
		noError(t, f.Close(ctx))
	})
}

func TestFileWhoseRankDiesFailsTheCollectives(t *testing.T) {
	mpitest.Exec(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, folder := t.Context(), valid[string](t)(os.MkdirTemp("", "dying"))
		defer os.RemoveAll(folder)
		f := openFile[int64](t, c, sharedName(t, c, folder))
		if c.Rank() == 2 {
			noError(t, errors.Join(os.Remove(folder), second(mpi.Recv[int](ctx, c, nil, 0, 0)), second(mpi.Recv[int](ctx, c, nil, 1, 0))))
			mpitest.Crash(t)
		}
		noError(t, mpi.Send[int](ctx, c, nil, 2, 0))
		wantError(t, second(f.WriteAll(ctx, ramp(1, 0))), mpi.ErrProcFailed)
		wantError(t, f.Close(ctx), mpi.ErrProcFailed)
	})
}

func TestReadingAGrowingFileStaysOnWholeElements(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		ctx, got := t.Context(), make([]uint16, 2)
		f := valid[*mpi.File[uint16]](t)(mpi.OpenFile[uint16](ctx, c, filepath.Join(t.TempDir(), "log"), os.O_RDWR|os.O_CREATE, 0o600))
		raw := mpi.FileAs[byte](f)
		noError(t, second(raw.WriteAt([]byte{1, 1, 2}, 0)))
		if n, err := f.Read(got); n != 1 || !errors.Is(err, io.EOF) {
			t.Errorf("read %d elements: %v", n, err)
		}
		noError(t, second(raw.WriteAt([]byte{2, 3, 3}, 3)))
		n, err := f.Read(got)
		wantPrinted(t, "the rest", err, got[:n], fmt.Sprint([]uint16{0x202, 0x303}))
		noError(t, f.Close(ctx))
	})
}

func TestFileRequestsOutliveTheirCommunicatorAndTheirFile(t *testing.T) {
	const n = 200_000
	name, before := filepath.Join(t.TempDir(), "data"), testkit.Held()
	mpitest.Run(t, 2, func(t testing.TB, world *mpi.Comm) {
		ctx, me := t.Context(), int64(world.Rank())
		c := valid[*mpi.Comm](t)(world.Dup(ctx))
		f, got := openFile[int64](t, c, name), make([]int64, n)
		noError(t, f.SetView(ctx, 8*me, mpi.StridedPattern[int64](1, 1, 2)))
		requests := []mpi.Request{f.IwriteAtAll(ramp(n, me), 0), f.IreadAtAll(got, 0), f.IwriteAt(ramp(n, 0), n)}
		noError(t, errors.Join(c.Close(), f.Close(ctx)))
		statuses := make([]mpi.Status, len(requests))
		noError(t, mpi.WaitAll(ctx, requests, statuses))
		if statuses[1].Count != n || statuses[2].Count != n {
			t.Errorf("the statuses are %+v", statuses)
		}
		wantElements(t, "what was read", got, ramp(n, me))
	})
	noError(t, testkit.Settle(before))
}

func TestFileCloseEndsWithItsContext(t *testing.T) {
	name, before := filepath.Join(t.TempDir(), "data"), testkit.Held()
	for _, withRequest := range []bool{false, true} {
		mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
			ctx, f := t.Context(), openFile[int64](t, c, name)
			noError(t, c.Barrier(ctx))
			if c.Rank() == 1 { // it comes late
				noError(t, c.Barrier(ctx))
				wantError(t, f.Close(ctx), mpi.ErrRevoked)
				return
			}
			var request mpi.Request
			if withRequest {
				request = f.IwriteAll(ramp(1, 0))
			}
			brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
			defer cancel()
			wantError(t, f.Close(brief), context.DeadlineExceeded)
			wantError(t, f.Close(ctx), mpi.ErrClosed)
			_, err := request.Wait(ctx)
			if withRequest {
				wantError(t, err, mpi.ErrRevoked)
			}
			noError(t, c.Barrier(ctx))
		})
	}
	noError(t, testkit.Settle(before))
}

func soon(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestAFileIsDeletedEvenIfCloseFails(t *testing.T) {
	name := filepath.Join(t.TempDir(), "data")
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		f := valid[*mpi.File[byte]](t)(mpi.OpenFile[byte](t.Context(), c, name, os.O_RDWR|os.O_CREATE|mpi.DeleteOnClose, 0o600))
		noError(t, c.Barrier(t.Context()))
		mpi.RevokeFile(f, nil)
		wantError(t, f.Close(t.Context()), mpi.ErrRevoked)
	})
	wantError(t, second(os.Stat(name)), os.ErrNotExist)
}

func TestARevokedFileRefusesOnlyWhatCouldGoWrong(t *testing.T) {
	name := filepath.Join(t.TempDir(), "data")
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, one := t.Context(), []byte{1}
		syncing, truncating := openFile[byte](t, c, name), openFile[byte](t, c, name)
		noError(t, c.Barrier(ctx))
		if c.Rank() == 1 { // rank 0 never joins in
			wantError(t, syncing.Sync(soon(t)), context.DeadlineExceeded)
			wantError(t, second(syncing.WriteShared(ctx, one)), mpi.ErrRevoked)
			wantError(t, syncing.Truncate(ctx, 0), mpi.ErrRevoked) // which never began
			moved(t, 1, nil)(syncing.WriteAt(one, 0))

			wantError(t, truncating.Truncate(soon(t), 0), context.DeadlineExceeded)
			wantError(t, second(truncating.WriteAt(one, 0)), mpi.ErrRevoked)
			moved(t, 1, nil)(truncating.ReadAt(one, 0))
		}
		noError(t, c.Barrier(ctx))
		wantError(t, syncing.Close(ctx), mpi.ErrRevoked)
		wantError(t, truncating.Close(ctx), mpi.ErrRevoked)
	})
}

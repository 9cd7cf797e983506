package mpi_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// onSmallDisk calls f with a file system of one mebibyte. To mount that without privilege, it
// runs the test again in namespaces of its own.
func onSmallDisk(t *testing.T, f func(folder string)) {
	const folderVar = "METHANE_TEST_DISK"
	if folder := os.Getenv(folderVar); folder != "" {
		noError(t, unix.Mount("tmpfs", folder, "tmpfs", 0, "size=1m"))
		f(folder)
		return
	}
	if testing.Short() {
		t.Skip("it needs user namespaces")
	}
	again := exec.CommandContext(testkit.Context(t), valid[string](t)(os.Executable()), "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), folderVar+"="+t.TempDir())
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if output, err := again.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestFileOnAFullDiskFailsEveryRankAndRecovers(t *testing.T) {
	const n = 100_000 // one rank's elements fit, and three ranks' do not
	onSmallDisk(t, func(folder string) {
		mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
			ctx, me, f := t.Context(), int64(c.Rank()), openFile[int64](t, c, filepath.Join(folder, "data"))
			for i, attempt := range []func() error{
				func() error { return f.Preallocate(ctx, 3*8*n) },
				func() error { return second(f.WriteAtAll(ctx, ramp(3*n*(c.Rank()/2), 0), 0)) }, // by one rank
				func() error { return second(f.WriteOrdered(ctx, ramp(n, 0))) },
				func() error { return second(new(f.IwriteAtAll(ramp(n, 0), n*me)).Wait(ctx)) },
				func() error {
					noError(t, f.SetView(ctx, 8*me, mpi.StridedPattern[int64](1, 1, 3)))
					return second(f.WriteAll(ctx, ramp(n, 0)))
				},
				func() error { return second(f.WriteAt(ramp(n, 0), 0)) },
			} {
				if err := attempt(); !errors.Is(err, mpi.ErrNoSpace) || !errors.Is(err, unix.ENOSPC) {
					t.Fatalf("attempt %d gave %v", i, err)
				}
				noError(t, f.Truncate(ctx, 0))
			}
			got := make([]int64, 1000)
			moved(t, len(got), nil)(f.WriteAtAll(ctx, ramp(len(got), me), 0))
			moved(t, len(got), nil)(f.ReadAtAll(ctx, got, 0))
			wantElements(t, "the file", got, ramp(len(got), me))
			noError(t, f.Close(ctx))
		})
	})
}

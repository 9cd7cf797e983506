package filesystems

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// miss has this rank's host remember that a name does not exist.
func (r *rank) miss(name string) {
	_, err := os.Stat(r.path(name))
	want("a missing file", errors.Is(err, fs.ErrNotExist), true)
	r.barrier()
}

func TestANameThatWasMissingCanBeCreatedOpenedAndDeleted(t *testing.T) {
	onTwoHosts(t, func(r *rank) {
		for range 10 {
			r.miss("scratch")
			r.close(r.open(r.world, "scratch", os.O_RDWR|os.O_CREATE|os.O_EXCL|mpi.DeleteOnClose))
		}

		r.miss("input")
		r.only(1, func() { check(os.WriteFile(r.path("input"), nil, 0o600)) })
		r.close(r.open(r.world, "input", os.O_RDONLY))

		r.miss("old")
		r.only(0, func() { check(os.WriteFile(r.path("old"), nil, 0o600)) })
		r.only(1, func() { check(mpi.DeleteFile(r.path("old"))) })
		_, err := mpi.OpenFile[int32](r.ctx, r.world, r.path("old"), os.O_RDONLY, 0)
		want("a deleted file", errors.Is(err, mpi.ErrNoFile), true)

		r.miss("output")
		r.only(0, func() { check(os.Mkdir(r.path("output"), 0o700)) })
		r.close(r.create("output/data"))
	})
}

func TestANewCheckpointSparesTheOneThatWasRenamed(t *testing.T) {
	for name, c := range map[string]struct{ from, to, kept string }{
		"file":   {"run/data", "run/old", "run/old"},
		"folder": {"run", "old", "old/data"},
	} {
		t.Run(name, func(t *testing.T) {
			onTwoHosts(t, func(r *rank) {
				write := func(value int) {
					f := r.open(r.world, "run/data", os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
					must(f.WriteAt(repeat(value, 1), int64(r.me)))
					r.close(f)
				}
				r.only(1, func() { check(os.Mkdir(r.path("run"), 0o700)) })
				write(1)
				r.only(1, func() {
					check(os.Rename(r.path(c.from), r.path(c.to)))
					check(os.MkdirAll(r.path("run"), 0o700))
				})
				write(2)
				for i, name := range []string{c.kept, "run/data"} {
					f := r.open(r.world, name, os.O_RDONLY)
					wantElements(read(f, 0, ranks), repeat(1+i, ranks))
					r.close(f)
				}
			})
		})
	}
}

func TestHostsMayReadCopiesButNotWriteThem(t *testing.T) {
	copies := []string{t.TempDir(), t.TempDir()}
	onMounts(t, testkit.Cluster(t, []int{0, 1}, nil), func(r *rank) {
		r.folder = copies[r.me]
		check(os.WriteFile(r.path("data"), nil, 0o600))
		r.close(r.open(r.world, "data", os.O_RDONLY))
		_, err := mpi.OpenFile[int32](r.ctx, r.world, r.path("data"), os.O_RDWR, 0)
		want("writing two files", errors.Is(err, mpi.ErrMismatch), true)
	})
}

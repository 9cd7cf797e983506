package filesystems

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

const ranks = 4

type file = mpi.File[int32]

// A rank is one of those that run a test. Even ones use the first mount, and odd ones the second.
type rank struct {
	ctx    context.Context
	world  *mpi.Comm
	me     int
	folder string
}

// onTwoHosts runs a test on ranks that have a fresh folder in common.
func onTwoHosts(t *testing.T, test func(r *rank)) {
	onMounts(t, testkit.Cluster(t, []int{0, 1, 0, 1}, nil), test)
}

// onMounts turns a rank's panic into the test's failure, and ends the others' waits.
func onMounts(t *testing.T, worlds []*mpi.Comm, test func(r *rank)) {
	mounts := filepath.SplitList(os.Getenv("METHANE_TEST_MOUNTS"))
	if len(mounts) == 0 {
		mounts = slices.Repeat([]string{t.TempDir()}, 2)
	}
	folder := filepath.Base(must(os.MkdirTemp(mounts[0], "")))
	ctx, cancel := context.WithCancel(testkit.Context(t))
	defer cancel()
	testkit.Each(t, worlds, func(me int, world *mpi.Comm) (err error) {
		defer func() {
			if cause := recover(); cause != nil && ctx.Err() != context.Canceled {
				err = fmt.Errorf("%v\n%s", cause, debug.Stack())
				cancel()
			}
		}()
		test(&rank{ctx, world, me, filepath.Join(mounts[me%2], folder)})
		return nil
	})
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T { return testkit.Must(value, err) }

func want[T comparable](what string, got, wanted T) {
	if got != wanted {
		panic(fmt.Sprintf("%s is %v, want %v", what, got, wanted))
	}
}

func (r *rank) path(name string) string { return filepath.Join(r.folder, name) }

func (r *rank) barrier() { check(r.world.Barrier(r.ctx)) }

// only has one rank act while the others wait.
func (r *rank) only(actor int, act func()) {
	r.barrier()
	if r.me == actor {
		act()
	}
	r.barrier()
}

func (r *rank) open(c *mpi.Comm, name string, flag int) *file {
	return must(mpi.OpenFile[int32](r.ctx, c, r.path(name), flag, 0o600))
}

func (r *rank) create(name string) *file { return r.open(r.world, name, os.O_RDWR|os.O_CREATE) }

func (r *rank) close(f *file) { check(f.Close(r.ctx)) }

// syncBarrierSync is the standard's way to make writes visible.
func (r *rank) syncBarrierSync(f *file) {
	check(f.Sync(r.ctx))
	r.barrier()
	check(f.Sync(r.ctx))
}

// interleave gives each rank every fourth element.
func (r *rank) interleave(f *file) {
	check(f.SetView(r.ctx, 4*int64(r.me), mpi.StridedPattern[int32](1, 1, ranks)))
}

// openings are the two ways for all ranks to have a file open.
var openings = map[string]func(r *rank, name string) *file{
	"together": (*rank).create,
	"apart": func(r *rank, name string) *file {
		r.close(r.create(name))
		return r.open(r.world.Session().Self(), name, os.O_RDWR)
	},
}

func inEachOpening(t *testing.T, test func(r *rank, f *file)) {
	for name, open := range openings {
		t.Run(name, func(t *testing.T) {
			onTwoHosts(t, func(r *rank) {
				f := open(r, "data")
				r.barrier()
				test(r, f)
				r.close(f)
			})
		})
	}
}

func repeat(value, n int) []int32 { return slices.Repeat([]int32{int32(value)}, n) }

func read(f *file, at, n int) []int32 {
	got := make([]int32, n)
	must(f.ReadAt(got, int64(at)))
	return got
}

func wantElements(got, wanted []int32) {
	want("the length", len(got), len(wanted))
	for i := range got {
		if got[i] != wanted[i] {
			want(fmt.Sprint("element ", i), got[i], wanted[i])
		}
	}
}

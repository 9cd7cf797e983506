package mpi_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// In a trial, all ranks make the same random calls on a file, and one of them is interrupted.
// Each element says where in the file it belongs and who wrote it, so a rank can judge what it
// reads without knowing how far the others have come.

const (
	trialElements = 600_000 // more than two blocks
	trialSteps    = 10
	trialPoison   = -1 // fills a buffer once its call has returned
)

// The versions of an element.
const (
	elementOriginal = iota
	elementWritten
	elementMended // written by one rank after a collective write has failed
	elementVersions
)

func elementAt(place, version int) int32 { return int32(1 + elementVersions*place + version) }

type fileInterruption int

const (
	fileUndisturbed fileInterruption = iota
	fileRevoked
	fileDeadline
	fileDeath
)

// A fileTrial is one rank's side of a trial.
type fileTrial struct {
	t      testing.TB
	seed   uint64
	script *rand.Rand // gives all ranks the same numbers
	c      *mpi.Comm
	ctx    context.Context
	f      *mpi.File[int32]
	ready  func() // is called just before the file call of each step

	block, scriptBlock int // the length of this rank's pieces, or 0 for no gaps; and what it should be
	shared             int // where the shared pointer is if nothing has failed
	promised           []uint8
	returned           [][]int32
	pending            []func()
	failures           int
	// A rank whose SetView has failed only reads: its pieces may overlap those of one whose has not.
	outOfStep bool
}

func (x *fileTrial) fail(format string, args ...any) {
	x.t.Fatalf("seed %d, rank %d: %s", x.seed, x.c.Rank(), fmt.Sprintf(format, args...))
}

func (x *fileTrial) ok(err error) bool {
	if err == nil {
		return true
	}
	causes := []error{mpi.ErrRevoked, mpi.ErrProcFailed, context.Canceled}
	if x.f == nil {
		causes = append(causes, mpi.ErrClosed) // by a rank whose open has failed earlier
	}
	// Another rank's context reaches this one as text.
	if !slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }) && !strings.Contains(err.Error(), context.Canceled.Error()) {
		x.fail("%v", err)
	}
	x.failures++
	return false
}

func (x *fileTrial) place(i int) int {
	if x.block == 0 {
		return i
	}
	return (i/x.block*x.c.Size()+x.c.Rank())*x.block + i%x.block
}

func (x *fileTrial) judge(place int, got int32, least uint8) {
	if version := int(got - elementAt(place, 0)); version < int(least) || version >= elementVersions {
		x.fail("element %d is %d, want at least %d", place, got, elementAt(place, int(least)))
	}
}

func (x *fileTrial) release(buf []int32) {
	for i := range buf {
		buf[i] = trialPoison
	}
	x.returned = append(x.returned, buf)
}

// A fileAccess is one form of read or write.
type fileAccess struct {
	write, together, nonblocking bool
	pointer                      int // none, this rank's, or the shared one
}

const noPointer, ownPointer, sharedPointer = 0, 1, 2

func readOrWrite[F any](a fileAccess, read, write, readAll, writeAll F) F {
	return map[[2]bool]F{{false, false}: read, {true, false}: write, {false, true}: readAll, {true, true}: writeAll}[[2]bool{a.write, a.together}]
}

func (x *fileTrial) begin(a fileAccess, buf []int32, at int64) mpi.Request {
	f := x.f
	switch a.pointer {
	case noPointer:
		return readOrWrite(a, f.IreadAt, f.IwriteAt, f.IreadAtAll, f.IwriteAtAll)(buf, at)
	case ownPointer:
		return readOrWrite(a, f.Iread, f.Iwrite, f.IreadAll, f.IwriteAll)(buf)
	default:
		return readOrWrite(a, f.IreadShared, f.IwriteShared, nil, nil)(buf)
	}
}

func (x *fileTrial) do(a fileAccess, buf []int32, at int64) (int, error) {
	f := x.f
	switch {
	case a.pointer == noPointer:
		return readOrWrite(a, f.ReadViewAt, f.WriteViewAt, f.ReadViewAtAll, f.WriteViewAtAll)(x.ctx, mpi.Slice(buf), at)
	case a.pointer == sharedPointer:
		return readOrWrite(a, f.ReadShared, f.WriteShared, f.ReadOrdered, f.WriteOrdered)(x.ctx, buf)
	case a.together:
		return readOrWrite(a, nil, nil, f.ReadAll, f.WriteAll)(x.ctx, buf)
	default:
		return readOrWrite(a, f.Read, f.Write, nil, nil)(buf)
	}
}

// choose returns an access, and this rank's part in it.
func (x *fileTrial) choose() (a fileAccess, at, n int) {
	r, ranks := x.script, x.c.Size()
	a = fileAccess{write: r.IntN(2) == 0, together: r.IntN(3) > 0, nonblocking: r.IntN(3) == 0, pointer: r.IntN(2)}
	if x.scriptBlock != 0 || r.IntN(2) == 0 {
		room := trialElements/ranks - 100
		n = []int{8, 3000, room}[r.IntN(3)]
		return a, r.IntN(room - n + 1), n
	}
	// One rank at a time moves the shared pointer, unless all do in order.
	a.pointer, a.nonblocking = sharedPointer, a.nonblocking && !a.together
	at, n = x.shared, 1+r.IntN(3000)
	if a.together {
		x.shared += ranks * n
		at += x.c.Rank() * n
	} else {
		x.shared += n
		if r.IntN(ranks) != x.c.Rank() {
			n = 0
		}
	}
	if x.block != 0 {
		n = 0
	}
	return a, at, n
}

func (x *fileTrial) access() {
	a, at, n := x.choose()
	a.write = a.write && !x.outOfStep
	lingers := x.script.IntN(2) == 0 && !a.write
	places, buf, least := make([]int, n), make([]int32, n), make([]uint8, n)
	for i := range places {
		places[i] = x.place(at + i)
		if a.write {
			buf[i] = elementAt(places[i], elementWritten)
			x.promised[places[i]] = min(x.promised[places[i]], elementWritten)
		}
		least[i] = min(x.promised[places[i]], elementWritten)
	}
	end := func(moved int, err error) bool {
		ok := x.ok(err)
		if ok && moved != n {
			x.fail("%+v moved %d of %d elements", a, moved, n)
		}
		for i := 0; ok && i < n; i++ {
			x.judge(places[i], buf[i], least[i])
			if a.write {
				x.promised[places[i]] = max(x.promised[places[i]], elementWritten)
			}
		}
		x.release(buf)
		return ok
	}
	if a.pointer == ownPointer {
		x.ok(second(x.f.Seek(int64(at), io.SeekStart)))
	}
	x.ready()
	if a.nonblocking {
		x.await(x.begin(a, buf, int64(at)), lingers, end)
	} else if !end(x.do(a, buf, int64(at))) && a.write && x.block != 0 {
		x.mend(places[:min(n, 50)], at)
	}
	if a.pointer == sharedPointer {
		x.ok(x.f.Sync(x.ctx))
	}
}

// await leaves a request until the file is closed, if it is to linger or the context ends.
func (x *fileTrial) await(request mpi.Request, lingers bool, end func(int, error) bool) {
	if !lingers {
		status, err := request.Wait(x.ctx)
		if x.ctx.Err() == nil || !errors.Is(err, context.Canceled) {
			end(status.Count, err)
			return
		}
	}
	x.pending = append(x.pending, func() {
		status, err := request.Wait(testkit.Context(x.t))
		end(status.Count, err)
	})
}

// mend writes again what a failed call was to write. That call must not undo it.
func (x *fileTrial) mend(places []int, at int) {
	var buf []int32
	for _, place := range places {
		buf = append(buf, elementAt(place, elementMended))
	}
	if len(x.pending) == 0 && x.ok(second(x.f.WriteAt(buf, int64(at)))) {
		for _, place := range places {
			x.promised[place] = elementMended
		}
	}
}

func (x *fileTrial) setView() {
	x.scriptBlock, x.shared = []int{0, 3, 100}[x.script.IntN(3)], 0
	var pattern mpi.Pattern[int32]
	if x.scriptBlock != 0 {
		pattern = mpi.StridedPattern[int32](1, x.scriptBlock, x.c.Size()*x.scriptBlock)
	}
	if x.ok(x.f.SetView(x.ctx, int64(4*x.c.Rank()*x.scriptBlock), pattern)) {
		x.block = x.scriptBlock
	} else {
		x.outOfStep = true
	}
}

func (x *fileTrial) step(i int) {
	const others = 6
	choice := x.script.IntN(20)
	if choice >= others {
		x.access()
		return
	}
	x.ready()
	size := int64(4 * (trialElements + i))
	switch choice {
	case 0, 1:
		x.setView()
	case 2:
		x.ok(x.f.Sync(x.ctx))
	case 3:
		x.ok(x.f.SetAtomic(x.ctx, x.script.IntN(2) == 0))
	case 4:
		resize := []func(context.Context, int64) error{x.f.Truncate, x.f.Preallocate}[x.script.IntN(2)]
		if x.ok(resize(x.ctx, size)) && valid[int64](x.t)(x.f.Size()) < size {
			x.fail("the file is shorter than %d bytes", size)
		}
	case 5:
		x.shared = x.script.IntN(1000)
		if at, err := x.f.SeekShared(x.ctx, int64(x.shared), io.SeekStart); x.ok(err) && at != int64(x.shared) {
			x.fail("the shared pointer is at %d, want %d", at, x.shared)
		}
	}
}

// run opens, uses and closes the file.
func (x *fileTrial) run(name string) {
	x.ready()
	f, err := mpi.OpenFile[int32](x.ctx, x.c, name, os.O_RDWR, 0)
	if !x.ok(err) {
		return
	}
	x.f = f
	x.ready()
	x.setView()
	for i := 2; i < trialSteps-1; i++ {
		x.step(i)
	}
	x.ready()
	x.ok(f.Close(x.ctx))
	for _, finish := range x.pending {
		finish()
	}
}

// inspect is called once all ranks have finished.
func (x *fileTrial) inspect(name string) {
	for _, buf := range x.returned {
		if slices.ContainsFunc(buf, func(v int32) bool { return v != trialPoison }) {
			x.fail("a buffer was written after its call had returned")
		}
	}
	data := valid[[]byte](x.t)(os.ReadFile(name))
	for place, least := range x.promised {
		x.judge(place, int32(binary.NativeEndian.Uint32(data[4*place:])), least)
	}
}

// interruptFile runs one trial, and returns the ranks that are left and how many calls failed here.
func interruptFile(ctx context.Context, t testing.TB, world *mpi.Comm, name string, seed uint64, how fileInterruption) (*mpi.Comm, int) {
	ctx, stop := context.WithTimeout(ctx, testkit.Deadline)
	defer stop()
	script := rand.New(rand.NewPCG(seed, 0))
	if world.Rank() == 0 {
		data := make([]byte, 4*trialElements)
		for place := range trialElements {
			binary.NativeEndian.PutUint32(data[4*place:], uint32(elementAt(place, elementOriginal)))
		}
		noError(t, os.WriteFile(name, data, 0o600))
	}
	c := valid[*mpi.Comm](t)(world.Dup(ctx))
	noError(t, world.Barrier(ctx))
	calls, cancel := context.WithCancel(ctx)
	defer cancel()
	x := &fileTrial{t: t, seed: seed, script: script, c: c, ctx: calls, promised: make([]uint8, trialElements)}

	victim, when := script.IntN(c.Size()), script.IntN(trialSteps)
	delay := time.Duration(script.IntN(16<<script.IntN(9))) * time.Microsecond
	var striking sync.WaitGroup
	step := -1
	x.ready = func() {
		if step++; step != when {
			return
		}
		// The ranks start the call together, or most trials would end while the first waits for the last.
		x.ok(c.Barrier(ctx)) // the victim may leave it, and strike, before the others have
		f := x.f
		if c.Rank() == victim {
			striking.Go(func() {
				time.Sleep(delay)
				switch {
				case how == fileDeath:
					mpitest.Crash(t)
				case how == fileDeadline:
					cancel()
				case how == fileRevoked && f == nil:
					c.Revoke(errors.New("by the test"))
				case how == fileRevoked:
					mpi.RevokeFile(f, errors.New("by the test"))
				}
			})
		}
	}
	x.run(name)
	striking.Wait()
	if how == fileUndisturbed && x.failures > 0 {
		x.fail("%d calls failed for no reason", x.failures)
	}
	left := valid[*mpi.Comm](t)(world.Shrink(ctx))
	x.inspect(name)
	noError(t, errors.Join(left.Barrier(ctx), c.Close()))
	return left, x.failures
}

func TestInterruptedFileCallsFailOrAreRight(t *testing.T) {
	for layout, hosts := range map[string][]int{"one host": {0, 0, 0}, "two hosts": {0, 1, 0}} {
		t.Run(layout, func(t *testing.T) {
			name, before := filepath.Join(t.TempDir(), "data"), testkit.Held()
			t.Cleanup(func() { noError(t, testkit.Settle(before)) })
			var failures atomic.Int64
			ctx, stopOthers := context.WithCancel(t.Context())
			defer stopOthers()
			testkit.Each(t, testkit.Cluster(t, hosts, nil), func(_ int, world *mpi.Comm) error {
				defer func() {
					if t.Failed() {
						stopOthers()
					}
				}()
				for seed := range uint64(5 * testkit.Repeats(160)) {
					how := []fileInterruption{fileUndisturbed, fileRevoked, fileDeadline, fileRevoked, fileDeadline}[seed%5]
					left, failed := interruptFile(ctx, t, world, name, seed, how)
					failures.Add(int64(failed))
					noError(t, left.Close())
				}
				return nil
			})
			if failures.Load() == 0 {
				t.Error("no call was interrupted")
			}
		})
	}
}

func TestFileCallsFailOrAreRightWhenARankDies(t *testing.T) {
	const ranks, nameVar = 6, "METHANE_TEST_FILE"
	if os.Getenv(nameVar) == "" { // the ranks inherit it
		t.Setenv(nameVar, filepath.Join(t.TempDir(), "data"))
	}
	for job := range testkit.Repeats(400) / 4 {
		mpitest.Exec(t, ranks, func(t testing.TB, c *mpi.Comm) {
			for c.Size() > 2 {
				c, _ = interruptFile(t.Context(), t, c, os.Getenv(nameVar), uint64(job*ranks+c.Size()), fileDeath)
			}
		})
	}
}

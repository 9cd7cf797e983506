package mpi_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// heapMappings returns how many mappings of any rank's Alloc memory this process has, and
// how many kibibytes of them are resident.
func heapMappings(t testing.TB) (count, resident int) {
	smaps := valid[[]byte](t)(os.ReadFile("/proc/self/smaps"))
	for _, match := range regexp.MustCompile(`(?s)methane-heap.*?\nRss: +(\d+)`).FindAllSubmatch(smaps, -1) {
		count, resident = count+1, resident+valid[int](t)(strconv.Atoi(string(match[1])))
	}
	return count, resident
}

func TestAllocatedMemoryCarriesMessagesAndIsGoneEverywhereWhenFreed(t *testing.T) {
	mpitest.Exec(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, s, other, alloc := t.Context(), c.Session(), 1-c.Rank(), valid[[]byte](t)
		for round, n := range []int{100, 70001, 5 << 20, 300000, 12 << 20} {
			out, in := alloc(mpi.Alloc[byte](s, n+3)), alloc(mpi.Alloc[byte](s, n+5))
			if bytes.Count(in, []byte{0}) != n+5 {
				t.Fatal("new memory is not zeroed")
			}
			copy(out[3:], testkit.Pattern(n, round+c.Rank()))
			for i, pair := range [][2][]byte{{out[3:], in[5:]}, {out[3:], make([]byte, n)}, {bytes.Clone(out[3:]), in[5:]}} {
				clear(pair[1])
				noError(t, second(mpi.Sendrecv(ctx, c, pair[0], other, pair[1], other, 0)))
				if !bytes.Equal(pair[1], testkit.Pattern(n, round+other)) {
					t.Fatalf("pair %d: %d bytes arrived changed", i, n)
				}
			}
			noError(t, mpi.Free(s, out))
			noError(t, mpi.Free(s, in[:0]))
		}
		noError(t, c.Barrier(ctx))
		if count, resident := heapMappings(t); count > 1 || resident > 0 {
			t.Errorf("%d mappings with %d KiB are left", count, resident)
		}
	})
}

func TestAllocatedBuffersNeverOverlap(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		random, live := rand.New(rand.NewPCG(3, uint64(c.Rank()))), make([][]byte, 20)
		for step := range 400 + len(live) {
			i := step % len(live)
			if step < 400 {
				i = random.IntN(len(live))
			}
			mark := []byte{byte(1 + i + 100*c.Rank())}
			if bytes.Count(live[i], mark) != len(live[i]) {
				t.Fatalf("step %d: buffer %d was overwritten", step, i)
			}
			noError(t, mpi.Free(c.Session(), live[i]))
			if step < 400 {
				live[i] = valid[[]byte](t)(mpi.Alloc[byte](c.Session(), random.IntN(40000)))
				copy(live[i], bytes.Repeat(mark, len(live[i])))
			}
		}
	})
}

func TestAllocAndFreeRefuseWhatTheyCannotDo(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		s := c.Session()
		wantError(t, second(mpi.Alloc[float64](s, 1<<47)), mpi.ErrNoMemory, fmt.Sprint(1<<50, " bytes"))
		wantError(t, second(mpi.Alloc[float64](s, math.MaxInt)), mpi.ErrNoMemory)
		wantError(t, second(mpi.Alloc[int](s, -1)), mpi.ErrCount)
		wantError(t, second(mpi.Alloc[string](s, 1)), mpi.ErrType)
		wantError(t, second(mpi.Alloc[int](nil, 1)), mpi.ErrArg)

		buf := valid[[]int](t)(mpi.Alloc[int](s, 10))
		wantError(t, mpi.Free(s, make([]int, 10)), mpi.ErrArg)
		wantError(t, mpi.Free(s, buf[1:]), mpi.ErrArg)
		req := mpi.Irecv(c, buf[5:], 0, 0)
		wantError(t, mpi.Free(s, buf), mpi.ErrRequest)
		req.Cancel()
		noError(t, mpi.Free(s, buf))
		wantError(t, mpi.Free(s, buf), mpi.ErrArg, "freed")
	})
}

func TestWhatStillNamesFreedMemoryDoesNoHarm(t *testing.T) {
	mpitest.Exec(t, 2, func(t testing.TB, c *mpi.Comm) {
		const n = 1 << 15
		ctx, s, other, alloc := t.Context(), c.Session(), 1-c.Rank(), valid[[]int](t)
		buf, ones := alloc(mpi.Alloc[int](s, 2*n)), slices.Repeat([]int{1}, 2*n)
		w := valid[*mpi.Win[int]](t)(mpi.NewWin(ctx, c, buf))
		plan, sum := c.NewPlan(), mpi.AllreduceInit(c, buf, ones, mpi.Sum)
		plan.Send(mpi.Slice(buf[:n]), other, 0)
		plan.Recv(mpi.Slice(buf[n:]), other, 0)
		noError(t, mpi.Free(s, buf))
		runtime.GC()
		next := alloc(mpi.Alloc[int](s, 2*n))

		noError(t, plan.Run(ctx))
		noError(t, second(new(sum.Start()).Wait(ctx)))
		noError(t, w.Fence(ctx))
		noError(t, w.Put(ctx, ones, other, 0))
		noError(t, w.Free(ctx))
		if slices.Max(next) != 0 {
			t.Error("a later buffer was written to")
		}
		wantError(t, mpi.Free(s, buf), mpi.ErrArg, "freed")
		noError(t, mpi.Free(s, next))
	})
}

func TestAllocPastTheLimitOnAddressesIsAnError(t *testing.T) {
	mpitest.Exec(t, 1, func(t testing.TB, c *mpi.Comm) {
		var pages uint64
		var limit unix.Rlimit
		noError(t, second(fmt.Sscan(string(valid[[]byte](t)(os.ReadFile("/proc/self/statm"))), &pages)))
		noError(t, unix.Getrlimit(unix.RLIMIT_AS, &limit))
		noError(t, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: pages*uint64(os.Getpagesize()) + 256<<20, Max: limit.Max}))
		_, err := mpi.Alloc[byte](c.Session(), 512<<20)
		noError(t, unix.Setrlimit(unix.RLIMIT_AS, &limit))
		wantError(t, err, mpi.ErrNoMemory)
	})
}

package tests

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/methane/methane/mpi"
)

// onEachStack runs f with the settings of each netmod. If the environment names one, it is the only one.
func onEachStack(t *testing.T, f func(t *testing.T, env ...string)) {
	if os.Getenv("METHANE_SHM") == "0" {
		f(t, "METHANE_NETMOD="+os.Getenv("METHANE_NETMOD"))
		return
	}
	for netmod, setting := range map[string]string{"tcp": "FI_PROVIDER=", "ofi": "FI_PROVIDER=tcp;ofi_rxm", "ucx": "UCX_TLS=tcp,self"} {
		if built(netmod) {
			t.Run(netmod, func(t *testing.T) { f(t, "METHANE_SHM=0", "METHANE_NETMOD="+netmod, setting) })
		}
	}
}

// sharedCounters maps a file that outlives the ranks.
func sharedCounters(path string, n int) []atomic.Int64 {
	file := must(os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600))
	defer file.Close()
	check(file.Truncate(int64(8 * n)))
	mem := must(syscall.Mmap(int(file.Fd()), 0, 8*n, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED))
	return unsafe.Slice((*atomic.Int64)(unsafe.Pointer(&mem[0])), n)
}

// A lastWill is how a rank sends before it dies.
type lastWill struct {
	size, count, burst int  // a burst of nonblocking sends is waited for together
	answered           bool // the receiver sends back, which makes the dead end reset the connection
	frozen             bool // the receiver is stopped meanwhile, and the sender is killed once it is stuck
}

func lastWills(seed uint64, n int, mayAnswer bool) []lastWill {
	random := rand.New(rand.NewPCG(seed, 0))
	wills := make([]lastWill, n)
	for i := range wills {
		wills[i] = lastWill{
			size:  []int{8, 5000, 20_000, 60_000, 1 << 20}[i%5],
			count: 1 + random.IntN(40), burst: []int{0, 0, 1, 7}[random.IntN(4)],
			answered: random.IntN(2) == 0 && mayAnswer, frozen: random.IntN(3) == 0 && i < n-1,
		}
	}
	return wills
}

// Each rank but the first sends to it in turn, notes how many sends have completed, and dies.
var sendAndDie = ranks("sendAndDie", func(ctx context.Context, world *mpi.Comm, args []string) {
	wills := lastWills(uint64(number(args[1])), world.Size(), args[2] == "true")
	completed := sharedCounters(args[0], world.Size()+2)
	turn, receiver := &completed[world.Size()], &completed[world.Size()+1]
	if me := world.Rank(); me > 0 {
		if me > 1 { // the one before may leave the receiver stopped
			expectError(errorOf(mpi.Recv(ctx, world, []byte{}, me-1, 0)), mpi.ErrProcFailed)
			check(syscall.Kill(int(receiver.Load()), syscall.SIGCONT))
		}
		for turn.Load() != int64(me) {
			time.Sleep(5 * time.Millisecond)
		}
		wills[me].send(ctx, world, &completed[me], int(receiver.Load()))
	}
	receiver.Store(int64(os.Getpid()))
	for from := 1; from < world.Size(); from++ {
		turn.Store(int64(from))
		got := wills[from].receive(ctx, world, from)
		if sent := int(completed[from].Load()); got < sent {
			fmt.Printf("lost %d of %d: %+v\n", sent-got, sent, wills[from])
		}
	}
	fmt.Println("all heard")
})

func (w lastWill) send(ctx context.Context, world *mpi.Comm, completed *atomic.Int64, receiver int) {
	data := make([]byte, w.size)
	if w.frozen {
		check(mpi.Ssend(ctx, world, data, 0, 0))
		completed.Add(1)
		check(syscall.Kill(receiver, syscall.SIGSTOP))
		time.AfterFunc(50*time.Millisecond, die)
	}
	for range w.count {
		if w.burst == 0 {
			check(mpi.Send(ctx, world, data, 0, 0))
			completed.Add(1)
		}
		requests := make([]mpi.Request, w.burst)
		for i := range requests {
			requests[i] = mpi.Isend(world, data, 0, 0)
		}
		for i := range requests {
			must(requests[i].Wait(ctx))
			completed.Add(1)
		}
	}
	die()
}

func (w lastWill) receive(ctx context.Context, world *mpi.Comm, from int) (got int) {
	data := make([]byte, w.size)
	for ; ; got++ {
		if _, err := mpi.Recv(ctx, world, data, from, 0); err != nil {
			expectError(err, mpi.ErrProcFailed)
			return got
		}
		if w.answered {
			_ = mpi.Send(ctx, world, data[:1], from, 1) // it may be dead by now
		}
	}
}

func TestCompletedSendsOutliveTheirSender(t *testing.T) {
	seeds, size := 2, 11
	if testing.Short() {
		seeds, size = 1, 6
	}
	onEachStack(t, func(t *testing.T, env ...string) {
		// The libraries may drop what they have yet to read when a write to its sender fails.
		for seed := range seeds {
			p := prepare(t, sendAndDie.with(filepath.Join(t.TempDir(), "counts"), seed, slices.Contains(env, "METHANE_NETMOD=tcp")).on(size, "-keep-going"), env...).start()
			_ = p.Wait() // its status is that of the killed ranks
			if out := p.text(); strings.Contains(out, "lost ") || !strings.Contains(out, "all heard") {
				t.Errorf("seed %d:\n%s", seed, out)
			}
		}
	})
}

package tests

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/drivers"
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

// A sendPattern is how a rank sends before it dies.
type sendPattern struct {
	size, count, burst int  // a burst of nonblocking sends is waited for together
	answered           bool // the receiver sends back, which makes the dead end reset the connection
	frozen             bool // the receiver is stopped meanwhile, and the sender is killed once it is stuck
}

func sendPatterns(seed uint64, n int) []sendPattern {
	random := rand.New(rand.NewPCG(seed, 0))
	patterns := make([]sendPattern, n)
	for i := range patterns {
		patterns[i] = sendPattern{
			size:  []int{8, 5000, 20_000, 60_000, 1 << 20}[i%5],
			count: 1 + random.IntN(40), burst: []int{0, 0, 1, 7}[random.IntN(4)],
			answered: random.IntN(2) == 0, frozen: random.IntN(3) == 0 && i < n-1,
		}
	}
	return patterns
}

// Each rank but the first sends to it in turn, notes how many sends have completed, and dies.
var sendAndDie = ranks("sendAndDie", func(ctx context.Context, world *mpi.Comm, args []string) {
	patterns := sendPatterns(uint64(number(args[1])), world.Size())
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
		patterns[me].send(ctx, world, &completed[me], int(receiver.Load()))
	}
	receiver.Store(int64(os.Getpid()))
	for from := 1; from < world.Size(); from++ {
		turn.Store(int64(from))
		got := patterns[from].receive(ctx, world, from)
		if sent := int(completed[from].Load()); got < sent {
			fmt.Printf("lost %d of %d: %+v\n", sent-got, sent, patterns[from])
		}
	}
	fmt.Println("all received")
})

func (w sendPattern) send(ctx context.Context, world *mpi.Comm, completed *atomic.Int64, receiver int) {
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

func (w sendPattern) receive(ctx context.Context, world *mpi.Comm, from int) (got int) {
	data := make([]byte, w.size)
	for ; ; got++ {
		if _, err := mpi.Recv(ctx, world, data, from, 0); err != nil {
			expectError(err, mpi.ErrProcFailed)
			return got
		}
		if w.answered {
			// It may be dead by now. Then the first answer causes a reset, and the second meets it.
			_ = mpi.Send(ctx, world, data[:1], from, 1)
			_ = mpi.Send(ctx, world, data[:1], from, 1)
		}
	}
}

func TestCompletedSendsOutliveTheirSender(t *testing.T) {
	seeds, size := 2, 11
	if testing.Short() {
		seeds, size = 1, 6
	}
	onEachStack(t, func(t *testing.T, env ...string) {
		for seed := range seeds {
			p := prepare(t, sendAndDie.with(filepath.Join(t.TempDir(), "counts"), seed).on(size, "-keep-going"), env...).start()
			_ = p.Wait() // its status is that of the killed ranks
			if out := p.text(); strings.Contains(out, "lost ") || !strings.Contains(out, "all received") {
				t.Errorf("seed %d:\n%s", seed, out)
			}
		}
	})
}

// A bareLink is a netmod's link with no device above it, so it reads only when the test polls.
type bareLink struct {
	netmod.Link
	received uint64
}

func (l *bareLink) Fail(error) {}

func (l *bareLink) Packet(netmod.Head, []byte) bool {
	l.received++
	return true
}

func (l *bareLink) send(size int) {
	if _, ok := l.Reserve(size); ok {
		l.Commit(netmod.Head{}, false)
	}
}

func (l *bareLink) transmitted() uint64 { return l.Link.(netmod.Buffered).Transmitted() }

// pollUntil gives up silently at the time limit.
func pollUntil(transport netmod.Transport, limit time.Duration, done func() bool) {
	for end := time.Now().Add(limit); !done() && time.Now().Before(end); {
		if !transport.Poll() {
			time.Sleep(100 * time.Microsecond)
		}
	}
}

// connectBare links two ranks, and passes a packet each way so that the library's connection is made.
func connectBare(ctx context.Context, world *mpi.Comm, transport netmod.Transport, peer int) *bareLink {
	l := new(bareLink)
	link, address, err := transport.NewLink(l)
	check(err)
	l.Link = link
	check(mpi.Send(ctx, world, address.Data, peer, 0))
	theirs, _, err := mpi.RecvAppend(ctx, world, []byte(nil), peer, 0)
	check(err)
	check(l.Connect(netmod.Address{Data: theirs}))
	meet := func(ready func() bool) {
		pollUntil(transport, time.Minute, ready)
		check(mpi.Send(ctx, world, []byte{}, peer, 0))
		pollUntil(transport, time.Minute, func() bool {
			_, arrived, err := world.TryProbe(peer, 0)
			return arrived || err != nil
		})
		must(mpi.Recv(ctx, world, []byte{}, peer, 0))
	}
	meet(func() bool { return true })
	l.send(0)
	meet(func() bool { return l.received == 1 && l.transmitted() == 1 })
	return l
}

// Each rank but the first sends to it in turn, and dies. The first reads nothing until the connection has been reset.
var resetBeforeRead = ranks("resetBeforeRead", func(ctx context.Context, world *mpi.Comm, _ []string) {
	driver := must(drivers.Choose(os.Getenv("METHANE_NETMOD"), 1)).Driver
	transport := must(driver.Open(netmod.Config{Addr: netip.MustParseAddr("127.0.0.1"), Peers: 1}))
	if me := world.Rank(); me > 0 {
		must(mpi.Recv(ctx, world, []byte{}, 0, 1))
		l := connectBare(ctx, world, transport, 0)
		must(mpi.Recv(ctx, world, []byte{}, 0, 1))
		for range 8 {
			l.send(min([]int{64 << 10, 8, 5000}[me%3], l.MaxBody()))
			transport.Poll()
		}
		pollUntil(transport, 10*time.Millisecond, func() bool { return l.transmitted() == 9 })
		check(mpi.SendValue(ctx, world, l.transmitted(), 0, 1))
		must(mpi.Recv(ctx, world, []byte{}, 0, 1))
		die()
	}
	checked := uint64(0)
	for from := 1; from < world.Size(); from++ {
		check(mpi.Send(ctx, world, []byte{}, from, 1))
		l := connectBare(ctx, world, transport, from)
		check(mpi.Send(ctx, world, []byte{}, from, 1))
		sent, _, err := mpi.RecvValue[uint64](ctx, world, from, 1)
		check(err)
		// A sender that dies with a packet unread resets the connection at once, which a poll finds.
		// Otherwise the first packet after its death causes the reset, and the second meets it.
		diesWithUnread := from%2 == 0
		if diesWithUnread {
			l.send(8)
		}
		check(mpi.Send(ctx, world, []byte{}, from, 1))
		expectError(errorOf(mpi.Recv(ctx, world, []byte{}, from, 1)), mpi.ErrProcFailed)
		for range 3 {
			time.Sleep(time.Millisecond)
			if !diesWithUnread {
				l.send(8)
			}
		}
		pollUntil(transport, 2*time.Second, func() bool { return l.received >= sent })
		if l.received < sent {
			fmt.Printf("lost %d of %d from rank %d\n", sent-l.received, sent, from)
		}
		checked += sent - 1
		l.Close()
	}
	if checked > 0 {
		fmt.Println("all received")
	}
})

func TestAResetLosesNothingThatWasTransmitted(t *testing.T) {
	size := 7
	if testing.Short() {
		size = 4
	}
	onEachStack(t, func(t *testing.T, env ...string) {
		p := prepare(t, resetBeforeRead.with().on(size, "-keep-going"), env...).start()
		_ = p.Wait() // its status is that of the killed ranks
		if out := p.text(); strings.Contains(out, "lost ") || !strings.Contains(out, "all received") {
			t.Error(out)
		}
	})
}

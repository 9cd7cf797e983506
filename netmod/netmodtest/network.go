package netmodtest

import (
	"bytes"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/netmod"
)

// RunNetwork is [Run] for a network module, with the checks that concern a whole
// process: its signals, memory and descriptors, and the death of another. It must
// be all that a top-level test does, as that test is started again to play the peer.
func RunNetwork(t *testing.T, driver netmod.Driver) {
	open := Opener(driver)
	if os.Getenv(peerVariable) != "" {
		playPeer(&bed{T: t, open: open})
		return
	}
	info, err := driver.Probe()
	must(t, err)
	t.Logf("on %+v", info)
	run(t, open, append(checks,
		goKeepsItsSignals,
		hotCallsAllocateNothing,
		idleTransportSleepsUndisturbed,
		releasedPagesLeaveNoStaleRegistration,
		transferPassesFourGiB,
		linksComeAndGoInFlatMemory,
		peersLeaveNoDescriptors,
		killedPeersDisturbNoOther,
	))
}

// rounds is how often to repeat something.
func rounds(short, full int) int {
	if testing.Short() {
		return short
	}
	return full
}

func goKeepsItsSignals(b *bed) {
	x, y := b.pair()
	func() {
		defer func() {
			if _, ok := recover().(runtime.Error); !ok {
				b.Error("a nil dereference did not panic")
			}
		}()
		var none *end
		none.sent++
	}()
	for _, sent := range []unix.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGHUP} {
		caught := make(chan os.Signal, 1)
		signal.Notify(caught, sent)
		must(b, unix.Kill(os.Getpid(), sent))
		b.until(sent.String(), func() bool { return len(caught) > 0 })
		signal.Stop(caught)
	}
	must(b, pprof.StartCPUProfile(io.Discard))
	defer pprof.StopCPUProfile()
	for end := time.Now().Add(50 * time.Millisecond); time.Now().Before(end); {
		b.exchange(x, y)
	}
}

func hotCallsAllocateNothing(b *bed) {
	x, y := b.pair()
	m := b.start(x, y, 200_000)
	b.finish(m)
	deadline := time.Now().Add(waitLimit)
	allocations := testing.AllocsPerRun(100, func() {
		m.send.done, m.recv.done = false, false
		if !x.trySend(8, true) || !x.trySend(1000, false) || !m.tryRecv() {
			b.Fatal("an idle link has no room")
		}
		x.Send(&m.send.Transfer, m.recvKey)
		for b.poll() || !m.ended() || y.received < x.sent {
			if time.Now().After(deadline) {
				b.Fatal("no end to the traffic")
			}
		}
	})
	if allocations > 0 {
		b.Errorf("two packets and a transfer take %v allocations", allocations)
	}
}

func idleTransportSleepsUndisturbed(b *bed) {
	x, y := b.pair()
	b.finish(b.start(x, y, 1<<20))
	nap := 100 * time.Millisecond
	if b.a.Fd() < 0 {
		nap = 5 * time.Millisecond
	}
	b.until("a sleep that nothing ends early", func() bool {
		deadline := time.Now().Add(nap)
		return b.a.Arm() > nap && !b.only(b.a).wait(netmod.Forever, deadline)
	})
}

// A registration ties a device to physical pages. Go gives those back behind
// libc's back, and later fills the same addresses with others.
func releasedPagesLeaveNoStaleRegistration(b *bed) {
	x, y := b.pair()
	const size = 4 << 20
	seen, reuses := make(map[uintptr]bool), 0
	for round := 0; reuses < 4; round++ {
		if round == 50 {
			b.Fatal("the heap never used an address again")
		}
		m := b.start(x, y, size-round) // the size decides the data
		b.finish(m)
		for _, buf := range [][]byte{m.send.Buf, m.guarded} {
			if seen[mem.AddressOf(buf)] {
				reuses++
			}
			seen[mem.AddressOf(buf)] = true
		}
		debug.FreeOSMemory()
	}
}

func transferPassesFourGiB(b *bed) {
	if testing.Short() {
		b.Skip("takes 4 GiB of memory")
	}
	const size, stride, mark = 4<<30 + 1, 64<<20 - 1, 64
	x, y := b.pair()
	m := newMove(x, y, b.mapped(size), b.mapped(size))
	for at := size; at >= mark; at -= stride {
		fill(m.send.Buf[at-mark:at], uint64(at))
	}
	b.until("the transfer", b.begin(m).ended)
	if m.send.err != nil || m.recv.err != nil || !bytes.Equal(m.send.Buf, m.recv.Buf) {
		b.Fatalf("the data differs; the sender got %v, the receiver %v", m.send.err, m.recv.err)
	}
}

// mapped returns memory from outside the heap, which costs nothing until it is written.
func (b *bed) mapped(size int) []byte {
	const flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	buf, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	must(b, err)
	const hugePages = 14             // MADV_HUGEPAGE, which only Linux has
	_ = unix.Madvise(buf, hugePages) // only for speed
	b.Cleanup(func() { _ = unix.Munmap(buf) })
	return buf
}

// resident returns the memory in use, C's included.
func (b *bed) resident() int {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	must(b, err)
	pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
	must(b, err)
	return pages * os.Getpagesize()
}

func linksComeAndGoInFlatMemory(b *bed) {
	cycle := func(times int) {
		for range times {
			x, y := b.workingPair()
			x.close()
			y.close()
		}
	}
	cycle(rounds(20, 500))
	before := b.resident()
	cycle(rounds(50, 10_000))
	if growth := b.resident() - before; growth > 5<<20 {
		b.Errorf("memory grew by %d KiB", growth>>10)
	}
}

func (b *bed) descriptors() int {
	entries, err := os.ReadDir("/proc/self/fd")
	must(b, err)
	return len(entries)
}

func peersLeaveNoDescriptors(b *bed) {
	b.pollBriefly()
	before := b.descriptors()
	for range 3 {
		visitor := b.addNode()
		x, y := b.link(b.a, visitor)
		b.exchange(x, y)
		x.close()
		y.close()
		visitor.close(b.T)
	}
	b.until("the descriptors of departed peers to close", func() bool { return b.descriptors() <= before })
}

package shmmod

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/netmodtest"
)

func open(t *testing.T) netmod.Transport {
	transport, err := Open(nil)
	if err != nil {
		t.Fatal(err)
	}
	return transport
}

func TestConformance(t *testing.T) { netmodtest.Run(t, open) }

func TestHotStructsAreOneCacheLine(t *testing.T) {
	if c, s := mem.SizeOf[cell](), mem.SizeOf[slot](); c != mem.CacheLine || s != mem.CacheLine {
		t.Errorf("a cell has %d bytes and a slot %d", c, s)
	}
	if size := mem.SizeOf[ringHeader](); size != slotsOffset {
		t.Errorf("a ring's header has %d bytes", size)
	}
}

func TestMemoryThatCannotBeHadIsAnErrorThatSaysHowMuch(t *testing.T) {
	const size = math.MaxInt >> 8
	_, _, err := NewSegment(size)
	if !errors.Is(err, fault.NoMemory) || !strings.Contains(err.Error(), fmt.Sprint(size)) {
		t.Errorf("got %v", err)
	}
}

func TestASegmentCannotBeResizedOrFaked(t *testing.T) {
	segment, file, err := NewSegment(8192)
	if err != nil {
		t.Fatal(err)
	}
	defer segment.Unmap()
	defer file.Close()
	if file.Truncate(0) == nil {
		t.Error("the segment was truncated")
	}
	if _, err := MapSegment(file, 16384); err == nil {
		t.Error("mapped more than the segment holds")
	}
	plain, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer plain.Close()
	if err := plain.Truncate(8192); err != nil {
		t.Fatal(err)
	}
	if _, err := MapSegment(plain, 8192); err == nil {
		t.Error("mapped a file that could shrink")
	}
}

type counter struct{ packets int }

func (c *counter) Packet(netmod.Head, []byte) bool { c.packets++; return true }
func (*counter) Fail(err error)                    { panic(err) }

func TestIdlePeersLeaveThePollAndAreHeardAgain(t *testing.T) {
	hub, spoke := open(t).(*Transport), open(t)
	defer hub.Close()
	defer spoke.Close()
	var heard counter
	var links []netmod.Link
	for range 100 {
		in, inAddress, err1 := hub.NewLink(&heard)
		out, outAddress, err2 := spoke.NewLink(&counter{})
		if err := errors.Join(err1, err2, in.Connect(outAddress), out.Connect(inAddress)); err != nil {
			t.Fatal(err)
		}
		for _, file := range append(inAddress.Files, outAddress.Files...) {
			file.Close()
		}
		links = append(links, out)
	}
	for round := 1; round <= 2; round++ {
		for range 2 * tune.ShmIdlePolls {
			hub.Poll()
		}
		if len(hub.polled) > tune.ShmAlwaysPolled {
			t.Fatalf("%d idle rings are still polled", len(hub.polled))
		}
		for _, l := range links {
			l.Reserve(0)
			l.Commit(netmod.Head{}, false)
		}
		hub.Poll()
		if heard.packets != round*len(links) {
			t.Fatalf("heard %d packets after round %d", heard.packets, round)
		}
	}
}

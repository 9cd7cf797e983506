package shmmod

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"unsafe"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/netmodtest"
)

func open(t *testing.T) netmod.Transport {
	transport, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	return transport
}

func TestConformance(t *testing.T) { netmodtest.Run(t, open) }

func TestHotStructsAreOneCacheLine(t *testing.T) {
	if c, s := unsafe.Sizeof(cell{}), unsafe.Sizeof(slot{}); c != cacheLine || s != cacheLine {
		t.Errorf("a cell has %d bytes and a slot %d", c, s)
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
		in, inOffer, err1 := hub.NewLink(&heard)
		out, outOffer, err2 := spoke.NewLink(&counter{})
		if err := errors.Join(err1, err2, in.Connect(outOffer), out.Connect(inOffer)); err != nil {
			t.Fatal(err)
		}
		for _, file := range append(inOffer.Files, outOffer.Files...) {
			file.Close()
		}
		links = append(links, out)
	}
	for round := 1; round <= 2; round++ {
		for range 2 * sweepPolls {
			hub.Poll()
		}
		if len(hub.watched) > alwaysWatched {
			t.Fatalf("%d idle rings are still polled", len(hub.watched))
		}
		for _, l := range links {
			l.Reserve(0)
			l.Commit(netmod.Head{}, false)
		}
		if hub.Poll(); heard.packets != round*len(links) {
			t.Fatalf("heard %d packets after round %d", heard.packets, round)
		}
	}
}

package framed

import (
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
)

// A rig is one link on a fabric that holds on to whatever is posted, and its sink.
type rig struct {
	*Transport
	link *Link

	held     []*Op
	sharers  []*Link // of the connection, which cannot be aborted while they are open
	released bool

	packets []uint64 // their Match fields
	bytes   int
	failure error
}

type rigFabric struct{ *rig }

func (f rigFabric) NewConn(*Link) Conn           { return f }
func (f rigFabric) Cancel(*Op)                   {}
func (f rigFabric) Poll() bool                   { return false }
func (f rigFabric) Arm() time.Duration           { return netmod.Forever }
func (f rigFabric) Fd() int                      { return -1 }
func (f rigFabric) Close() error                 { return nil }
func (f rigFabric) Connect([]byte, uint64) error { return nil }
func (f rigFabric) Shutdown()                    {}
func (f rigFabric) Abort() []*Link               { return f.sharers }
func (f rigFabric) Release()                     { f.released = true }

func (f rigFabric) Post(op *Op) bool {
	f.held = append(f.held, op)
	return true
}

func (r *rig) Fail(err error) { r.failure = err }

func (r *rig) Packet(h netmod.Head, body []byte) bool {
	r.packets = append(r.packets, h.Match)
	r.bytes += recordSize + len(body)
	return true
}

// newRig links an end to itself, so that what it posts can be delivered to it.
func newRig(t *testing.T, stream bool) *rig {
	r := &rig{}
	r.Transport = New(rigFabric{r}, Traits{
		Name: "rig", FrameSize: MinFrame, PartSize: MinFrame, Window: 8, Receives: 8, Stream: stream,
	})
	link, address, err := r.NewLink(r)
	if err := errors.Join(err, link.Connect(address)); err != nil {
		t.Fatal(err)
	}
	r.link = link.(*Link)
	return r
}

func (r *rig) send(match uint64, more bool) {
	r.link.Reserve(5)
	r.link.Commit(netmod.Head{Match: match}, more)
}

func (r *rig) sends() []*Op {
	return slices.DeleteFunc(slices.Clone(r.held), func(op *Op) bool { return op.Recv })
}

// pollFor works in a bubble, where time passes at once.
func (r *rig) pollFor(span time.Duration) {
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(min(r.Arm(), span)) {
		r.Poll()
	}
}

func TestBurstIsOneFrame(t *testing.T) {
	r := newRig(t, true)
	for i := range uint64(100) {
		r.send(i, i < 99)
	}
	if len(r.held) != 1 {
		t.Fatalf("a burst took %d frames", len(r.held))
	}
	r.Deliver(r.held[0].Buf)
	if len(r.packets) != 100 {
		t.Errorf("the frame had %d packets", len(r.packets))
	}
}

func TestFramesAreOrderedAcrossTheWrapOfTheirNumbers(t *testing.T) {
	r := newRig(t, true)
	const start = math.MaxUint32 - 1
	r.link.window.next, r.link.expected, r.link.window.acked, r.link.window.transmitted = start, start, start, start
	for i := range uint64(5) {
		r.send(i, false)
	}
	for _, i := range []int{3, 1, 4, 0, 2} {
		r.Deliver(r.held[i].Buf)
	}
	if want := []uint64{0, 1, 2, 3, 4}; !slices.Equal(r.packets, want) || r.link.cause != nil {
		t.Errorf("got %v (%v), want %v", r.packets, r.link.cause, want)
	}
}

func TestForeignFrameIsDroppedAndRepeatedOneFailsTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		r.send(1, false)
		foreign := slices.Clone(r.held[0].Buf)
		foreign[0]++
		r.Deliver(foreign)
		r.pollFor(time.Second)
		if len(r.packets) > 0 || r.failure != nil {
			t.Fatalf("a foreign frame gave %v and %v", r.packets, r.failure)
		}
		r.Deliver(r.held[0].Buf)
		r.Deliver(r.held[0].Buf)
		r.pollFor(time.Second)
		if len(r.packets) != 1 || !errors.Is(r.failure, fault.ProcFailed) {
			t.Errorf("a repeated frame gave %v and %v", r.packets, r.failure)
		}
	})
}

func TestDataWaitsForAnAnsweredHello(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, false)
		r.send(7, false)
		for lost := range 3 {
			sends := r.sends()
			if len(sends) != 1 || len(sends[0].Buf) != HeaderSize {
				t.Fatalf("after %d lost hellos, %d frames are out", lost, len(sends))
			}
			r.held = nil
			r.Complete(sends[0], 0, nil)
			r.pollFor(100 * time.Millisecond)
		}
		for i := range 3 { // the hello, its answer, the data
			r.Deliver(r.sends()[i].Buf)
			r.Poll()
		}
		if !slices.Equal(r.packets, []uint64{7}) {
			t.Errorf("got %v", r.packets)
		}
	})
}

func TestStuckFrameReceivesAreReplaced(t *testing.T) {
	r := newRig(t, false)
	r.Poll()
	ring := len(r.held)
	r.Complete(r.held[ring-1], 0, nil) // so the ones before it have been taken too
	r.Poll()
	if len(r.held) != 2*ring {
		t.Errorf("%d receives were added to %d stuck ones", len(r.held)-ring, ring-1)
	}
}

func TestReceiveOfAClosedLinkEndsOnlyOnceItsConnectionIsAborted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		var received, sent error
		recvKey, err := r.link.Recv(&netmod.Transfer{Buf: make([]byte, 100), Done: func(err error) { received = err }}, 0)
		if err != nil {
			t.Fatal(err)
		}
		r.link.Send(&netmod.Transfer{Buf: make([]byte, 100), Done: func(err error) { sent = err }}, recvKey)
		neighbour := &rig{}
		link, _, _ := r.NewLink(neighbour)
		r.sharers = []*Link{link.(*Link)}
		r.link.Close()
		r.pollFor(900 * time.Millisecond)
		if !errors.Is(sent, netmod.ErrStopped) || received != nil || r.released {
			t.Fatalf("before the abort: send %v, receive %v, released %t", sent, received, r.released)
		}
		r.pollFor(time.Minute)
		if neighbour.failure != nil {
			t.Fatalf("a link that shares the connection was given up early: %v", neighbour.failure)
		}
		r.pollFor(10 * time.Minute)
		if received != nil || !errors.Is(neighbour.failure, errSharedConnection) {
			t.Fatalf("long before the abort: receive %v, the other link %v", received, neighbour.failure)
		}
		link.Close()
		r.sharers = nil
		r.pollFor(time.Second)
		if !errors.Is(received, netmod.ErrStopped) || !r.released || r.Arm() != netmod.Forever {
			t.Fatalf("after the abort: receive %v, released %t, sleep %v", received, r.released, r.Arm())
		}
		received, sent = nil, nil
		for _, op := range r.held {
			r.Complete(op, 100, nil)
		}
		r.Poll()
		if received != nil || sent != nil {
			t.Error("a late completion led to a second Done")
		}
	})
}

func FuzzRecords(f *testing.F) {
	record := func(size uint32, body int) []byte {
		data := make([]byte, recordSize+body)
		putRecord(data, netmod.Head{}, size)
		return data
	}
	for _, seed := range [][]byte{
		{}, {1}, record(0, 0), record(5, 8), record(5, 5), record(9, 8), record(controlSize, 0),
		record(math.MaxUint32, 8), append(record(8, 8), record(16, 8)...), record(0, recordSize-1),
	} {
		f.Add(seed, uint32(0), int8(0))
	}
	f.Add(record(0, 0), uint32(math.MaxUint32), int8(0))
	f.Add(record(0, 0), uint32(3), int8(0))
	f.Add(record(0, 0), uint32(0), int8(1))
	f.Fuzz(func(t *testing.T, records []byte, sequence uint32, skew int8) {
		r := newRig(t, true)
		frame := append(make([]byte, HeaderSize), records...)
		Header{Cookie: r.link.cookie, Sequence: sequence, Length: uint32(len(records) + int(skew))}.Put(frame)
		r.Deliver(frame)
		switch {
		case r.bytes > len(records):
			t.Errorf("%d bytes became packets of %d", len(records), r.bytes)
		case (skew != 0 || sequence != 0) && len(r.packets) > 0:
			t.Error("a frame of the wrong length or number was delivered")
		case sequence == 0 && len(records)%8 != 0 && r.link.cause == nil:
			t.Error("a ragged frame left the link unbroken")
		}
	})
}

package framed

import (
	"slices"
	"testing"

	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// newEstablishedRig returns a rig on a fabric that needs acks, past its first frame.
func newEstablishedRig(t *testing.T) *rig {
	r := newRig(t, false)
	r.link.established, r.link.window.everAcked = true, true
	return r
}

// complete ends the posted sends, and returns copies of their buffers.
func (r *rig) complete() (frames [][]byte) {
	sends := r.sends()
	r.held = slices.DeleteFunc(r.held, func(op *Op) bool { return !op.Recv })
	for _, op := range sends {
		frames = append(frames, slices.Clone(op.Buf))
		r.Complete(op, 0, nil)
	}
	return frames
}

func (r *rig) deliver(frames [][]byte) {
	for _, frame := range frames {
		r.Deliver(frame)
	}
	r.Poll()
}

func TestALinkStopsAndTransmitsOnlyItsFirstFramesUntilTheyAreAcked(t *testing.T) {
	for size, prompt := range map[int]uint64{5: uint64(tune.NetEagerFrames), 9000: uint64(tune.NetEagerBytes) / 9000} {
		r := newEstablishedRig(t)
		var frames [][]byte
		for len(frames) <= maxUnacked {
			if _, ok := r.link.Reserve(size); !ok {
				break
			}
			r.link.Commit(netmod.Head{}, false)
			if len(frames) == 0 && r.link.Transmitted() > 0 {
				t.Error("a frame was transmitted while the fabric had it")
			}
			frames = append(frames, r.complete()...)
		}
		if len(frames) != maxUnacked || r.link.Transmitted() != prompt {
			t.Fatalf("size %d: %d frames went, and %d are transmitted", size, len(frames), r.link.Transmitted())
		}
		r.deliver(frames)
		acks := r.complete()
		r.deliver(acks)
		if _, ok := r.link.Reserve(size); !ok || len(acks) != 1 || r.link.Transmitted() != maxUnacked {
			t.Errorf("size %d, after %d acks: room %t, %d transmitted", size, len(acks), ok, r.link.Transmitted())
		}
	}
}

func TestAPingPongNeedsNoAckOfItsOwn(t *testing.T) {
	r := newEstablishedRig(t)
	for i := range uint64(100) {
		r.send(i, false)
		frames := r.complete()
		if len(frames) != 1 || r.link.Transmitted() != i+1 {
			t.Fatalf("packet %d took %d frames, and %d are transmitted", i, len(frames), r.link.Transmitted())
		}
		r.deliver(frames)
	}
}

func TestASendAndWhatIsBehindItWaitForItsAck(t *testing.T) {
	r := newEstablishedRig(t)
	recvKey, err := r.link.Recv(&netmod.Transfer{Buf: make([]byte, 100), Done: func(error) {}}, 0)
	if err != nil {
		t.Fatal(err)
	}
	receive := r.held[0]
	var results []error
	r.link.Send(&netmod.Transfer{Buf: make([]byte, 100), Done: func(err error) { results = append(results, err) }}, recvKey)
	r.send(1, false)
	behind := r.complete()[1:]
	r.Poll()
	if len(results) > 0 || r.link.Transmitted() > 0 {
		t.Fatalf("before the ack: %v, and %d packets transmitted", results, r.link.Transmitted())
	}
	r.Complete(receive, 100, nil)
	r.deliver(behind)
	r.deliver(r.complete())
	if !slices.Equal(results, []error{nil}) || r.link.Transmitted() != 1 {
		t.Errorf("after it: %v, and %d packets transmitted", results, r.link.Transmitted())
	}
}

func TestOnTCPAFrameNeedsAnAckOnlyIfItsWriteWasDelayedOrUnseen(t *testing.T) {
	for name, c := range map[string]struct {
		before, after uint64
		needsAck      bool
	}{"sent at once": {1, 1, false}, "delayed": {1, 2, true}, "unseen": {0, 0, true}} {
		r := newEstablishedRig(t)
		r.link.frameSize, r.ops.frameSize = WideFrame, WideFrame
		writes := c.before
		r.traits.DelayedWrites = func() uint64 { return writes }
		r.link.Reserve(64 << 10)
		r.link.Commit(netmod.Head{}, false)
		writes = c.after
		frames := r.complete()
		r.Poll()
		frames = append(frames, r.complete()...)
		if waits := r.link.Transmitted() == 0; waits != c.needsAck {
			t.Errorf("%s: the packet waits for an ack: %t", name, waits)
		}
		r.deliver(frames)
		acks := r.complete()
		r.deliver(acks)
		if r.link.Transmitted() != 1 || len(acks) > 0 != c.needsAck || len(r.complete()) > 0 {
			t.Errorf("%s: after %d acks, %d packets are transmitted", name, len(acks), r.link.Transmitted())
		}
	}
}

func TestALibraryWithBothRDMAAndTCPMeetsTheConditionsOfBoth(t *testing.T) {
	for name, c := range map[string]struct {
		size     int
		writes   uint64
		needsAck bool
	}{"on RDMA": {8, 0, false}, "too long for RDMA": {64 << 10, 0, true}, "delayed on TCP": {8, 1, true}} {
		r := newEstablishedRig(t)
		r.link.frameSize, r.ops.frameSize = WideFrame, WideFrame
		var writes uint64
		r.traits.DelayedWrites, r.traits.Mixed = func() uint64 { return writes }, true
		r.link.Reserve(c.size)
		r.link.Commit(netmod.Head{}, false)
		writes = c.writes
		r.complete()
		if waits := r.link.Transmitted() == 0; waits != c.needsAck {
			t.Errorf("%s: the packet waits for an ack: %t", name, waits)
		}
	}
}

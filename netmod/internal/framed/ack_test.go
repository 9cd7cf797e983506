package framed

import (
	"slices"
	"testing"

	"github.com/methane/methane/netmod"
)

// newProvenRig returns a rig on a fabric that needs acks, past its first frame.
func newProvenRig(t *testing.T) *rig {
	r := newRig(t, false)
	r.link.proven, r.link.everAcked = true, true
	return r
}

// finish ends the posted sends, and returns copies of their buffers.
func (r *rig) finish() (frames [][]byte) {
	sends := r.sends()
	r.held = slices.DeleteFunc(r.held, func(op *Op) bool { return !op.Recv })
	for _, op := range sends {
		frames = append(frames, slices.Clone(op.Buf))
		op.Finish(0, nil)
	}
	return frames
}

func (r *rig) deliver(frames [][]byte) {
	for _, frame := range frames {
		r.Deliver(frame)
	}
	r.Poll()
}

func TestALinkStopsAndSettlesOnlyItsFirstFramesUntilTheyAreAcked(t *testing.T) {
	for size, prompt := range map[int]uint64{5: promptFrames, 9000: promptBytes / 9000} {
		r := newProvenRig(t)
		var frames [][]byte
		for len(frames) <= maxUnacked {
			if _, ok := r.link.Reserve(size); !ok {
				break
			}
			r.link.Commit(netmod.Head{}, false)
			if len(frames) == 0 && r.link.Transmitted() > 0 {
				t.Error("a frame was settled while the fabric had it")
			}
			frames = append(frames, r.finish()...)
		}
		if len(frames) != maxUnacked || r.link.Transmitted() != prompt {
			t.Fatalf("size %d: %d frames went, and %d are settled", size, len(frames), r.link.Transmitted())
		}
		r.deliver(frames)
		acks := r.finish()
		r.deliver(acks)
		if _, ok := r.link.Reserve(size); !ok || len(acks) != 1 || r.link.Transmitted() != maxUnacked {
			t.Errorf("size %d, after %d acks: room %t, %d settled", size, len(acks), ok, r.link.Transmitted())
		}
	}
}

func TestAPingPongNeedsNoAckOfItsOwn(t *testing.T) {
	r := newProvenRig(t)
	for i := range uint64(100) {
		r.send(i, false)
		frames := r.finish()
		if len(frames) != 1 || r.link.Transmitted() != i+1 {
			t.Fatalf("packet %d took %d frames, and %d are settled", i, len(frames), r.link.Transmitted())
		}
		r.deliver(frames)
	}
}

func TestASendAndWhatIsBehindItWaitForTheReceipt(t *testing.T) {
	r := newProvenRig(t)
	ticket, err := r.link.Recv(&netmod.Transfer{Buf: make([]byte, 100), Done: func(error) {}}, 0)
	if err != nil {
		t.Fatal(err)
	}
	receive := r.held[0]
	var results []error
	r.link.Send(&netmod.Transfer{Buf: make([]byte, 100), Done: func(err error) { results = append(results, err) }}, ticket)
	r.send(1, false)
	behind := r.finish()[1:]
	r.Poll()
	if len(results) > 0 || r.link.Transmitted() > 0 {
		t.Fatalf("before the receipt: %v, and %d packets settled", results, r.link.Transmitted())
	}
	receive.Finish(100, nil)
	r.deliver(behind)
	r.deliver(r.finish())
	if !slices.Equal(results, []error{nil}) || r.link.Transmitted() != 1 {
		t.Errorf("after it: %v, and %d packets settled", results, r.link.Transmitted())
	}
}

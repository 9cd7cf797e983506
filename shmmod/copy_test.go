package shmmod

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/methane/methane/netmod"
)

// A steppedEngine holds deferred work back until the test runs it. unlocked stands for what
// another goroutine does while that work has released the lock.
type steppedEngine struct {
	work     []func()
	unlocked func()
}

func (*steppedEngine) Lock()               {}
func (e *steppedEngine) Defer(work func()) { e.work = append(e.work, work) }

func (e *steppedEngine) Unlock() {
	if other := e.unlocked; other != nil {
		e.unlocked = nil
		other()
	}
}

func (e *steppedEngine) run() {
	for len(e.work) > 0 {
		work := e.work[0]
		e.work = e.work[1:]
		work()
	}
}

// A rendezvous is a transfer that both ends have begun, of which the receiver has a steppedEngine.
type rendezvous struct {
	engine           steppedEngine
	sender, receiver netmod.Transport
	in               netmod.Link
	src, dst         []byte
	results          []error // the receiver's
}

func beginRendezvous(t *testing.T) *rendezvous {
	r := &rendezvous{sender: open(t), src: bytes.Repeat([]byte{7}, 64<<10), dst: make([]byte, 64<<10)}
	receiver, err := Open(&r.engine)
	if err != nil {
		t.Fatal(err)
	}
	r.receiver = receiver
	t.Cleanup(func() {
		r.engine.run()
		r.receiver.Close()
		r.sender.Close()
	})
	in, inAddress, err1 := r.receiver.NewLink(&counter{})
	out, outAddress, err2 := r.sender.NewLink(&counter{})
	if err := errors.Join(err1, err2, in.Connect(outAddress), out.Connect(inAddress)); err != nil {
		t.Fatal(err)
	}
	for _, file := range slices.Concat(inAddress.Files, outAddress.Files) {
		file.Close()
	}
	r.in = in
	sent := &netmod.Transfer{Buf: r.src, Done: func(error) {}}
	key, err := in.Recv(&netmod.Transfer{Buf: r.dst, Done: func(err error) { r.results = append(r.results, err) }}, out.Expose(sent))
	if errors.Is(err, netmod.ErrUsePackets) {
		t.Skip("this kernel does not copy between address spaces")
	} else if err != nil {
		t.Fatal(err)
	}
	out.Send(sent, key)
	return r
}

func TestAPollCopiesNothingAndLateWorkHoldsUpNobody(t *testing.T) {
	r := beginRendezvous(t)
	r.receiver.Poll()
	r.receiver.Poll()
	if len(r.engine.work) != 1 || bytes.Contains(r.dst, []byte{7}) {
		t.Fatalf("two polls deferred %d jobs, or copied under the lock", len(r.engine.work))
	}
	for r.sender.Poll() {
	}
	r.receiver.Poll()
	if len(r.results) != 1 || r.results[0] != nil || !bytes.Equal(r.dst, r.src) {
		t.Errorf("the sender did not manage alone: %v", r.results)
	}
}

func TestALinkThatClosesDuringACopyKeepsItsBufferUntilTheEnd(t *testing.T) {
	r := beginRendezvous(t)
	r.receiver.Poll()
	r.engine.unlocked = func() {
		r.in.Close()
		r.receiver.Poll()
		if len(r.results) != 0 {
			t.Error("the transfer ended before its chunk was copied")
		}
		if r.receiver.Arm() == 0 {
			t.Error("a second poller would spin during the copy")
		}
	}
	r.engine.run()
	r.receiver.Poll()
	if bytes.Count(r.dst, []byte{7}) != len(r.dst)/2 || len(r.results) != 1 || !errors.Is(r.results[0], netmod.ErrStopped) {
		t.Errorf("%d bytes arrived, and the transfer ended with %v", bytes.Count(r.dst, []byte{7}), r.results)
	}
}

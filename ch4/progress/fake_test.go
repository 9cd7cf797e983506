package progress

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/netmod"
)

// A fake is a source that keeps the contract of a transport and no more: its descriptor becomes
// ready only for an event from outside, and only between Arm and the next Poll.
type fake struct {
	local []func() // under the engine's lock

	mu      sync.Mutex
	arrived []func()
	armed   bool
	pipe    [2]int
}

// deliver has a later poll call event. It stands for another process, so it needs no lock.
func (f *fake) deliver(event func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.arrived = append(f.arrived, event)
	if f.armed {
		_, _ = unix.Write(f.pipe[1], []byte{0}) // a full pipe is ready too
	}
}

func (f *fake) Poll() bool {
	f.mu.Lock()
	f.armed = false
	events := f.local
	f.local = nil
	if len(f.arrived) > 0 {
		events, f.arrived = append(events, f.arrived[0]), f.arrived[1:]
	}
	f.mu.Unlock()
	for _, event := range events {
		event()
	}
	return len(events) > 0
}

func (f *fake) Arm() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, _ = unix.Read(f.pipe[0], make([]byte, 1<<10))
	f.armed = true
	if len(f.arrived)+len(f.local) > 0 {
		return 0
	}
	return netmod.Forever
}

func (f *fake) Fd() int { return f.pipe[0] }

var roomy = Host{Ranks: 1, Cores: 4}

// start returns a running engine and its only source.
func start(t *testing.T, host Host, callers Mode, network bool) (*Engine, *fake) {
	e, f := new(Engine), new(fake)
	must(t, unix.Pipe(f.pipe[:]))
	for _, fd := range f.pipe {
		must(t, unix.SetNonblock(fd, true))
		t.Cleanup(func() { unix.Close(fd) })
	}
	t.Cleanup(e.Stop)
	must(t, e.Start(host, callers))
	locked(e, func() { must(t, e.Add(f, network)) })
	return e, f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func locked(e *Engine, f func()) {
	e.Lock()
	defer e.Unlock()
	f()
}

// set changes a threshold for a test. It must come before start.
func set[T any](t *testing.T, threshold *T, value T) {
	old := *threshold
	*threshold = value
	t.Cleanup(func() { *threshold = old })
}

func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return ctx
}

// observe returns when the engine is in some state, and does nothing to bring that about.
func observe(ctx context.Context, e *Engine, state func() bool) (reached bool) {
	for !reached && ctx.Err() == nil {
		runtime.Gosched()
		locked(e, func() { reached = state() })
	}
	return reached
}

func followers(e *Engine) (list []*Waiter) {
	for place := e.followers.Next(); place != &e.followers; place = place.Next() {
		list = append(list, place.Value.(*Waiter))
	}
	return list
}

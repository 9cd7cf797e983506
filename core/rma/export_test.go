package rma

import (
	"context"

	"github.com/methane/methane/core/rma/access"
)

// Do makes an access that is complete at the origin on return.
func (w *Window) Do(ctx context.Context, a *access.Access) error {
	a.Done = access.OnReturn
	_, err := w.Issue(ctx, a)
	return err
}

// Defer starts an access that the next flush completes.
func (w *Window) Defer(ctx context.Context, a *access.Access) error {
	a.Done = access.OnFlush
	_, err := w.Issue(ctx, a)
	return err
}

// Misjudge makes this rank wrong about the size of another's part.
func (w *Window) Misjudge(rank, size int) { w.targets[rank].size = size }

// A spy is a remote backend that logs the calls that LockAll makes on it.
type spy struct {
	remoteBackend
	log *[]string
}

func (s spy) TryLock() {
	*s.log = append(*s.log, "ask")
	s.remoteBackend.TryLock()
}

func (s spy) Granted(ctx context.Context) bool {
	*s.log = append(*s.log, "wait")
	return s.remoteBackend.Granted(ctx)
}

func (s spy) Lock(ctx context.Context, exclusive bool) error {
	*s.log = append(*s.log, "ask and wait")
	return s.remoteBackend.Lock(ctx, exclusive)
}

// LogLocks records how this rank asks for locks.
func (w *Window) LogLocks(log *[]string) {
	for _, t := range w.remote {
		t.remote = spy{t.remote, log}
		t.backend = t.remote
	}
}

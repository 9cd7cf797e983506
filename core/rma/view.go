package rma

import (
	"sync/atomic"

	"github.com/methane/methane/internal/mem"
)

// A View lets C make the simplest accesses to a window in shared memory without entering Go, and
// flush them. It is valid until the window is freed. cabi/published.h declares the same layouts.
type View struct {
	state *atomic.Uint64
	// A target is open if the state has a bit of opensAll or equals fenced, or if its own epoch is at
	// least opensOne. A flush also needs a bit of locks.
	opensAll, fenced, opensOne, locks uint64
	targets                           []targetView
}

type targetView struct {
	base        mem.Pointer
	size, unit  int
	epoch       *atomic.Uint32
	atomicLines []atomic.Uint64
}

// View returns false unless every target is in shared memory.
func (w *Window) View() (View, bool) {
	if len(w.remote) > 0 {
		return View{}, false
	}
	w.noteCopy() // which C does not
	v := View{&w.epochs.state, lockAllOpen, fenced, uint64(locked), lockAllOpen | anyLock, nil}
	for rank := range w.targets {
		t := &w.targets[rank]
		v.targets = append(v.targets, targetView{t.mapped.Base, t.size, t.unit, &t.epoch, t.mapped.AtomicLines()})
	}
	return v, true
}

// Package cma puts and gets by cross-memory attach: the kernel copies between the origin and the
// program's own memory in another process of the host, and the target does nothing.
//
// The owner must be able to take its memory back at any time, also from origins that have not heard
// that the window has failed. So each rank has a gate in shared memory:
//
//	origin of a put                        owner
//	counts itself as a writer              closes its gate
//	copies, if the gate is open            waits until each origin is no writer, or is dead
//	counts itself out
//
// Each side stores before it loads, so at least one sees the other. A get harms nobody, and only
// checks afterwards that the gate was still open.
package cma

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/shmmod"
)

// A rank's control block has its gate, which all read, and then on other cache lines the number of its
// goroutines that are writing to each target.
const gateBytes = 2 * mem.CacheLine

// ControlBytes returns the size of each rank's control block.
func ControlBytes(ranks int) int {
	return gateBytes * (2 + ranks*mem.SizeOf[atomic.Int32]()/gateBytes)
}

// A Target is one rank's part of the window, as this process reaches it.
type Target struct {
	memory   shmmod.Remote
	closed   *atomic.Bool
	outgoing *atomic.Int32 // this process's writers at that rank
	incoming *atomic.Int32 // that rank's writers here
	gets     atomic.Uint32
	poll     func()
}

// A Window is this rank's gate, and its way to the others.
type Window struct {
	Targets []Target
	closed  *atomic.Bool
}

// exposed keeps the memory of each *Window from the collector, even if the program drops the window.
var exposed sync.Map

// New returns the window of rank me, whose part is at own. Each control block is zeroed shared memory.
// poll serves the messages that have come for this rank.
func New(me int, own mem.Pointer, parts []shmmod.Exposure, controls [][]byte, poll func()) *Window {
	gate := func(rank int) *atomic.Bool { return &mem.View[atomic.Bool](controls[rank], 0, 1)[0] }
	writers := func(origin, target int) *atomic.Int32 {
		return &mem.View[atomic.Int32](controls[origin], gateBytes, len(parts))[target]
	}
	w := &Window{Targets: make([]Target, len(parts)), closed: gate(me)}
	for rank, part := range parts {
		t := &w.Targets[rank]
		t.memory.Exposure, t.poll = part, poll
		t.closed, t.outgoing, t.incoming = gate(rank), writers(me, rank), writers(rank, me)
	}
	exposed.Store(w, own)
	return w
}

// Close lets no more accesses to this rank's part begin.
func (w *Window) Close() {
	w.closed.Store(true)
	mem.FenceAfterAtomic()
}

// Release closes the gate, and returns when no other process can write to this rank's part.
func (w *Window) Release() {
	w.Close()
	for rank := range w.Targets {
		for t := &w.Targets[rank]; t.incoming.Load() != 0 && t.memory.OwnerLives(); {
			time.Sleep(tune.ShmDrainInterval)
		}
	}
	mem.Edge()
	exposed.Delete(w)
}

// Issue carries out a put or a get at a place that has been checked. If it returns false, the access
// must be made by messages, which either succeed or tell what is wrong.
func (t *Target) Issue(a *access.Access, at access.Place) bool {
	origin := a.Src
	if a.Kind == access.Get {
		origin = a.Dst
	}
	origin.Size = at.Size
	if at.Layout == nil {
		return t.copyRun(a.Kind, origin, 0, at.Offset, at.Size)
	}
	if !hasFewRuns(at) {
		return false
	}
	from := 0
	for offset, length := range at.Layout.Runs(0) {
		length = min(length, at.Size-from)
		if length == 0 || !t.copyRun(a.Kind, origin, from, at.Offset+offset, length) {
			break
		}
		from += length
	}
	return from == at.Size
}

// hasFewRuns reports whether a place is worth a system call for each of its runs.
func hasFewRuns(at access.Place) bool {
	allowed := 2 + at.Size/tune.RMADirectRunBytes
	for range at.Layout.Runs(0) {
		if allowed == 0 {
			return false
		}
		allowed--
	}
	return true
}

// A stage holds the packed bytes of an origin that has gaps.
type stage [64 << 10]byte

var stages = sync.Pool{New: func() any { return new(stage) }}

// copyRun moves size contiguous bytes of the target, which are the origin's packed bytes from from on.
func (t *Target) copyRun(kind access.Kind, origin datatype.Buffer, from, offset, size int) bool {
	if origin.Layout == nil {
		return t.move(kind, origin.Bytes()[from:from+size], offset)
	}
	s := stages.Get().(*stage)
	defer stages.Put(s)
	for done := 0; done < size; done += len(s) {
		packed := s[:min(len(s), size-done)]
		if kind == access.Put {
			origin.Pack(packed, from+done)
		}
		if !t.move(kind, packed, offset+done) {
			return false
		}
		if kind == access.Get {
			origin.Unpack(from+done, packed)
		}
	}
	return true
}

// move takes bytes that are contiguous at both ends in chunks, so that the owner never waits long.
func (t *Target) move(kind access.Kind, origin []byte, offset int) bool {
	for len(origin) > 0 {
		n := min(len(origin), tune.ShmMaxChunk)
		if kind == access.Put && !t.put(origin[:n], offset) || kind == access.Get && !t.get(origin[:n], offset) {
			return false
		}
		origin, offset = origin[n:], offset+n
	}
	return true
}

func (t *Target) put(src []byte, offset int) bool {
	t.outgoing.Add(1)
	mem.FenceAfterAtomic()
	done := !t.closed.Load() && t.memory.Copy(src, offset, true)
	t.outgoing.Add(-1)
	return done
}

func (t *Target) get(dst []byte, offset int) bool {
	// A program may repeat a get until it sees the effect of a rank that is waiting for this one.
	const pollEvery = 16
	if t.gets.Add(1)%pollEvery == 0 {
		t.poll()
	}
	done := !t.closed.Load() && t.memory.Copy(dst, offset, false)
	mem.LoadFence()
	return done && !t.closed.Load()
}

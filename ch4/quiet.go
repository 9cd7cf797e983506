package ch4

import (
	"github.com/methane/methane/netmod"
)

// Nearly every test and probe finds that nothing has arrived since the last, and for a C program the
// way into Go costs more than finding that out. So after such a call the device may describe how
// things stand, and leave its lock marked as quiet (see [progress.Engine.UnlockQuiet]). While the mark
// stays and none of the words has changed, a poll would do nothing, and C gives the answer itself.

// Quiet is that description. The device's lock guards it. cabi/published.h declares the same layout.
type Quiet struct {
	Lock       *uint32
	Words      []netmod.Word
	NoMessages bool // so every probe finds nothing, and has no error to report
	Requests   [1024]KnownRequest
}

// A KnownRequest tells where to see whether the request that the front end knows by a key has ended.
// It has not while its op is of the same generation and in a state past opDone.
type KnownRequest struct {
	Key        uintptr
	state      *opState
	generation *uint64
	was        uint64
}

// Note makes a request known. One whose test has to yield the core is left out.
func (q *Quiet) Note(key uintptr, r Request) {
	known := q.entry(key)
	*known = KnownRequest{}
	if o := r.op; o != nil && o.dev.quiet == q && !o.isDelegated() {
		*known = KnownRequest{key, &o.state, &o.gen, r.gen}
	}
}

func (q *Quiet) entry(key uintptr) *KnownRequest { return &q.Requests[key%uintptr(len(q.Requests))] }

// Forget must come before the key of an unfinished request is used for another.
func (r Request) Forget(key uintptr) {
	r.look(func(o *op) {
		if o.dev.quiet != nil {
			*o.dev.quiet.entry(key) = KnownRequest{}
		}
	})
}

// NewQuiet returns the description that Settle will keep.
func (d *Device) NewQuiet() *Quiet {
	d.quiet = &Quiet{Lock: d.engine.LockWord()}
	return d.quiet
}

// Settle follows a test or a probe that came to nothing. If polls have nothing to do for now, it
// calls note with the lock held, and marks that as quiet.
func (d *Device) Settle(note func(*Quiet)) {
	if !d.engine.MayBeQuiet() {
		return
	}
	d.lock()
	q, isQuiet := d.quiet, false
	q.Words, isQuiet = d.engine.Watch(q.Words[:0])
	if !isQuiet {
		d.unlock()
		return
	}
	q.NoMessages = d.store.messages.inUse|d.store.deferred.Len()|d.losses == 0 && !d.anyRevoked
	note(q)
	d.engine.UnlockQuiet()
}

// Watch implements [netmod.Watchable].
func (w ownWork) Watch(words []netmod.Word) ([]netmod.Word, bool) {
	d := w.dev
	for _, o := range d.watches {
		now := o.counter.counter.Load()
		if now >= o.counter.want {
			return words, false
		}
		words = append(words, netmod.Word{At: o.counter.counter, Value: now})
	}
	words, idle := d.watchInboxes(words)
	return words, idle && !d.loop.pending && d.scheduled.Len() == 0 && !d.closing
}

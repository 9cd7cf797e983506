package ch4

import (
	"slices"
	"sync/atomic"

	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// An Inbox is a place in shared memory where other processes leave requests, and every poll looks.
// It wakes nobody, so a sender that gets no answer must have another way.
type Inbox struct {
	Word *atomic.Uint64 // odd while there is something to do
	// Serve does it. The device's lock is held, so it must be short, and must not call the device.
	Serve func()
}

// OpenInbox gives c an inbox, unless the device has too many.
func (c *Comm) OpenInbox(in *Inbox) (opened bool) {
	d := c.dev
	d.lock()
	defer d.unlock()
	if len(d.inboxes) >= tune.RMAMaxInboxes {
		return false
	}
	c.inbox, d.inboxes = in, append(d.inboxes, in)
	d.hasInboxes.Store(true)
	return true
}

// CloseInbox returns when no poll uses c's inbox any more.
func (c *Comm) CloseInbox() {
	d := c.dev
	d.lock()
	defer d.unlock()
	d.inboxes = slices.DeleteFunc(d.inboxes, func(in *Inbox) bool { return in == c.inbox })
	c.inbox = nil
	d.hasInboxes.Store(len(d.inboxes) > 0)
}

// HasInboxes reports whether any inbox is open.
func (d *Device) HasInboxes() bool { return d.hasInboxes.Load() }

func (d *Device) pollInboxes() (happened bool) {
	for _, in := range d.inboxes {
		if in.Word.Load()&1 != 0 {
			in.Serve()
			happened = true
		}
	}
	return happened
}

// watchInboxes is their part of [ownWork.Watch].
func (d *Device) watchInboxes(words []netmod.Word) (_ []netmod.Word, idle bool) {
	for _, in := range d.inboxes {
		now := in.Word.Load()
		if now&1 != 0 {
			return words, false
		}
		words = append(words, netmod.Word{At: in.Word, Value: now})
	}
	return words, true
}

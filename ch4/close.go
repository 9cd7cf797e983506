package ch4

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/methane/methane/internal/fault"
)

// A communicator ends in three steps. Close shuts the user context. When the last hold
// goes, the failure queries of peers are answered. When the last op has ended too, its
// context id and its references to address tables are released.

// Hold keeps the other contexts and the regions of c working until Release, even if it is
// closed meanwhile. It fails if an operation on the given context would.
func (c *Comm) Hold(offset ContextOffset) error {
	c.dev.lock()
	defer c.dev.unlock()
	if c.closed {
		offset = user // which other holds do not keep open
	}
	err := c.refuses(offset)
	if err == nil {
		c.holds++
	}
	return err
}

// Release undoes Hold.
func (c *Comm) Release() {
	c.dev.lock()
	c.unhold()
	c.finishRelease()
	c.dev.unlock()
}

func (c *Comm) unhold() {
	c.holds--
	if c.closed {
		c.continueClose(nil)
	}
}

// Close starts no more operations, and frees c once those under way have ended. It
// returns a [*Leaks] if messages were waiting to be received.
func (c *Comm) Close() error {
	c.dev.lock()
	defer c.dev.unlock()
	var leaks Leaks
	c.close(&leaks)
	c.finishRelease()
	return leaks.orNil()
}

// finishRelease has the regions of a released communicator unmapped before the caller returns.
func (c *Comm) finishRelease() {
	if c.released {
		c.dev.engine.FinishDeferred()
	}
}

func (c *Comm) close(leaks *Leaks) {
	if !c.closed {
		c.closed = true
		c.shut(errCommClosed)
		c.continueClose(leaks)
	}
}

// continueClose takes the steps that have become possible.
func (c *Comm) continueClose(leaks *Leaks) {
	c.dropUnexpected(leaks)
	if c.holds == 0 {
		c.answerQueries()
		c.releaseIfIdle()
	}
}

func (c *Comm) dropUnexpected(leaks *Leaks) {
	c.dropUnexpectedIf(func(h header) bool {
		e := h.envelope
		if e.Offset() == user && leaks != nil && c.bound && !h.peer.Dead() {
			leaks.add("message", c, "from", e.Source()-c.remote.Start, e.Tag())
		}
		return c.refuses(e.Offset()) != nil
	})
}

func (c *Comm) releaseIfIdle() {
	d := c.dev
	if len(c.pending) > 0 || c.holds > 0 || c.released {
		return
	}
	c.released = true
	c.releaseRegions()
	d.comms.remove(c)
	if c.bound {
		d.conns.Release(c.members)
	}
	d.engine.Broadcast()
}

// Disconnect closes c, waits for its operations to end, and then for the goodbyes to
// the jobs that no other communicator uses. An operation that the peer will never
// match ends when the peer closes c, and is reported in a [*Leaks].
func (c *Comm) Disconnect(ctx context.Context) error {
	d := c.dev
	d.lock()
	defer d.unlock()
	var leaks Leaks
	d.engine.Poll() // what this rank has sent to itself still counts
	c.close(&leaks)
	// These are leaks if the peer leaves without matching them, which it may have done already.
	var open []Request
	for _, o := range d.ops.all {
		if o.comm == c && o.state == opDone && o.waiter == nil && o.tag.Offset() == user {
			open = append(open, o.request())
		}
	}
	for o := range c.unfinished {
		o.querySenders()
		switch {
		case o.tag.Offset() != user:
		case o.state == opClaimed, o.state == opPosted && o.peer == d.self: // nothing can complete it
			leaks.addOp(o)
			o.abort(errCommClosed)
		default:
			open = append(open, o.request())
		}
	}
	err := d.engine.Until(ctx, func() bool { return c.released && d.conns.Settled(c.members) })
	d.engine.FinishDeferred() // the unmapping of its regions and links
	for _, r := range open {
		if r.is(opDone) && HasLeft(r.op.err) {
			leaks.addOp(r.op)
		}
	}
	return cmp.Or(err, leaks.orNil())
}

// Close finalizes the device. It fails what is under way, and says goodbye to every
// peer that was talked to, which needs no help from the peer's program. If ctx ends
// first, the remaining peers see a death. A [*Leaks] reports what was left behind.
func (d *Device) Close(ctx context.Context) error {
	d.lock()
	if d.closing {
		d.unlock()
		return nil
	}
	d.engine.Poll() // what this rank has sent to itself still counts
	d.closing = true
	var leaks Leaks
	for _, o := range d.ops.all {
		if o.state != opFree && o.waiter == nil && o.tag.Offset() == user && o.comm.revoked == nil {
			leaks.addOp(o)
		}
		o.abort(ErrSessionClosed)
	}
	for c := range d.comms.all {
		c.close(&leaks)
	}
	d.conns.Finalize()
	err := d.engine.Until(ctx, func() bool { return d.conns.Finalized() && d.transfers == 0 })
	if err != nil {
		_, open := d.conns.Count()
		err = fmt.Errorf("%d peers did not answer the goodbye: %w", open, err)
	}
	d.unlock()

	d.shutDown()
	d.lock()
	defer d.unlock()
	for o := range d.unfinished {
		if o.state == opDirect { // the transports have let go without a word
			o.complete(ErrSessionClosed)
		}
	}
	return cmp.Or(err, leaks.orNil())
}

// Leaks is the error of a close that found operations left behind. The close has
// taken place all the same.
type Leaks struct {
	first []string
	more  int
}

func (l *Leaks) Unwrap() error { return fault.Request }

func (l *Leaks) Error() string {
	text := strings.Join(l.first, "\n")
	if l.more > 0 {
		text += fmt.Sprintf("\nand %d more", l.more)
	}
	return text
}

// add notes a leak. Its direction is "to" or "from" the rank, which is ProcNull if it has no peer.
func (l *Leaks) add(what string, c *Comm, direction string, rank int, tag Tag) {
	const shown = 10
	if len(l.first) == shown {
		l.more++
		return
	}
	if rank != ProcNull {
		what += fmt.Sprintf(" %s %s %s", direction, spell("rank", rank), spell("tag", int(tag)))
	}
	l.first = append(l.first, "leaked "+what+" on "+c.name)
}

// spell words a rank or a tag. Their wildcards have the same value.
func spell(noun string, n int) string {
	if n == AnySource {
		return "any " + noun
	}
	return fmt.Sprint(noun, " ", n)
}

func (l *Leaks) addOp(o *op) {
	direction := "from"
	if o.kind.sends() {
		direction = "to"
	}
	l.add(o.name()+" request", o.comm, direction, o.rank, o.tag)
}

func (l *Leaks) orNil() error {
	if l.first == nil {
		return nil
	}
	return new(*l)
}

package ch4

import (
	"cmp"
	"context"
	"time"

	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
)

// A caller that reaches a member through shared memory alone has no operation that the member's death
// or a revocation would fail. So it asks.

// TagUnsent is a tag that no message has. A probe for it can only fail.
var TagUnsent = Service.Tag(4)

// Reaches returns the error that a receive from a member would fail with at once, if any. It does not poll.
func (c *Comm) Reaches(member int) error {
	c.dev.lock()
	defer c.dev.unlock()
	if p := c.knownPeer(member); p != nil && p.ready && !p.GoneFor(0) && c.err == nil && !c.anyClosed && !c.dev.closing {
		return nil
	}
	o := c.startProbe(opProbe, member, TagUnsent, nil)
	if o.state == opPosted {
		o.abort(nil)
	}
	_, err := o.collect()
	return err
}

// AwaitStep returns when done reports that a member has ended a step which it is in the middle of.
// Such a step waits for nothing, and its end wakes nobody. So a long wait looks at growing intervals.
func (c *Comm) AwaitStep(ctx context.Context, member int, done func() bool) error {
	var start time.Duration
	for b := c.dev.Backoff(); !done(); {
		if b.Wait() {
			continue
		}
		now := spin.Clock()
		if start == 0 {
			start = now
		}
		if now-start < tune.SpinTime {
			continue
		}
		if err := cmp.Or(ctx.Err(), c.Reaches(member)); err != nil && !done() {
			return err
		}
		time.Sleep(min((now-start)/8, 10*tune.Takeover))
	}
	return nil
}

package ch4

import (
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// The watchdog is a timer that ages the operations which wait. It runs only while one of them
// has a step left, so an idle rank does not pay for it. At each age, in periods:
//
//	any                     an unmatched collective gets its mismatch probe (hook.go)
//	tune.QueryAge           a receive sends its senders a failure query (query.go)
//	from then on            a wildcard fails if no other process can send any more
//	tune.SelfSendGrace more it does so even if this process could still send to itself

var errNobodyLeft = fault.ProcFailed.Errorf("every rank that could send has failed, finalized or closed the communicator")

type watchdog struct {
	timer *time.Timer
	armed bool
}

// armWatchdog makes the watchdog run within a period.
func (d *Device) armWatchdog() {
	switch {
	case d.watchdog.armed:
	case d.watchdog.timer == nil:
		d.watchdog.timer = time.AfterFunc(tune.WatchdogPeriod, d.runWatchdog)
	default:
		d.watchdog.timer.Reset(tune.WatchdogPeriod)
	}
	d.watchdog.armed = true
}

// runWatchdog takes the lock.
func (d *Device) runWatchdog() {
	d.lock()
	defer d.unlock()
	d.watchdog.armed = false
	verdicts := map[*Comm]error{} // of noSenderLeft, which visits every member
	for o := range d.unfinished() {
		o.suspect()
		c := o.comm
		switch {
		case !o.waitsUnseen() || o.peer == nil && !o.needsAllSenders():
		case int(o.age) < tune.QueryAge:
			o.age++
			if int(o.age) == tune.QueryAge {
				o.querySenders()
			}
			d.armWatchdog()
		case o.peer == nil:
			if _, known := verdicts[c]; !known {
				verdicts[c] = c.noSenderLeft(o.senders())
			}
			o.ageWildcard(verdicts[c])
		}
	}
}

// ageWildcard takes the verdict of noSenderLeft. If this process is a possible sender itself,
// another goroutine may be about to send. It is given some time, which counts only while the
// program waits for the receive or tests it.
func (o *op) ageWildcard(why error) {
	c := o.comm
	if why == nil || o.staysPosted() && HasLeft(why) {
		return
	}
	if c.closed || !o.senders().Has(c.me) || int(o.age) >= tune.QueryAge+tune.SelfSendGrace {
		o.abort(why)
		return
	}
	if o.waiter != nil || o.tested || o.extra != nil && o.extra.done != nil {
		o.age++
		o.tested = false
	}
	c.dev.armWatchdog()
}

// noSenderLeft returns the error of a wildcard if a span has other members and none of them can
// send any more, or else nil.
func (c *Comm) noSenderLeft(span Span) error {
	if span.Size == 1 && span.Has(c.me) && !c.closed {
		return nil
	}
	why := errNobodyLeft
	for member := span.Start; member < span.Start+span.Size; member++ {
		if c.reachable(member) != nil && c.flags[member]&memberClosed == 0 {
			return nil
		}
		if p := c.knownPeer(member); p != nil && p.Unreachable() {
			why = p.Err()
		}
	}
	return why
}

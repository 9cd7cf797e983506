package ch4

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/shortage"
)

// A peer is unreachable if it lives, for all that is known, and no link to it can be had: one
// side is out of descriptors, say, or lacks the other's netmod. That is fault.Transport and not
// a death, and it is for good, so that no later message can take the place of one that failed.
//
// The peer may be waiting for us, so it must hear of this. The side that gives up tells it
//
//   - on the control socket, if there is one;
//   - or else in a call that is made with a spare descriptor;
//   - or else through the launcher, which a rank asks whenever its own call is not answered.

// giveUp declares a peer unreachable. It expects the lock held.
func (p *peer) giveUp(cause error) {
	p.unreachable = shortage.Explain(cause)
	why := p.unreachable
	if !errors.Is(why, fault.Transport) {
		why = fault.Transport.Errorf("%w", why)
	}
	p.lose(why, false)
}

// A peerError is the text of a failure in the peer's process, which the peer knows of.
type peerError string

func (e peerError) Error() string { return string(e) }

// errorForPeer words a failure in this process for another.
func (d *Device) errorForPeer(err error) peerError {
	if theirs, ok := errors.AsType[peerError](err); ok {
		return theirs
	}
	text := strings.TrimPrefix(shortage.Explain(err).Error(), fault.Transport.Error()+": ") // the peer adds the class
	return peerError(fmt.Sprintf("rank %d on %s: %s", d.cfg.Rank, d.hostname, text))
}

// announceFailure tells the peer why this call is given up. The lock is not held.
func (c call) announceFailure(cause error) {
	d := c.dev
	reason := d.errorForPeer(cause)
	ctx, cancel := context.WithTimeout(d.life, shortage.Patience)
	defer cancel()
	if c.callWithSpare(ctx, reason) != nil && c.table == d.self.table && d.cfg.GiveUp != nil {
		_ = d.cfg.GiveUp(int(c.name.Rank), string(reason)) // without its launcher the job is over
	}
}

func (c call) callWithSpare(ctx context.Context, reason peerError) error {
	d := c.dev
	d.spareTurn.Lock()
	defer d.spareTurn.Unlock()
	d.spareSocket.Release()
	defer d.spareSocket.Keep() //nolint:errcheck // without it, the launcher is told
	conn, err := control.Dial(ctx, c.secret, c.locate)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	if err := conn.Send(hello{Name: d.self.name, Refusal: refuseBroken, Reason: reason}); err != nil {
		return err
	}
	return conn.Read(new(hello)) // so it knows before this process can end
}

// gaveUp returns the reason that the peer has left with the launcher, or nil. The lock is not held.
func (c call) gaveUp() error {
	if d := c.dev; c.table == d.self.table && d.cfg.GaveUp != nil {
		if reason := d.cfg.GaveUp(int(c.name.Rank)); reason != "" {
			return peerError(reason)
		}
	}
	return nil
}

var errEnded = fmt.Errorf("%w: its launcher has seen it end", control.ErrUnreachable)

// open dials the peer. It waits for one that does not answer, unless that has given up on us,
// or has ended: whatever listens at its address then is a stranger.
func (c call) open() (*control.Conn, error) {
	ctx, cancel := context.WithCancelCause(c.dev.life)
	defer cancel(nil)
	c.dev.workers.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-time.After(shortage.Patience):
				if reason := c.gaveUp(); reason != nil {
					cancel(reason)
				} else if c.launcherSawEnd() {
					cancel(errEnded)
				}
			case <-ctx.Done():
			}
		}
	})
	conn, err := control.Dial(ctx, c.secret, c.locate)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, control.ErrUnreachable):
		if reason := c.gaveUp(); reason != nil {
			err = reason
		} else if errors.Is(err, syscall.EAGAIN) && c.launcherKnows() && !c.launcherSawEnd() {
			err = errCallAgain // its queue of callers is full, as when it is stopped
		}
	}
	return conn, err
}

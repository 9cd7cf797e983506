package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/tune"
)

// Dialing has a goroutine of its own. It opens a control socket, runs the caller's side of the
// handshake, and then stays to read that socket. It tries again while the peer is busy, and while
// a shortage of descriptors is easing. Any other failure decides the peer's fate:
//
//	nothing listens at the peer's address, or its host is silent   it has died or finalized
//	anything else, such as a listener that never answers           it is unreachable
//
// Except for dial and newCall, the functions here are called without the lock.

// A call is one attempt to connect, which the peer's own call may overtake.
type call struct {
	*Conn
	rank   int
	number uint32 // the Conn's attempt
	began  uint64 // a tick
	target control.Target
}

var (
	errCallAgain = errors.New("call again")
	errEnded     = fmt.Errorf("%w: its launcher has seen it end", control.ErrUnreachable)
)

func (c *Conn) newCall() call {
	m, rank, addrs := c.manager, c.process.Name.Rank, c.addrs
	target := control.Target{
		Secret: control.Secret(c.table.Secret).For(rank),
		Locate: func() ([]netip.AddrPort, error) { return addrs, nil },
	}
	if !c.OtherJob() {
		target.Locate = func() ([]netip.AddrPort, error) { return m.cfg.Locate(int(rank)) }
		target.Vouched = true // see open
	}
	return call{Conn: c, rank: int(rank), number: c.attempt, began: m.Tick(), target: target}
}

func (c *Conn) dial() {
	m := c.manager
	if m.life.Err() != nil {
		return
	}
	c.attempt++
	c.setState(Dialing)
	// If the peer is about to call too, and its call would win, a link made now would be wasted.
	call, yields := c.newCall(), c.expectsCall && c.peerWins()
	m.dialers.Go(func() {
		if yields {
			control.Sleep(m.life, tune.CallerGrace)
		}
		call.run()
	})
}

// overtaken reports whether the call is no longer needed. It expects the lock held.
func (c call) overtaken() bool { return c.attempt != c.number }

func (c call) wanted() bool {
	c.manager.engine.Lock()
	defer c.manager.engine.Unlock()
	return !c.overtaken()
}

func (c call) run() {
	var backoff control.Backoff
	for short := false; ; backoff.Wait(c.manager.life) {
		err := c.try(short)
		if err == nil {
			return
		}
		if !errors.Is(err, errCallAgain) && !shortage.Open.Again(err) {
			c.fail(err)
			return
		}
		short = short || shortage.Is(err)
	}
}

// try calls once. If that goes through, it returns when the connection has ended.
func (c call) try(short bool) error {
	endTurn := func() {}
	if short {
		endTurn = takeTurn(&c.manager.turn)
	}
	defer endTurn()
	if !c.wanted() {
		return nil
	}
	raw, err := c.open()
	if err != nil {
		return err
	}
	return c.manager.serve(raw, func(s *socket) (*Conn, error) {
		defer endTurn()
		return c.sayHello(s)
	})
}

// takeTurn makes the calls that have run short of descriptors go one at a time. Together, each would
// take some of those that are left, and none would get enough. A turn also ends by itself, since the
// peer may be stopped.
func takeTurn(turn *sync.Mutex) (end func()) {
	turn.Lock()
	end = sync.OnceFunc(turn.Unlock)
	time.AfterFunc(tune.DialTurn, end)
	return end
}

// open returns a control socket to the peer. One that does not answer may only be stopped, so
// open waits while a launcher vouches for it:
//
//   - mpiexec does until the peer has exited, or has finalized and so let go of its address;
//   - another launcher ends the job at a death, but tells of no finalize, so that wait has a long limit;
//   - none does for another job, so [control.Target.Dial] gives up by itself.
func (c call) open() (*control.Conn, error) {
	m, start := c.manager, time.Now()
	ctx, cancel := context.WithCancelCause(m.life)
	defer cancel(nil)
	m.dialers.Go(func() {
		for control.Sleep(ctx, tune.ShortageTimeout) {
			switch waited := time.Since(start); {
			case c.peerGaveUp() != nil, c.exited(), waited > tune.AnswerTimeout && c.finalized():
				cancel(errEnded)
			case waited > tune.StoppedRankTimeout && !c.OtherJob() && !c.launcherTells():
				cancel(fmt.Errorf("%w within %v (METHANE_TUNE_STOPPED_RANK_TIMEOUT)",
					control.ErrNoAnswer, tune.StoppedRankTimeout))
			}
		}
	})
	raw, err := c.target.Dial(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if errors.Is(err, control.ErrUnreachable) {
		err = cmp.Or(c.peerGaveUp(), err)
	}
	return raw, err
}

// launcherTells reports whether a launcher can be asked how and whether the peer has ended.
func (c call) launcherTells() bool { return !c.OtherJob() && c.manager.cfg.Exited != nil }

func (c call) exited() bool    { return c.launcherTells() && c.manager.cfg.Exited(c.rank) }
func (c call) finalized() bool { return c.launcherTells() && c.manager.cfg.Finalized(c.rank) }

// peerGaveUp returns the reason that the peer's tellPeer has left with the launcher, or nil.
func (c call) peerGaveUp() error {
	if gaveUp := c.manager.cfg.GaveUp; gaveUp != nil && !c.OtherJob() {
		if reason := gaveUp(c.rank); reason != "" {
			return RemoteError(reason)
		}
	}
	return nil
}

// fail decides the fate of a peer that cannot be called.
func (c call) fail(err error) {
	m := c.manager
	absent := errors.Is(err, control.ErrUnreachable)
	// A launcher that cannot be asked would have ended this process too, had the rank died.
	finalized := absent && !c.OtherJob() && (m.cfg.Finalized == nil || m.cfg.Finalized(c.rank))
	if !absent && !isRemote(err) && c.wanted() {
		c.tellPeer(m.ErrorForPeer(err))
	}
	m.engine.Lock()
	defer m.engine.Unlock()
	switch {
	case c.overtaken():
	case finalized:
		c.lose(left, ErrFinalized)
	case !absent:
		c.giveUp(err)
	case !c.OtherJob() || c.expectsCall:
		c.lose(dead, fault.ProcFailed.Errorf("%w", err))
	default:
		c.lose(left, fault.ProcFailed.Errorf("it has finalized or died: %w", err))
	}
}

// tellPeer tells a peer, which may be waiting for this process, why the call is given up. The
// usual reason is a shortage of descriptors, so it calls with one that is kept for this purpose.
// Failing that, it records the reason with the launcher.
func (c call) tellPeer(reason RemoteError) {
	m := c.manager
	ctx, cancel := context.WithTimeout(m.life, tune.ShortageTimeout)
	defer cancel()
	m.spareMu.Lock()
	m.spare.Release()
	raw, err := c.target.Dial(ctx)
	if err == nil {
		context.AfterFunc(ctx, raw.Close)
		// Reading the reply makes sure that the peer knows before this process can end.
		ours := hello{Process: m.self.process, Refusal: refuseBroken, Reason: reason}
		err = errors.Join(raw.Send(ours), raw.Read(new(hello)))
		raw.Close()
	}
	_ = m.spare.Keep() // without it, the next peer is told through the launcher
	m.spareMu.Unlock()
	if err != nil && !c.OtherJob() && m.cfg.GiveUp != nil {
		_ = m.cfg.GiveUp(c.rank, string(reason)) // without its launcher the job is over
	}
}

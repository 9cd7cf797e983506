package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/methane/methane/internal/clofork"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/tune"
)

// A Target is a listener to call.
type Target struct {
	Secret Secret
	// Locate returns its addresses for other hosts. It is called only if the listener is not on this one.
	Locate func() ([]netip.AddrPort, error)
	// Vouched says that the caller has reason to believe that the listener's process lives. The
	// caller then ends the context when it stops believing that.
	Vouched bool
}

var (
	// ErrUnreachable means that nothing that knows the secret is listening, or that its host is silent.
	ErrUnreachable = errors.New("not reachable")
	// ErrNoAnswer means that something listens and says nothing. That is no sign of a death.
	ErrNoAnswer = errors.New("its address takes calls and does not answer them")
)

// Dial connects to the listener: on this host if it is here, and otherwise at whichever of its
// addresses answers first. It waits out a shortage of descriptors.
//
// A listener that does not answer may be stopped, or a stranger who has taken an address that fell
// free. Dial waits for it without limit if it is vouched for: by the caller, or by the kernel,
// which tells who listens on this host. Otherwise it gives [ErrNoAnswer] after [tune.AnswerTimeout].
func (t Target) Dial(ctx context.Context) (conn *Conn, err error) {
	// This is not Retry, because a socket alone is no progress: its handshake may undo it.
	err = shortage.Open.Repeat(ctx, func() error {
		conn, err = t.dialOnce(ctx)
		return err
	})
	return conn, err
}

func (t Target) dialOnce(ctx context.Context) (*Conn, error) {
	conn, err := t.call(ctx, "unix", socketPath(t.Secret.socketName()))
	if !errors.Is(err, ErrUnreachable) {
		return conn, err
	}
	addrs, err := t.Locate()
	if err == nil {
		addrs, err = elsewhere(addrs)
	}
	if err != nil {
		return nil, err
	}
	if len(addrs) == 0 {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, syscall.ECONNREFUSED)
	}
	return t.race(ctx, addrs)
}

// race calls all the addresses at once.
func (t Target) race(ctx context.Context, addrs []netip.AddrPort) (*Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conns := make([]*Conn, len(addrs))
	errs := make([]error, len(addrs))
	var calls sync.WaitGroup
	for i, addr := range addrs {
		calls.Go(func() {
			if conns[i], errs[i] = t.call(ctx, "tcp", addr.String()); errs[i] == nil {
				cancel()
			}
		})
	}
	calls.Wait()
	conns = slices.DeleteFunc(conns, func(conn *Conn) bool { return conn == nil })
	if len(conns) == 0 {
		return nil, slices.MaxFunc(errs, func(a, b error) int { return weight(a) - weight(b) })
	}
	for _, loser := range conns[1:] {
		loser.Close()
	}
	return conns[0], nil
}

// weight orders the failures at a listener's addresses: a listener that has taken the call says
// more than a host's refusal, and that says more than a host's silence.
func weight(err error) int {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return 1
	case errors.Is(err, ErrUnreachable), errors.Is(err, context.DeadlineExceeded):
		return 0
	}
	return 2
}

// call tries one address until that gives a result.
func (t Target) call(ctx context.Context, network, address string) (*Conn, error) {
	dialer := net.Dialer{Timeout: tune.HostTimeout, KeepAliveConfig: keepAlive, Control: clofork.Control}
	// A crowded listener hangs up on some callers. Something else that always does is a stranger.
	const maxHangUps = 50
	// One attempt counts for at most half of the limit, in case it was this process that was stopped.
	attemptLimit := tune.AnswerTimeout / 2
	var backoff Backoff
	for hangUps, waited := 0, time.Duration(0); waited < 2*attemptLimit; {
		start, vouched, ours := time.Now(), t.Vouched, false
		socket, err := dialer.DialContext(ctx, network, address)
		if err == nil {
			ours = sameUser(socket)
			vouched = ours || vouched && network == "tcp"
			if !vouched {
				_ = socket.SetDeadline(time.Now().Add(attemptLimit)) // fails only if it is closed
			}
			stop := context.AfterFunc(ctx, func() { socket.Close() })
			err = authenticateListener(socket, t.Secret, ourTerms)
			if stop() && err == nil {
				return &Conn{socket: socket}, nil
			}
			socket.Close()
		}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case shortage.Is(err):
			return nil, errors.Unwrap(err) // the socket's name would only be in the way
		case isIncompatible(err), errors.Is(err, syscall.ENOBUFS), errors.Is(err, syscall.ENOMEM):
			return nil, err // no sign that it has gone
		case errors.Is(err, syscall.EAGAIN): // the listener's queue is full
		case socket != nil && errors.Is(err, os.ErrDeadlineExceeded):
		case HungUp(err) && ours: // once it has ended, the call is refused
		case HungUp(err) && hangUps < maxHangUps:
			hangUps++
		default:
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		backoff.Wait(ctx)
		if !vouched {
			waited += min(time.Since(start), attemptLimit)
		}
	}
	return nil, fmt.Errorf("%w within %v (METHANE_TUNE_ANSWER_TIMEOUT): "+
		"the process is stopped, or has ended and another listens there", ErrNoAnswer, tune.AnswerTimeout)
}

// HungUp reports whether an error says that the other end closed the socket.
func HungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// A Backoff spaces out the attempts to reach a process that is alive but not ready.
type Backoff struct{ pause time.Duration }

// Wait pauses a little longer than the last time, or until the context ends.
func (b *Backoff) Wait(ctx context.Context) {
	b.pause = min(max(2*b.pause, 500*time.Microsecond), 100*time.Millisecond)
	Sleep(ctx, b.pause)
}

// Sleep pauses, and reports whether it has done so to the end before the context ended.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

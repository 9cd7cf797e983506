package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/methane/methane/internal/clofork"
	"github.com/methane/methane/internal/shortage"
)

// ErrUnreachable means that nothing that knows the secret is listening.
var ErrUnreachable = errors.New("not reachable")

// Dial connects to the listener with the given secret: on this host if it is here,
// and otherwise at whichever of the addresses that locate returns answers first.
// It waits for a listener that is busy or stopped, but on this host, for no more than
// [HostTimeout] unless that is known to be this user's: anybody can take a name that has
// fallen free. It also waits out a shortage of descriptors.
func Dial(ctx context.Context, secret Secret, locate func() ([]netip.AddrPort, error)) (*Conn, error) {
	for {
		// This is not Retry, because a socket alone is no progress: its handshake may undo it.
		conn, err := dial(ctx, secret, locate)
		if !shortage.Open.Again(err) {
			return conn, shortage.Explain(err)
		}
		if err := shortage.Open.Pause(ctx); err != nil {
			return nil, err
		}
	}
}

func dial(ctx context.Context, secret Secret, locate func() ([]netip.AddrPort, error)) (*Conn, error) {
	conn, err := call(ctx, "unix", socketPath(secret.socketName()), secret)
	if !errors.Is(err, ErrUnreachable) || errors.Is(err, syscall.EAGAIN) { // with a full queue, it is on this host
		return conn, err
	}
	addrs, err := locate()
	if err == nil {
		addrs, err = elsewhere(addrs)
	}
	if err != nil {
		return nil, err
	}
	if len(addrs) == 0 {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, syscall.ECONNREFUSED)
	}
	return race(ctx, secret, addrs)
}

func race(ctx context.Context, secret Secret, addrs []netip.AddrPort) (winner *Conn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		conn *Conn
		err  error
	}
	results := make(chan result)
	for _, addr := range addrs {
		go func() {
			conn, err := call(ctx, "tcp", addr.String(), secret)
			results <- result{conn, err}
		}()
	}
	for range addrs {
		switch r := <-results; {
		case r.err != nil:
			if err == nil || weight(r.err) > weight(err) {
				err = r.err
			}
		case winner == nil:
			winner = r.conn
			cancel()
		default:
			r.conn.Close()
		}
	}
	if winner != nil {
		return winner, nil
	}
	return nil, err
}

// weight orders the failures at a listener's addresses: an answer from the listener says more
// than its host's refusal, and that says more than silence.
func weight(err error) int {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return 1
	case errors.Is(err, ErrUnreachable), errors.Is(err, context.DeadlineExceeded):
		return 0
	}
	return 2
}

// call tries one address.
func call(ctx context.Context, network, address string, secret Secret) (*Conn, error) {
	dialer := net.Dialer{Timeout: HostTimeout, KeepAliveConfig: keepAlive, Control: clofork.Control}
	// A crowded listener hangs up on some callers. Something else that always does is a stranger.
	const maxHangUps = 50
	var backoff Backoff
	for hangUps, giveUp := 0, time.Now().Add(HostTimeout); ; {
		socket, err := dialer.DialContext(ctx, network, address)
		ours := err == nil && sameUser(socket)
		if err == nil {
			if network == "unix" && !ours {
				_ = socket.SetDeadline(giveUp) // fails only if it is closed
			}
			stop := context.AfterFunc(ctx, func() { socket.Close() })
			if err = greetListener(socket, secret, WireVersion); stop() && err == nil {
				if err = settle(socket); err == nil {
					return &Conn{socket: socket}, nil
				}
			}
			socket.Close()
		}
		_, wrongVersion := errors.AsType[*VersionError](err)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case shortage.Is(err):
			return nil, os.NewSyscallError("socket", shortage.Cause(err))
		case wrongVersion, errors.Is(err, syscall.ENOBUFS), errors.Is(err, syscall.ENOMEM): // no sign that it has gone
			return nil, err
		case errors.Is(err, syscall.EAGAIN) && time.Now().Before(giveUp): // the listener's queue is full
		case HungUp(err) && ours: // once it has ended, the call is refused
		case HungUp(err) && hangUps < maxHangUps:
			hangUps++
		default:
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		backoff.Wait(ctx)
	}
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

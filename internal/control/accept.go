package control

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/methane/methane/internal/clofork"
	"github.com/methane/methane/internal/shortage"
)

// acceptRetry is the pause after a failed accept, which keeps a lasting error from taking a core.
const acceptRetry = 10 * time.Millisecond

func listen(network, address string) (listener net.Listener, err error) {
	ctx, config := context.Background(), net.ListenConfig{KeepAliveConfig: keepAlive, Control: clofork.Control}
	err = shortage.Open.Retry(ctx, func() error {
		listener, err = config.Listen(ctx, network, address)
		return err
	})
	return listener, err
}

// An acceptor takes a listener's callers. A caller cannot tell a listener that is out of
// descriptors from one that is busy, and would wait for ever. So the acceptor keeps a spare
// one, with which callers are heard one at a time.
type acceptor struct {
	listener net.Listener
	serve    func(caller net.Conn, short error) // see Conn.Shortage
	spare    shortage.Spare
}

// startAcceptor takes the spare descriptor, and adds the acceptor's goroutine to a group. That
// goroutine ends when the listener is closed.
func startAcceptor(group *sync.WaitGroup, listener net.Listener, serve func(caller net.Conn, short error)) {
	a := &acceptor{listener: listener, serve: serve}
	_ = a.spare.Keep() // or run does
	group.Go(a.run)
}

func (a *acceptor) run() {
	defer a.spare.Release()
	for {
		caller, err := a.accept()
		clofork.SetOn(caller)
		short := a.spare.Keep()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptRetry)
		default:
			a.serve(caller, short)
		}
	}
}

func (a *acceptor) accept() (net.Conn, error) {
	if a.spare.Keep() == nil {
		a.setDeadline(time.Time{})
		if caller, err := a.listener.Accept(); !shortage.Is(err) {
			return caller, err
		}
		a.spare.Release()
	}
	// The kernel reports a shortage even if nobody calls, and the free place must not be left open.
	a.setDeadline(time.Now().Add(time.Millisecond))
	return a.listener.Accept()
}

func (a *acceptor) setDeadline(t time.Time) {
	_ = a.listener.(interface{ SetDeadline(time.Time) error }).SetDeadline(t) // fails only if it is closed
}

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
	ctx := context.Background()
	config := net.ListenConfig{KeepAliveConfig: keepAlive, Control: clofork.Control}
	err = shortage.Open.Retry(ctx, func() error {
		listener, err = config.Listen(ctx, network, address)
		return err
	})
	return listener, err
}

// startAccepting adds a goroutine to a group that accepts callers until the listener is closed.
//
// A caller cannot tell a listener that is out of descriptors from one that is busy, and would
// wait for ever. So a spare descriptor is kept, with which callers are accepted one at a time.
// For those, serve is also given the shortage (see [Conn.Shortage]).
func startAccepting(group *sync.WaitGroup, listener net.Listener, serve func(caller net.Conn, short error)) {
	var spare shortage.Spare
	_ = spare.Keep() // accept tries again
	group.Go(func() {
		defer spare.Release()
		for {
			caller, err := accept(listener, &spare)
			clofork.SetOn(caller)
			short := spare.Keep()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(acceptRetry)
			default:
				serve(caller, short)
			}
		}
	})
}

func accept(listener net.Listener, spare *shortage.Spare) (net.Conn, error) {
	timed := listener.(interface{ SetDeadline(time.Time) error }) // which fails only if it is closed
	if spare.Keep() == nil {
		_ = timed.SetDeadline(time.Time{})
		if caller, err := listener.Accept(); !shortage.Is(err) {
			return caller, err
		}
		spare.Release()
	}
	// The kernel reports a shortage even if nobody calls. The wait is short, so that the
	// spare's place is taken back before another goroutine opens a descriptor there.
	_ = timed.SetDeadline(time.Now().Add(time.Millisecond))
	return listener.Accept()
}

package control

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/methane/methane/internal/shortage"
)

// All of a user's processes share one queue of descriptors in flight, and the kernel does not
// serve it in order: on a crowded host, one of them may lose out for many seconds while it moves.
// So a process that has found the queue full, and then gets through, tells the others that it still
// moves: it listens for a second on a socket that is named after the present second.

// inFlight lets one goroutine at a time send files. Its first field is a lock that a context can
// give up waiting for, and guards the others.
var inFlight = struct {
	lock     chan struct{}
	failures uint
	shown    int64 // the last second in which this process has shown a success
}{lock: make(chan struct{}, 1)}

// SendWhenRoom is like Send, but waits while too many descriptors are in flight.
func (c *Conn) SendWhenRoom(ctx context.Context, value any, files ...*os.File) error {
	if len(files) == 0 {
		return c.Send(value)
	}
	select {
	case inFlight.lock <- struct{}{}:
		defer func() { <-inFlight.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	const failuresPerCheck = 16
	return shortage.InFlight.Retry(ctx, func() error {
		err := c.Send(value, files...)
		if err == nil && inFlight.failures > 0 {
			showSuccess()
		}
		if shortage.Is(err) {
			inFlight.failures++
			if inFlight.failures%failuresPerCheck == 0 && othersSucceed() {
				shortage.InFlight.Moved()
				shortage.Open.Moved() // the calls that wait here will free descriptors too
			}
		}
		return err
	})
}

func successPath(second int64) string {
	return socketPath(fmt.Sprintf("moved-%d-%d", os.Geteuid(), second))
}

func showSuccess() {
	now := time.Now().Unix()
	if inFlight.shown == now {
		return
	}
	inFlight.shown = now
	if marker, err := net.Listen("unix", successPath(now)); err == nil { // or another process has it
		time.AfterFunc(time.Second, func() { marker.Close() })
	}
}

func othersSucceed() bool {
	now := time.Now().Unix()
	for _, second := range []int64{now, now - 1} {
		if marker, err := net.Dial("unix", successPath(second)); err == nil {
			genuine := sameUser(marker)
			marker.Close()
			if genuine {
				return true
			}
		}
	}
	return false
}

package dynamic

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// Accept waits for a client, and is collective over c. Only the root reads l. A client
// that dies, stalls or sends garbage during the handshake is passed over.
func Accept(ctx context.Context, c *coll.Comm, root int, l *Listener) (*ch4.Comm, error) {
	return join(ctx, c, "accept", root, nil, func() channel {
		if l == nil {
			return failedChannel{fault.Port.Errorf("the root has no listener")}
		}
		return &acceptor{listener: l}
	})
}

// An acceptor is the channel of the listening side.
type acceptor struct {
	listener *Listener
	conn     *control.Conn
	dropped  bool // the present caller has failed
}

var (
	errListenerClosed = fault.Closed.Errorf("the listener has been closed")
	errStalled        = errors.New("it has stalled")
)

func (*acceptor) leads() bool { return true }

func (a *acceptor) swap(ctx context.Context, mine parts) (theirs parts, err error) {
	first := a.conn == nil
	if first {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		select {
		case c := <-a.listener.callers:
			c.stopHangUpCheck()
			a.conn, theirs = c.conn, c.first
		case <-a.listener.open.Done():
			return nil, errListenerClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	// A handshake that has begun is short, and the client should not lose it to our deadline.
	extended, cancel := context.WithTimeoutCause(context.Background(), tune.HandshakeStall, errStalled)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(tune.HandshakeGrace):
			cancel()
		case <-extended.Done():
		}
	})()
	err = within(extended, a.conn, func() error {
		if !first {
			if err := a.conn.Read(&theirs); err != nil {
				return err
			}
		}
		return a.conn.Send(mine)
	})
	a.dropped = err != nil
	if a.dropped {
		return nil, fault.ProcFailed.Errorf("the client was lost: %w", err)
	}
	return theirs, nil
}

func (a *acceptor) end(err error) (again bool) {
	if a.conn != nil {
		a.conn.Close()
	}
	again = a.dropped || errors.Is(err, errMalformed)
	if again {
		a.listener.log.Info("passed over a client", zap.Error(err))
	}
	a.conn, a.dropped = nil, false
	return again
}

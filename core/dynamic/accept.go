package dynamic

import (
	"context"
	"errors"
	"fmt"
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
	return join(ctx, c, "accept", root, &acceptor{listener: l}, nil)
}

// An acceptor is the channel of the listening side.
type acceptor struct {
	listener *Listener
	conn     *control.Conn
}

var (
	errStalled    = errors.New("it has stalled")
	errClientLost = fault.ProcFailed.Errorf("the client was lost")
)

func (*acceptor) leads() bool { return true }

func (a *acceptor) swap(ctx context.Context, mine parts) (theirs parts, err error) {
	if a.conn == nil {
		if a.listener == nil {
			return nil, fault.Port.Errorf("the root has no listener")
		}
		if a.conn, theirs, err = a.listener.take(ctx); err != nil {
			return nil, err
		}
	}
	// A handshake that has begun is short, and the client should not lose it to our deadline.
	extended, cancel := context.WithTimeoutCause(context.Background(), tune.HandshakeStall, errStalled)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(tune.HandshakeGrace, cancel) })()
	err = within(extended, a.conn, func() error {
		if theirs == nil { // only the first round's come with the caller
			if err := a.conn.Read(&theirs); err != nil {
				return err
			}
		}
		return a.conn.Send(mine)
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errClientLost, err)
	}
	return theirs, nil
}

// passOver drops the client if a failure is only the client's, and reports whether it has. The
// handshake then starts again with the next.
func (a *acceptor) passOver(err error) bool {
	if !errors.Is(err, errClientLost) && !errors.Is(err, errMalformed) {
		return false
	}
	a.listener.session.Device.Logger().Info("passed over a client", zap.Error(err))
	a.end(err)
	return true
}

func (a *acceptor) end(error) {
	if a.conn != nil {
		a.conn.Close()
		a.conn = nil
	}
}

package dynamic

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// Connect waits until the port's owner accepts, and is collective over c. Only the root reads the
// port and the timeout, after which the call gives [fault.Port]. That counts from when the whole
// group has called, and 0 is none.
func Connect(
	ctx context.Context, c *coll.Comm, root int, port string, timeout time.Duration,
) (*ch4.Comm, error) {
	return join(ctx, c, "connect", root, &connector{port: port, timeout: timeout}, nil)
}

// A connector is the channel of the calling side.
type connector struct {
	port    string
	timeout time.Duration
	conn    *control.Conn
}

func (*connector) leads() bool { return false }

func (c *connector) swap(ctx context.Context, mine parts) (theirs parts, err error) {
	exchange := func() error {
		if err := c.conn.Send(mine); err != nil {
			return err
		}
		return c.conn.Read(&theirs)
	}
	if c.conn != nil {
		// The server is with us now. Giving up would leave it a communicator with nobody.
		extended, cancel := context.WithTimeoutCause(context.Background(), 2*tune.HandshakeStall, errStalled)
		defer cancel()
		if err := within(extended, c.conn, exchange); err != nil {
			return nil, fault.Port.Errorf("the server was lost during the handshake: %w", err)
		}
		return theirs, nil
	}
	p, err := parsePort(c.port)
	if err != nil {
		return nil, err
	}
	waiting := ctx
	if c.timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	target := control.Target{Secret: p.secret}
	target.Locate = func() ([]netip.AddrPort, error) { return p.addrs, nil }
	if c.conn, err = target.Dial(waiting); err == nil {
		err = within(waiting, c.conn, exchange)
	}
	switch {
	case err == nil:
		return theirs, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case waiting.Err() != nil:
		return nil, fault.Port.Errorf("its owner has not accepted within %v", c.timeout)
	case errors.Is(err, control.ErrUnreachable):
		return nil, fault.Port.Errorf("it is closed, or its host is %w", err)
	case control.HungUp(err):
		return nil, fault.Port.Errorf("it was closed before it accepted")
	}
	return nil, fault.Port.Errorf("%w", err)
}

func (c *connector) end(error) {
	if c.conn != nil {
		c.conn.Close()
	}
}

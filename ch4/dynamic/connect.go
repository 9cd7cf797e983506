package dynamic

import (
	"context"
	"errors"
	"net/netip"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/coll"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// Connect waits until the port's owner accepts, and is collective over c. Only the root
// reads the port.
func Connect(ctx context.Context, c *coll.Comm, root int, port string) (*ch4.Comm, error) {
	return connect(ctx, c, "connect", root, port)
}

func connect(ctx context.Context, c *coll.Comm, operation string, root int, text string) (*ch4.Comm, error) {
	return join(ctx, c, operation, root, func() channel {
		p, err := parsePort(text)
		if err != nil {
			return broken{err}
		}
		return &connector{port: p}
	})
}

// A connector is the channel of the calling side.
type connector struct {
	port port
	conn *control.Conn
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
		patient, cancel := context.WithTimeoutCause(context.Background(), 2*stallTime, errStalled)
		defer cancel()
		if err := within(patient, c.conn, exchange); err != nil {
			return nil, fault.Port.Errorf("the server was lost during the handshake: %w", err)
		}
		return theirs, nil
	}
	if c.conn, err = control.Dial(ctx, c.port.secret, func() ([]netip.AddrPort, error) { return c.port.addrs, nil }); err == nil {
		err = within(ctx, c.conn, exchange)
	}
	switch {
	case err == nil:
		return theirs, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, control.ErrUnreachable):
		return nil, fault.Port.Errorf("it is closed, or its host is %w", err)
	case control.HungUp(err):
		return nil, fault.Port.Errorf("it was closed before it accepted")
	}
	return nil, fault.Port.Errorf("%w", err)
}

func (c *connector) end(error) bool {
	if c.conn != nil {
		c.conn.Close()
	}
	return false
}

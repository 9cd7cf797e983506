package dynamic

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/coll"
	"github.com/methane/methane/ch4/session"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// A Listener is an open port, at which other groups may connect.
type Listener struct {
	port    string
	callers chan caller
	log     *zap.Logger
	open    context.Context
	shut    context.CancelFunc
	socket  *control.Listener
	disown  func()
}

// A caller has proved the port's secret, and has sent its group's cards.
type caller struct {
	conn         *control.Conn
	first        parts
	stopWatching func()
}

// Open opens a port, which other hosts can reach if otherHosts is set. It is local. The
// session closes the port at the latest.
func Open(s *session.Session, otherHosts bool) (_ *Listener, err error) {
	l := &Listener{callers: make(chan caller), log: s.Device.Logger()}
	l.open, l.shut = context.WithCancel(context.Background())
	p := port{secret: control.NewSecret()}
	if l.socket, err = control.Listen(p.secret, l.log, l.queue); err != nil {
		l.shut()
		return nil, fault.Port.Errorf("%w", err)
	}
	if otherHosts {
		p.addrs, err = l.socket.Expose()
	}
	if err != nil {
		err = fault.Port.Errorf("%w", err)
	} else {
		l.disown, err = s.Own(l.close)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	l.port = p.String()
	return l, nil
}

// Listen is the collective form of [Open]. The listener is nil except at the root.
func Listen(ctx context.Context, s *session.Session, c *coll.Comm, root int) (l *Listener, port string, err error) {
	err = c.Run(ctx, "listen", func(k *coll.Call) (err error) {
		if err := checkRoot(c.Comm, root); err != nil {
			return err
		}
		var result struct {
			Port    string
			Failure *failure
		}
		var data []byte
		if c.Rank() == root {
			if l, err = Open(s, true); err != nil {
				result.Failure = newFailure(err)
			} else {
				result.Port = l.port
			}
			data, _ = json.Marshal(result) // of strings and flags
		}
		if data, err = k.BcastBlob(c.Local(), root, data); err == nil {
			err = json.Unmarshal(data, &result)
		}
		if port = result.Port; result.Failure != nil {
			return coll.Agreed(result.Failure)
		}
		return err
	})
	if err != nil {
		l.Close()
		return nil, "", err
	}
	return l, port, nil
}

// Port returns what a client passes to [Connect].
func (l *Listener) Port() string { return l.port }

// Close refuses the clients that are waiting and all later ones, and ends an Accept.
func (l *Listener) Close() {
	if l != nil {
		l.disown()
		l.close()
	}
}

func (l *Listener) close() {
	l.shut()
	l.socket.Close()
	l.socket.Wait()
}

// queue holds a caller until an Accept takes it, or until it hangs up.
func (l *Listener) queue(conn *control.Conn) {
	c := caller{conn: conn}
	if within(l.open, conn, func() error { return conn.Read(&c.first) }) != nil {
		conn.Close()
		return
	}
	var hungUp <-chan struct{}
	hungUp, c.stopWatching = conn.WatchHangUp()
	select {
	case l.callers <- c:
		return
	case <-hungUp:
	case <-l.open.Done():
	}
	conn.Close()
	c.stopWatching()
}

// within runs f, and closes the socket that it uses if ctx ends meanwhile.
func within(ctx context.Context, conn *control.Conn, f func() error) error {
	stop := context.AfterFunc(ctx, conn.Close)
	if err := f(); stop() {
		return err
	}
	return context.Cause(ctx)
}

// Accept waits for a client, and is collective over c. Only the root reads l. A client
// that dies, stalls or talks nonsense during the handshake is passed over.
func Accept(ctx context.Context, c *coll.Comm, root int, l *Listener) (*ch4.Comm, error) {
	return join(ctx, c, "accept", root, func() channel {
		if l == nil {
			return broken{fault.Port.Errorf("the root has no listener")}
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

// stallTime is how long a client may keep the others waiting.
const stallTime = 20 * time.Second

func (*acceptor) leads() bool { return true }

func (a *acceptor) swap(ctx context.Context, mine parts) (theirs parts, err error) {
	first := a.conn == nil
	if first {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		select {
		case c := <-a.listener.callers:
			c.stopWatching()
			a.conn, theirs = c.conn, c.first
		case <-a.listener.open.Done():
			return nil, errListenerClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	// A handshake that has begun is short, and the client should not lose it to our deadline.
	patient, cancel := context.WithTimeoutCause(context.Background(), stallTime, errStalled)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(time.Second):
			cancel()
		case <-patient.Done():
		}
	})()
	err = within(patient, a.conn, func() error {
		if !first {
			if err := a.conn.Read(&theirs); err != nil {
				return err
			}
		}
		return a.conn.Send(mine)
	})
	if a.dropped = err != nil; a.dropped {
		return nil, fault.ProcFailed.Errorf("the client was lost: %w", err)
	}
	return theirs, nil
}

func (a *acceptor) end(err error) (again bool) {
	if a.conn != nil {
		a.conn.Close()
	}
	if again = a.dropped || errors.Is(err, errNonsense); again {
		a.listener.log.Info("passed over a client", zap.Error(err))
	}
	a.conn, a.dropped = nil, false
	return again
}

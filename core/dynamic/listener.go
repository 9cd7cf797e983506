package dynamic

import (
	"context"
	"encoding/json"

	"go.uber.org/zap"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/session"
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

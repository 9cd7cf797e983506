package dynamic

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// A Listener is an open port, at which other groups may connect.
type Listener struct {
	session *session.Session
	port    string
	callers chan caller
	open    context.Context // ends when the listener is closed
}

// A caller has proved the port's secret, and has sent its group's cards.
type caller struct {
	conn            *control.Conn
	first           parts
	stopHangUpCheck func()
}

// Open opens a port, which other hosts can reach if otherHosts is set. It is local. The
// session closes the port at the latest.
func Open(s *session.Session, otherHosts bool) (*Listener, error) {
	p := port{secret: control.NewSecret()}
	open, shut := context.WithCancel(context.Background())
	l := &Listener{session: s, callers: make(chan caller), open: open}
	socket, err := control.Listen(p.secret, s.Device.Logger(), l.queue)
	if err != nil {
		shut()
		return nil, fault.Port.Errorf("%w", err)
	}
	err = s.Own(l, func() {
		shut()
		socket.Close()
		socket.Wait()
	})
	if err != nil {
		return nil, err
	}
	if otherHosts {
		if p.addrs, err = socket.Expose(); err != nil {
			l.Close()
			return nil, fault.Port.Errorf("%w", err)
		}
	}
	l.port = p.String()
	return l, nil
}

// portBuffer is the value of MPI_MAX_PORT_NAME.
const portBuffer = 1024

// Listen is the collective form of [Open]. The listener is nil except at the root.
//
// The port goes round in the broadcast that a C program would make after MPI_Open_port, so that C
// ranks can take part. If there is no port, the string is empty and the root's error follows it.
func Listen(
	ctx context.Context, s *session.Session, c *coll.Comm, root int,
) (l *Listener, _ string, err error) {
	if c.IsInter() {
		return nil, "", errNotIntra
	}
	text := make([]byte, portBuffer)
	if c.Rank() == root {
		if l, err = Open(s, true); err == nil {
			copy(text, l.port)
		} else {
			class, _ := errors.AsType[fault.Class](err)
			copy(text, append([]byte{0, byte(class)}, err.Error()...))
		}
	}
	buffer := datatype.Bytes(text)
	bcast := coll.Args{Kind: coll.Bcast, Root: root, Dst: buffer, Src: buffer}
	err = cmp.Or(c.Do(ctx, &bcast), err)
	if err == nil && text[0] == 0 {
		class := cmp.Or(fault.Class(text[1]), fault.Port)
		err = &failure{unix.ByteSliceToString(text[2:]), []string{class.Error()}}
	}
	if err != nil {
		l.Close()
		return nil, "", err
	}
	return l, unix.ByteSliceToString(text), nil
}

// Port returns what a client passes to [Connect].
func (l *Listener) Port() string { return l.port }

// Close refuses the clients that are waiting and all later ones, and ends an Accept.
func (l *Listener) Close() {
	if l != nil {
		l.session.Release(l)
	}
}

// take returns the next caller's socket, and the parts that it has sent.
func (l *Listener) take(ctx context.Context) (*control.Conn, parts, error) {
	if ctx.Err() == nil {
		select {
		case c := <-l.callers:
			c.stopHangUpCheck()
			return c.conn, c.first, nil
		case <-l.open.Done():
		case <-ctx.Done():
		}
	}
	return nil, nil, cmp.Or(ctx.Err(), fault.Closed.Errorf("the listener has been closed"))
}

// queue holds a caller until an Accept takes it, or until it hangs up.
func (l *Listener) queue(conn *control.Conn) {
	c := caller{conn: conn}
	if within(l.open, conn, func() error { return conn.Read(&c.first) }) != nil {
		conn.Close()
		return
	}
	var hungUp <-chan struct{}
	hungUp, c.stopHangUpCheck = conn.WatchHangUp()
	select {
	case l.callers <- c:
		return
	case <-hungUp:
	case <-l.open.Done():
	}
	conn.Close()
	c.stopHangUpCheck()
}

// within runs f, and closes the socket that it uses if ctx ends meanwhile.
func within(ctx context.Context, conn *control.Conn, f func() error) error {
	stop := context.AfterFunc(ctx, conn.Close)
	err := f()
	if stop() {
		return err
	}
	return context.Cause(ctx)
}

package dynamic

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// A Listener is an open port, at which other groups may connect.
type Listener struct {
	port       string
	callers    chan caller
	log        *zap.Logger
	open       context.Context
	shut       context.CancelFunc
	socket     *control.Listener
	unregister func()
}

// A caller has proved the port's secret, and has sent its group's cards.
type caller struct {
	conn            *control.Conn
	first           parts
	stopHangUpCheck func()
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
		l.unregister, err = s.OnClose(l.close)
	}
	if err != nil {
		l.close()
		return nil, err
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
func Listen(ctx context.Context, s *session.Session, c *coll.Comm, root int) (l *Listener, port string, err error) {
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
	err = cmp.Or(c.Do(ctx, &coll.Args{Kind: coll.Bcast, Root: root, Dst: buffer, Src: buffer}), err)
	if err == nil && text[0] == 0 {
		err = &failure{Text: unix.ByteSliceToString(text[2:]), Class: cmp.Or(fault.Class(text[1]), fault.Port)}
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
		l.unregister()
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

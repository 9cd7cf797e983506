package pmi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/clofork"
)

var errLost = errors.New("lost the connection to the launcher")

// A conn lets goroutines share a PMI socket. Replies are told apart by their
// command and id, so a barrier or a spawn holds up only its own kind.
type conn struct {
	socket *os.File
	fd     int
	// notify gets the messages that answer no request, and lost is called when
	// the launcher hangs up. Both run on the reading goroutine.
	notify func(message)
	lost   func()

	sending sync.Mutex
	paced   bool // the launcher takes one request for each read

	mu      sync.Mutex
	pending map[string]*call
	stopped chan struct{} // closed when the reader has ended
	err     error         // why it ended
}

// A call is a request that awaits its reply.
type call struct {
	done  chan struct{}
	reply message
}

func newConn(fd int, notify func(message), lost func()) (*conn, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, err
	}
	clofork.Set(fd)
	return &conn{socket: os.NewFile(uintptr(fd), "pmi"), fd: fd, notify: notify, lost: lost, pending: map[string]*call{}}, nil
}

// start begins reading replies, until stop.
func (c *conn) start() error {
	if err := c.socket.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped, c.err = make(chan struct{}), nil
	go c.read(c.stopped)
	return nil
}

func (c *conn) stop() {
	c.mu.Lock()
	stopped := c.stopped
	c.mu.Unlock()
	_ = c.socket.SetReadDeadline(time.Now()) // it worked in start
	<-stopped
}

func (c *conn) read(stopped chan<- struct{}) {
	defer close(stopped)
	lines := NewScanner(c.socket)
	for lines.Scan() {
		m := parseMessage(lines.Text())
		kind := m["cmd"] + m["id"]
		c.mu.Lock()
		waiting := c.pending[kind]
		delete(c.pending, kind)
		c.mu.Unlock()
		if waiting == nil {
			c.notify(m)
			continue
		}
		waiting.reply = m
		close(waiting.done)
	}
	err := errLeft
	if !errors.Is(lines.Err(), os.ErrDeadlineExceeded) {
		err = fmt.Errorf("%w: %w", errLost, cmp.Or(lines.Err(), io.EOF))
		c.lost()
	}
	c.mu.Lock()
	c.err = err
	c.mu.Unlock()
}

// call sends a request and waits for a reply of the given kind. A call that is
// cancelled keeps its place, so that its late reply answers no other.
func (c *conn) call(ctx context.Context, request, kind string) (message, error) {
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		c.mu.Lock()
		current, taken := c.pending[kind]
		if !taken {
			current = &call{done: make(chan struct{})}
			c.pending[kind] = current
		}
		c.mu.Unlock()
		if !taken {
			if err := c.send(request); err != nil {
				return nil, err
			}
		}
		if err := c.await(ctx, current); err != nil {
			return nil, err
		}
		if !taken {
			return current.reply, current.reply.err()
		}
	}
}

func (c *conn) await(ctx context.Context, current *call) error {
	c.mu.Lock()
	stopped := c.stopped
	c.mu.Unlock()
	select {
	case <-current.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-stopped:
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if current.reply != nil { // the launcher answered before it hung up
		return nil
	}
	return cmp.Or(c.err, errLeft)
}

// send writes one request.
func (c *conn) send(request string) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	// Slurm drops the second of two requests that reach it in one read. This
	// waits only when a request follows one that is still unanswered.
	for c.paced && unread(c.fd) {
		time.Sleep(50 * time.Microsecond)
	}
	if _, err := c.socket.WriteString(request + "\n"); err != nil {
		return fmt.Errorf("%w: %w", errLost, err)
	}
	return nil
}

// unread reports whether the peer has yet to read something written to fd.
func unread(fd int) bool {
	n, err := unix.IoctlGetInt(fd, unix.TIOCOUTQ)
	return err == nil && n > 0
}

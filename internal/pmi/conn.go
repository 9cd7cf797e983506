package pmi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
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

	// reading ends with the reading goroutine, and its cause says why. A process that joins
	// again starts another.
	reading atomic.Pointer[context.Context]

	mu      sync.Mutex
	pending map[string]*call // by the command and id of the reply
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
	socket := os.NewFile(uintptr(fd), "pmi")
	return &conn{socket: socket, fd: fd, notify: notify, lost: lost, pending: map[string]*call{}}, nil
}

// start begins reading replies, until stop.
func (c *conn) start() error {
	if err := c.socket.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	reading, end := context.WithCancelCause(context.Background())
	c.reading.Store(&reading)
	go func() { end(c.read()) }()
	return nil
}

func (c *conn) stop() {
	_ = c.socket.SetReadDeadline(time.Now()) // it worked in start
	c.awaitEnd()
}

func (c *conn) awaitEnd() { <-(*c.reading.Load()).Done() }

func (c *conn) read() error {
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
	if errors.Is(lines.Err(), os.ErrDeadlineExceeded) {
		return errLeft
	}
	c.lost()
	return fmt.Errorf("%w: %w", errLost, cmp.Or(lines.Err(), io.EOF))
}

// call sends a request and waits for a reply of the given kind. Only one call of a kind is
// pending at a time, and the next waits for its reply. A cancelled call stays pending, so that
// its late reply is not taken for the answer to another.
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
		if err := await(ctx, current.done, *c.reading.Load()); err != nil {
			return nil, err
		}
		if !taken {
			return current.reply, current.reply.err()
		}
	}
}

// await waits until done is closed, or else until ctx ends or the launcher can answer no more.
func await(ctx context.Context, done <-chan struct{}, launcher context.Context) error {
	select {
	case <-done:
	case <-ctx.Done():
	case <-launcher.Done():
	}
	select {
	case <-done: // an answer that came before the end counts
		return nil
	default:
		return cmp.Or(ctx.Err(), context.Cause(launcher))
	}
}

// tell sends a request that has no reply. It needs no error, as a launcher that is gone would not
// have acted on it. A line that is too long is dropped, since the launcher would hang up.
func (c *conn) tell(request string) {
	if len(request) < MaxLine {
		_ = c.send(request)
	}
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

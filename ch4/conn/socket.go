package conn

import (
	"context"
	"os"
	"sync"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/shortage"
)

// The goroutine that has dialed or accepted a control socket owns it. It runs the handshake, reads
// notices until the connection ends, and closes the socket. Code that holds the engine's lock must
// not wait for the kernel, so it only queues its writes, and a close behind them.

// A socket is a control socket with that queue. The engine's lock guards its fields.
type socket struct {
	*control.Conn
	manager *Manager
	local   bool            // the other end is a process of this user on this host
	queued  sync.WaitGroup  // counts the queue's entries
	last    <-chan struct{} // is closed when the newest of them is done
	broken  error           // why either side is closing the socket without a goodbye
}

// A notice is what a control socket carries after the two hellos. The confirmation is an empty one.
type notice struct {
	Goodbye *goodbyeNotice `json:",omitempty"` // see goodbye.go
	Ack     bool           `json:",omitempty"`
	File    *FileID        `json:",omitempty"`
	Ping    bool           `json:",omitempty"` // see Conn.CheckPath
	Pong    bool           `json:",omitempty"`
	// Unreachable comes before a hang-up that is no death.
	Unreachable RemoteError `json:",omitempty"`
}

// A FileID tells the receiving device what a file is for. This package only carries it.
type FileID struct {
	Context uint64
	Tag     int64
}

// serve runs a handshake and then, if that has connected a peer, reads its notices. The lock is not held.
func (m *Manager) serve(raw *control.Conn, handshake func(*socket) (*Conn, error)) error {
	defer raw.Close()
	defer context.AfterFunc(m.life, raw.Close)()
	s := &socket{Conn: raw, manager: m, local: raw.Local()}
	c, err := handshake(s)
	for c != nil && c.readNotice(s) {
	}
	s.queued.Wait()
	return err
}

// enqueue runs an action without the lock, after those that are queued already.
func (s *socket) enqueue(action func()) {
	m, previous, done := s.manager, s.last, make(chan struct{})
	s.last = done
	m.queued++
	s.queued.Go(func() {
		if previous != nil {
			<-previous
		}
		action()
		close(done)
		m.engine.Lock()
		defer m.engine.Unlock()
		m.queued--
		m.engine.Broadcast()
	})
}

// send queues a message. There are so few that the socket never fills. The reader learns of
// a hang-up by itself, after it has read what came before, and of any other failure by the close.
func (s *socket) send(message any) {
	s.enqueue(func() {
		if err := s.Send(message); err != nil && !control.HungUp(err) {
			s.Close()
		}
	})
}

func (s *socket) close() { s.enqueue(s.Close) }

// readNotice waits for a notice, acts on it, and reports whether the connection goes on. The lock is not held.
func (c *Conn) readNotice(s *socket) bool {
	var n notice
	files, err := s.Receive(&n)
	defer func() { control.CloseFiles(files) }()
	c.manager.engine.Lock()
	defer c.manager.engine.Unlock()
	switch {
	case c.socket != s:
		return false
	case n.File != nil && shortage.Is(err):
		c.peer.FileArrived(*n.File, nil)
	case err != nil:
		c.socketEnded(err)
	case n.File != nil && len(files) == 1:
		if c.peer.FileArrived(*n.File, files[0]) {
			files = nil
		}
	case n.Goodbye != nil:
		c.goodbye.theirs = n.Goodbye
		c.startGoodbye()
	case n.Ack:
		c.goodbye.acknowledged = true
	case n.Ping:
		s.send(notice{Pong: true})
	case n.Pong:
		c.requirePath()
	case n.Unreachable != "":
		s.broken = n.Unreachable
	}
	c.manager.engine.PollOnce()
	return c.socket == s
}

// SendFile passes an open file to a peer on this host, and releases the lock meanwhile. Without
// a connection it does nothing: the device's next message to the peer fails with the reason.
func (c *Conn) SendFile(ctx context.Context, id FileID, file *os.File) error {
	s := c.socket
	if s == nil {
		return nil
	}
	c.manager.engine.Unlock()
	defer c.manager.engine.Lock()
	return s.SendWhenRoom(ctx, notice{File: &id}, file)
}

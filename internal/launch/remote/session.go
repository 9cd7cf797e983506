package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/methane/methane/internal/tune"
)

// A session is one run of the command that starts an agent, and the requests that go through it.
type session struct {
	*Host
	closing   context.Context // ends with hangUp
	hangUp    func()
	ended     chan struct{}
	connected atomic.Bool // the agent's banner has come

	// deliveries counts the start and the end of each frame's delivery, so it is odd during one.
	// That tells an agent that is silent from one whose output waits for a slow reader.
	deliveries atomic.Int64

	clients map[int]*client // by id
	queue   []frame         // so that nobody waits for a slow host
	wake    chan struct{}
}

func startSession(h *Host) *session {
	s := &session{
		Host:    h,
		ended:   make(chan struct{}),
		clients: map[int]*client{},
		wake:    make(chan struct{}, 1),
	}
	s.closing, s.hangUp = context.WithCancel(context.Background())
	go s.run()
	return s
}

// run runs the command, and tells the clients that outlast it why it ended.
func (s *session) run() {
	defer close(s.ended)
	err := s.runCommand()
	s.mu.Lock()
	clients := s.clients
	s.clients, s.session = nil, nil
	s.mu.Unlock()
	for _, c := range clients {
		c.abandon(err, false)
	}
}

func (s *session) runCommand() error {
	var stderr tail
	cmd := exec.CommandContext(s.closing, s.argv[0], s.argv[1:]...)
	cmd.Stderr = &stderr
	cmd.WaitDelay = tune.AgentExitTimeout // so long after hangUp, the command is killed and its pipes closed
	// Away from the terminal it can ask no questions, and Ctrl-C does not cut the
	// connection that must carry the signal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Cancel = func() error {
		if !s.connected.Load() {
			return errors.Join(cmd.Process.Kill(), out.Close())
		}
		return in.Close()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	frames := newWire(out, in)
	go s.transmit(frames)

	err = s.receive(frames)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		// Give the command time to say why.
		time.AfterFunc(tune.AgentExitTimeout, s.hangUp)
		defer s.hangUp()
		err = errors.New("the connection closed")
		if exit := cmd.Wait(); exit != nil {
			err = fmt.Errorf("%s: %w", filepath.Base(s.argv[0]), exit)
		}
	} else {
		s.hangUp()
		_ = cmd.Wait() // err is the cause
	}
	if text := strings.TrimSpace(strings.ReplaceAll(string(stderr), "\r", "")); text != "" {
		return fmt.Errorf("%s (%w)", text, err)
	}
	return err
}

func (s *session) transmit(frames *wire) {
	for {
		select {
		case <-s.wake:
		case <-s.closing.Done():
			return
		}
		s.mu.Lock()
		queue := s.queue
		s.queue = nil
		s.mu.Unlock()
		for _, f := range queue {
			frames.write(f)
		}
	}
}

func (s *session) receive(frames *wire) error {
	if err := frames.awaitBanner(); err != nil {
		return err
	}
	s.connected.Store(true)
	for {
		f, err := frames.read()
		if err != nil {
			return err
		}
		s.mu.Lock()
		c := s.clients[f.ID]
		s.mu.Unlock()
		if c == nil { // a ping, or news of a request that was given up
			continue
		}
		s.deliveries.Add(1)
		err = c.deliver(f)
		s.deliveries.Add(1)
		if err != nil {
			return err
		}
	}
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	const keep = 2048
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(data), nil
}

package remote

import (
	"os"
	"sync"

	"github.com/methane/methane/internal/launch"
)

// A Host is a [launch.Host] that is reached by running a command. It connects
// when it gets a request, and one agent serves all of its jobs.
type Host struct {
	name string
	argv []string

	mu      sync.Mutex // guards its sessions too
	session *session   // nil unless an agent runs, or is being started
	lastID  int
}

// NewHost returns the host whose agent argv starts.
func NewHost(name string, argv []string) *Host { return &Host{name: name, argv: argv} }

// Name returns the host's name as the user gave it.
func (h *Host) Name() string { return h.name }

// Start sends a request to the host's agent, starting a new one if there is none.
func (h *Host) Start(request *launch.Request, stdin *os.File, observe func(launch.Event)) launch.Agent {
	c := newClient(request.Ranks(), observe)
	h.mu.Lock()
	if h.session == nil {
		h.session = startSession(h)
	}
	h.lastID++
	c.session, c.id = h.session, h.lastID
	c.session.clients[c.id] = c
	h.mu.Unlock()
	if c.firstRank != 0 { // only rank 0 has input
		stdin = nil
	}
	c.send(frame{Kind: startFrame, Request: request, HasInput: stdin != nil})
	if stdin != nil {
		go c.forwardInput(stdin)
	}
	return c
}

// Close ends the agent, and with it any rank that is left.
func (h *Host) Close() {
	h.mu.Lock()
	s := h.session
	h.mu.Unlock()
	if s != nil {
		s.hangUp()
		<-s.ended
	}
}

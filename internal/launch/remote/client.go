package remote

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/tune"
)

// A client is the [launch.Agent] of one request to another host. It sends its calls to the agent
// process there, and passes on the events that come back.
type client struct {
	firstRank int
	observe   func(launch.Event)
	session   *session
	id        int

	halted, inputTaken, finished chan struct{}

	// mu orders the calls to observe.
	mu      sync.Mutex
	running map[int]bool // for every rank of the request; false once it has exited
	started bool
	over    bool
}

func newClient(ranks []int, observe func(launch.Event)) *client {
	c := &client{
		firstRank:  ranks[0],
		observe:    observe,
		halted:     make(chan struct{}, 1),
		inputTaken: make(chan struct{}, 1),
		finished:   make(chan struct{}),
		running:    map[int]bool{},
	}
	for _, rank := range ranks {
		c.running[rank] = true
	}
	return c
}

func (c *client) send(f frame) {
	f.ID = c.id
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, f)
	notify(s.wake)
}

func (c *client) SendPMI(rank int, lines string) {
	c.send(frame{Kind: pmiReplyFrame, Rank: rank, Data: []byte(lines)})
}

func (c *client) Halt() {
	c.send(frame{Kind: haltFrame})
	if c.session.connected.Load() {
		select {
		case <-c.halted:
		case <-c.finished:
		case <-time.After(tune.AgentHaltTimeout):
		}
	}
}

func (c *client) Signal(sig syscall.Signal) {
	c.send(frame{Kind: signalFrame, Signal: sig})
	if sig == unix.SIGKILL {
		go c.abandonOnceSilent()
	}
}

// abandonOnceSilent gives up on an agent that was told to kill its ranks, but not while the ranks' last
// output is still coming.
func (c *client) abandonOnceSilent() {
	for s := c.session; s.connected.Load(); {
		before := s.deliveries.Load()
		select {
		case <-c.finished:
			return
		case <-time.After(tune.AgentKillTimeout):
		}
		if before%2 == 0 && s.deliveries.Load() == before {
			break
		}
	}
	c.abandon(errors.New("it does not answer"), true)
}

// forwardInput sends rank 0's input. It waits until the rank has taken each piece, so that
// unread input is not buffered on the way.
func (c *client) forwardInput(stdin io.Reader) {
	for {
		data := make([]byte, 256<<10)
		n, _ := stdin.Read(data) // an error ends the input as its end does
		c.send(frame{Kind: inputFrame, Data: data[:n]})
		select {
		case <-c.inputTaken:
		case <-c.finished:
			return
		}
	}
}

// deliver acts on a frame from the agent.
func (c *client) deliver(f frame) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := f.Event
	running, ours := c.running[e.Rank]
	switch {
	case c.over:
	case f.Kind == haltedFrame:
		notify(c.halted)
	case f.Kind == inputTakenFrame:
		notify(c.inputTaken)
	case e.Kind == launch.Started && !c.started:
		c.started = true
		c.observe(e)
	case e.Kind == launch.PMILine && ours,
		e.Kind == launch.Output && ours && (e.Stream == launch.Stdout || e.Stream == launch.Stderr):
		c.observe(e)
	case e.Kind == launch.Exited && running:
		c.running[e.Rank] = false
		c.observe(e)
	case e.Kind == launch.Finished && c.started:
		c.finish()
	default:
		return fmt.Errorf("the agent sent an unexpected message %d about rank %d", e.Kind, e.Rank)
	}
	return nil
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// abandon finishes a request of which no more will be heard. halted says that its ranks
// were being killed anyway.
func (c *client) abandon(why error, halted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.over:
		return
	case !c.started && halted:
		c.observe(launch.Event{Kind: launch.Started})
	case !c.started:
		reason := fmt.Sprintf("cannot start rank %d on %s: %v", c.firstRank, c.session.name, why)
		failure := &launch.StartError{Code: 1, Reason: reason}
		c.observe(launch.Event{Kind: launch.Started, Failure: failure})
	default:
		exit := launch.Exit{Halted: halted, Lost: fmt.Sprintf("lost host %s: %v", c.session.name, why)}
		for rank, running := range c.running {
			if running {
				c.observe(launch.Event{Kind: launch.Exited, Rank: rank, Exit: exit})
			}
		}
	}
	c.finish()
}

func (c *client) finish() {
	c.over = true
	close(c.finished)
	c.session.mu.Lock()
	delete(c.session.clients, c.id)
	c.session.mu.Unlock()
	c.observe(launch.Event{Kind: launch.Finished})
}

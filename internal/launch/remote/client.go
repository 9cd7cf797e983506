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
// process there, and delivers the frames that come back to its observer.
type client struct {
	host      string
	firstRank int
	observer  launch.Observer
	session   *session
	id        int

	halted, inputTaken, finished chan struct{}

	// mu orders the calls to the observer.
	mu      sync.Mutex
	running map[int]bool // for every rank of the request; false once it has exited
	started bool
	over    bool
}

func newClient(host string, request *launch.Request, observer launch.Observer) *client {
	c := &client{
		host: host, firstRank: request.Ranks[0].Rank, observer: observer, running: map[int]bool{},
		halted: make(chan struct{}, 1), inputTaken: make(chan struct{}, 1), finished: make(chan struct{}),
	}
	for _, r := range request.Ranks {
		c.running[r.Rank] = true
	}
	return c
}

func (c *client) send(f frame) {
	f.ID = c.id
	c.session.send(f)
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
		before := s.delivered.Load()
		select {
		case <-c.finished:
			return
		case <-time.After(tune.AgentKillTimeout):
		}
		if !s.delivering.Load() && s.delivered.Load() == before {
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

// deliver passes a frame from the agent to the observer.
func (c *client) deliver(f frame) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	running, ours := c.running[f.Rank]
	switch {
	case c.over:
	case f.Kind == startedFrame && !c.started:
		c.started = true
		c.observer.Started(f.Failure)
	case f.Kind == pmiRequestFrame && ours:
		c.observer.HandlePMI(f.Rank, string(f.Data))
	case f.Kind == outputFrame && ours && (f.Stream == launch.Stdout || f.Stream == launch.Stderr):
		c.observer.Output(f.Rank, f.Stream, f.Data)
	case f.Kind == exitedFrame && running:
		c.running[f.Rank] = false
		c.observer.Exited(f.Rank, f.Exit)
	case f.Kind == finishedFrame && c.started:
		c.finish()
	case f.Kind == haltedFrame:
		notify(c.halted)
	case f.Kind == inputTakenFrame:
		notify(c.inputTaken)
	default:
		return fmt.Errorf("the agent sent an unexpected message %d about rank %d", f.Kind, f.Rank)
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
		c.observer.Started(nil)
	case !c.started:
		c.observer.Started(&launch.StartError{Code: 1, Reason: fmt.Sprintf("cannot start rank %d on %s: %v", c.firstRank, c.host, why)})
	default:
		for rank, running := range c.running {
			if running {
				c.observer.Exited(rank, launch.Exit{Halted: halted, Lost: fmt.Sprintf("lost host %s: %v", c.host, why)})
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
	c.observer.Finished()
}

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
)

// A host that is cut off must not keep a failed job from ending.
const (
	haltPatience = 250 * time.Millisecond
	killPatience = 3 * time.Second
)

// A crew stands for the ranks of one order on another host.
type crew struct {
	host      string
	firstRank int
	observer  launch.Observer
	session   *session
	id        int

	halted, inputTaken, finished chan struct{}

	// mu orders the calls to the observer.
	mu      sync.Mutex
	running map[int]bool // has every rank of the order
	started bool
	over    bool
}

func newCrew(host string, order *launch.Order, observer launch.Observer) *crew {
	c := &crew{
		host: host, firstRank: order.Ranks[0].Rank, observer: observer, running: map[int]bool{},
		halted: make(chan struct{}, 1), inputTaken: make(chan struct{}, 1), finished: make(chan struct{}),
	}
	for _, r := range order.Ranks {
		c.running[r.Rank] = true
	}
	return c
}

func (c *crew) send(f frame) {
	f.Crew = c.id
	c.session.send(f)
}

func (c *crew) Reply(rank int, lines string) {
	c.send(frame{Kind: replyFrame, Rank: rank, Data: []byte(lines)})
}

func (c *crew) Halt() {
	c.send(frame{Kind: haltFrame})
	if c.session.isConnected() {
		select {
		case <-c.halted:
		case <-c.finished:
		case <-time.After(haltPatience):
		}
	}
}

func (c *crew) Signal(sig syscall.Signal) {
	c.send(frame{Kind: signalFrame, Signal: sig})
	if sig == unix.SIGKILL {
		go c.abandonOnceSilent()
	}
}

// abandonOnceSilent gives up on a crew that has been killed, but not while the ranks' last
// output is still coming.
func (c *crew) abandonOnceSilent() {
	for s := c.session; s.isConnected(); {
		before := s.delivered.Load()
		select {
		case <-c.finished:
			return
		case <-time.After(killPatience):
		}
		if !s.delivering.Load() && s.delivered.Load() == before {
			break
		}
	}
	c.abandon(errors.New("it does not answer"), true)
}

// forwardInput keeps one piece in flight, so input that is not read piles up nowhere.
func (c *crew) forwardInput(stdin io.Reader) {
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
func (c *crew) deliver(f frame) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	running, ours := c.running[f.Rank]
	switch {
	case c.over:
	case f.Kind == startedFrame && !c.started:
		c.started = true
		c.observer.Started(f.Failure)
	case f.Kind == requestFrame && ours:
		c.observer.Request(f.Rank, string(f.Data))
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

// abandon finishes a crew of which no more will be heard. halted says that it
// was being killed anyway.
func (c *crew) abandon(why error, halted bool) {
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

func (c *crew) finish() {
	c.over = true
	close(c.finished)
	c.session.mu.Lock()
	delete(c.session.crews, c.id)
	c.session.mu.Unlock()
	c.observer.Finished()
}

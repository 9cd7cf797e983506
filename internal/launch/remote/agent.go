package remote

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/methane/methane/internal/launch"
)

// pingInterval keeps data in flight, without which the agent's host would take
// hours to give up on a launcher that is cut off.
const pingInterval = 30 * time.Second

type agent struct {
	host launch.Host
	out  *frameWriter

	mu    sync.Mutex
	crews map[int]*agentCrew
}

// An agentCrew is a crew, and its Observer.
type agentCrew struct {
	launch.Crew
	agent *agent
	id    int
	input [2]*os.File // the pipe to rank 0, if it has one
}

// Serve is the agent: it carries out on host the orders that come from in,
// until in ends. The caller then exits, which ends the ranks.
func Serve(host launch.Host, in io.Reader, out io.Writer) error {
	if _, err := io.WriteString(out, greeting+protocol+"\n"); err != nil {
		return err
	}
	a := &agent{host: host, out: newFrameWriter(out), crews: map[int]*agentCrew{}}
	done := make(chan struct{})
	defer close(done)
	go a.ping(done)

	for frames := newFrameReader(in); ; {
		f, err := frames.read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = a.obey(f)
		}
		if err != nil {
			return fmt.Errorf("bad orders: %w", err)
		}
	}
}

func (a *agent) ping(done <-chan struct{}) {
	for ticks := time.Tick(pingInterval); ; {
		select {
		case <-ticks:
			a.send(frame{Kind: pingFrame})
		case <-done:
			return
		}
	}
}

// send needs no error: when the output is broken, the input ends too.
func (a *agent) send(f frame) { _ = a.out.write(f) }

// obey never waits for a rank or for the output, so a signal always gets through.
func (a *agent) obey(f frame) error {
	if f.Kind == startFrame {
		return a.start(f)
	}
	a.mu.Lock()
	c := a.crews[f.Crew]
	a.mu.Unlock()
	if c == nil { // finished while the frame was on its way
		return nil
	}
	switch f.Kind {
	case replyFrame:
		go c.Reply(f.Rank, string(f.Data))
	case haltFrame:
		c.Halt()
		go c.send(frame{Kind: haltedFrame})
	case signalFrame:
		c.Signal(f.Signal)
	case inputFrame:
		go c.feed(f.Data)
	default:
		return fmt.Errorf("unknown message %d", f.Kind)
	}
	return nil
}

func (a *agent) start(f frame) (err error) {
	order := f.Order
	if order == nil || len(order.Ranks) == 0 || order.Detached ||
		slices.ContainsFunc(order.Ranks, func(r launch.Rank) bool { return r.Program < 0 || r.Program >= len(order.Programs) }) {
		return errors.New("the order is malformed")
	}
	for i, program := range order.Programs {
		order.Programs[i].Env = localize(program.Env)
	}
	c := &agentCrew{agent: a, id: f.Crew}
	if f.HasInput {
		if c.input[0], c.input[1], err = os.Pipe(); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.crews[c.id] = c
	c.Crew = a.host.Start(order, c.input[0], c)
	return nil
}

// localize lays the launcher's environment over the agent's, except for the
// variables that describe a host. A later setting overrides an earlier one.
func localize(env []string) []string {
	own := os.Environ()
	aboutHost := slices.DeleteFunc(slices.Clone(own), func(setting string) bool {
		return !slices.ContainsFunc([]string{"HOSTNAME=", "HOST=", "SSH_", "SLURM", "XDG_RUNTIME_DIR="}, func(prefix string) bool {
			return strings.HasPrefix(setting, prefix)
		})
	})
	return slices.Concat(own, env, aboutHost, []string{launch.ManyHostsVar + "=1"})
}

// feed gives rank 0 some input. If it takes no more, no more is asked for.
func (c *agentCrew) feed(data []byte) {
	if len(data) == 0 {
		c.input[1].Close()
	} else if _, err := c.input[1].Write(data); err == nil {
		c.send(frame{Kind: inputTakenFrame})
	}
}

func (c *agentCrew) send(f frame) {
	f.Crew = c.id
	c.agent.send(f)
}

func (c *agentCrew) Started(failure *launch.StartError) {
	c.input[0].Close()
	c.send(frame{Kind: startedFrame, Failure: failure})
}

func (c *agentCrew) Request(rank int, line string) {
	c.send(frame{Kind: requestFrame, Rank: rank, Data: []byte(line)})
}

func (c *agentCrew) Output(rank int, stream launch.Stream, data []byte) {
	c.send(frame{Kind: outputFrame, Rank: rank, Stream: stream, Data: data})
}

func (c *agentCrew) Exited(rank int, exit launch.Exit) {
	c.send(frame{Kind: exitedFrame, Rank: rank, Exit: exit})
}

func (c *agentCrew) Finished() {
	c.input[1].Close()
	c.agent.mu.Lock()
	delete(c.agent.crews, c.id)
	c.agent.mu.Unlock()
	c.send(frame{Kind: finishedFrame})
}

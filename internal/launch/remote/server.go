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
	"github.com/methane/methane/internal/tune"
)

// A server is the agent process's end of the connection to the launcher.
type server struct {
	host launch.Host
	out  *frameWriter

	mu       sync.Mutex
	requests map[int]*servedRequest
}

// A servedRequest is a request under way. It observes the local agent, and sends each call to the launcher.
type servedRequest struct {
	launch.Agent
	server *server
	id     int
	input  [2]*os.File // the pipe to rank 0, if it has one
}

// Serve is the agent process: it carries out on host the requests that come from in,
// until in ends. The caller then exits, which ends the ranks.
func Serve(host launch.Host, in io.Reader, out io.Writer) error {
	if _, err := io.WriteString(out, banner+protocol+"\n"); err != nil {
		return err
	}
	s := &server{host: host, out: newFrameWriter(out), requests: map[int]*servedRequest{}}
	done := make(chan struct{})
	defer close(done)
	go s.ping(done)

	for frames := newFrameReader(in); ; {
		f, err := frames.read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = s.handle(f)
		}
		if err != nil {
			return fmt.Errorf("bad message from the launcher: %w", err)
		}
	}
}

func (s *server) ping(done <-chan struct{}) {
	for ticks := time.Tick(tune.AgentPingInterval); ; {
		select {
		case <-ticks:
			s.send(frame{Kind: pingFrame})
		case <-done:
			return
		}
	}
}

// send needs no error: when the output is broken, the input ends too.
func (s *server) send(f frame) { _ = s.out.write(f) }

// handle never waits for a rank or for the output, so a signal always gets through.
func (s *server) handle(f frame) error {
	if f.Kind == startFrame {
		return s.start(f)
	}
	s.mu.Lock()
	r := s.requests[f.ID]
	s.mu.Unlock()
	if r == nil { // finished while the frame was on its way
		return nil
	}
	switch f.Kind {
	case pmiReplyFrame:
		go r.SendPMI(f.Rank, string(f.Data))
	case haltFrame:
		r.Halt()
		go r.send(frame{Kind: haltedFrame})
	case signalFrame:
		r.Signal(f.Signal)
	case inputFrame:
		go r.feed(f.Data)
	default:
		return fmt.Errorf("unknown message %d", f.Kind)
	}
	return nil
}

func (s *server) start(f frame) (err error) {
	request := f.Request
	if request == nil || len(request.Ranks) == 0 || request.Detached ||
		slices.ContainsFunc(request.Ranks, func(r launch.Rank) bool { return r.Program < 0 || r.Program >= len(request.Programs) }) {
		return errors.New("the launch request is malformed")
	}
	for i, program := range request.Programs {
		request.Programs[i].Env = localize(program.Env)
	}
	r := &servedRequest{server: s, id: f.ID}
	if f.HasInput {
		if r.input[0], r.input[1], err = os.Pipe(); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[r.id] = r
	r.Agent = s.host.Start(request, r.input[0], r)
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

// feed gives rank 0 a piece of input, and asks for the next unless the rank has closed its input.
func (r *servedRequest) feed(data []byte) {
	if len(data) == 0 {
		r.input[1].Close()
	} else if _, err := r.input[1].Write(data); err == nil {
		r.send(frame{Kind: inputTakenFrame})
	}
}

func (r *servedRequest) send(f frame) {
	f.ID = r.id
	r.server.send(f)
}

func (r *servedRequest) Started(failure *launch.StartError) {
	r.input[0].Close()
	r.send(frame{Kind: startedFrame, Failure: failure})
}

func (r *servedRequest) HandlePMI(rank int, line string) {
	r.send(frame{Kind: pmiRequestFrame, Rank: rank, Data: []byte(line)})
}

func (r *servedRequest) Output(rank int, stream launch.Stream, data []byte) {
	r.send(frame{Kind: outputFrame, Rank: rank, Stream: stream, Data: data})
}

func (r *servedRequest) Exited(rank int, exit launch.Exit) {
	r.send(frame{Kind: exitedFrame, Rank: rank, Exit: exit})
}

func (r *servedRequest) Finished() {
	r.input[1].Close()
	r.server.mu.Lock()
	delete(r.server.requests, r.id)
	r.server.mu.Unlock()
	r.send(frame{Kind: finishedFrame})
}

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

// AgentFlag makes mpiexec an agent.
const AgentFlag = "-agent"

// A server is the agent process's end of the connection to the launcher.
type server struct {
	*wire
	host launch.Host

	mu       sync.Mutex
	requests map[int]*servedRequest // by id
}

// A servedRequest is a request under way.
type servedRequest struct {
	launch.Agent
	input *os.File // leads to rank 0, or is nil
}

// Serve is the agent process: it carries out on host the requests that come from in,
// until in ends. The caller then exits, which ends the ranks.
func Serve(host launch.Host, in io.Reader, out io.Writer) error {
	if _, err := io.WriteString(out, banner+protocol+"\n"); err != nil {
		return err
	}
	s := &server{wire: newWire(in, out), host: host, requests: map[int]*servedRequest{}}
	done := make(chan struct{})
	defer close(done)
	go s.ping(done)

	for {
		f, err := s.read()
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
			s.write(frame{Kind: pingFrame})
		case <-done:
			return
		}
	}
}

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
		go s.write(frame{Kind: haltedFrame, ID: f.ID})
	case signalFrame:
		r.Signal(f.Signal)
	case inputFrame:
		go s.feed(r.input, f)
	default:
		return fmt.Errorf("unknown message %d", f.Kind)
	}
	return nil
}

var errMalformed = errors.New("the launch request is malformed")

func (s *server) start(f frame) (err error) {
	request := f.Request
	if request == nil || request.Detached || len(request.Programs) == 0 {
		return errMalformed
	}
	for i, program := range request.Programs {
		if len(program.Ranks) == 0 {
			return errMalformed
		}
		request.Programs[i].Env = localize(program.Env)
	}
	var stdin, input *os.File
	if f.HasInput {
		if stdin, input, err = os.Pipe(); err != nil {
			return err
		}
	}
	observe := func(e launch.Event) {
		switch e.Kind {
		case launch.Started:
			stdin.Close()
		case launch.Finished:
			input.Close()
			s.mu.Lock()
			delete(s.requests, f.ID)
			s.mu.Unlock()
		}
		s.write(frame{Kind: eventFrame, ID: f.ID, Event: e})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[f.ID] = &servedRequest{s.host.Start(request, stdin, observe), input}
	return nil
}

// localize lays the launcher's environment over the agent's, except for the
// variables that describe a host. A later setting overrides an earlier one.
func localize(env []string) []string {
	own := os.Environ()
	env = slices.Concat(own, env)
	for _, prefix := range []string{"HOSTNAME=", "HOST=", "SSH_", "SLURM", "XDG_RUNTIME_DIR="} {
		for _, setting := range own {
			if strings.HasPrefix(setting, prefix) {
				env = append(env, setting)
			}
		}
	}
	return append(env, launch.ManyHostsVar+"=1")
}

// feed gives rank 0 a piece of input, and asks for the next unless the rank has closed its input.
func (s *server) feed(input *os.File, f frame) {
	if len(f.Data) == 0 {
		input.Close()
	} else if _, err := input.Write(f.Data); err == nil {
		s.write(frame{Kind: inputTakenFrame, ID: f.ID})
	}
}

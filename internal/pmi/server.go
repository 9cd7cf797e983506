package pmi

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
)

const (
	// MaxRanks is the size of the largest job.
	MaxRanks = 1 << 20
	// maxStandardValue is the longest value, as get_maxes announces it to other MPI libraries.
	maxStandardValue = 1024
	// maxStored bounds the bytes that one rank may have the server keep.
	maxStored = 64 << 20
)

// A Launcher is what a Server needs from the owner of the job.
type Launcher interface {
	// SendPMI sends lines to a rank.
	SendPMI(rank int, lines string)
	// Abort is called when a rank asks for the job to end. If connected is set, the jobs
	// that are connected to it must end too. Abort reports whether the rank is about to
	// be killed; if not, the rank is told to go on and exit.
	Abort(rank, code int, message string, connected bool) (killed bool)
	// SetConnection is called when a rank enters or leaves a connection between jobs.
	SetConnection(rank int, c Connection)
	// Finalized is called when a rank finalizes, and so leaves all its connections.
	Finalized(rank int)
	// Spawn starts a job at the request of a rank. It must not block: it calls
	// started once the job runs or has failed to, and then ended at most once.
	// A Cmd whose Env is nil inherits the environment of that rank's program.
	Spawn(rank int, cmds []Cmd, port string, started, ended func(error)) (kill func())
}

// A Layout describes a job to its Server.
type Layout struct {
	Name     string
	Nodes    []int  // for each rank, its host, numbered from 0 in order of appearance
	Programs []int  // for each rank, the index of its Cmd
	Universe int    // how many ranks the hosts have room for
	Parent   string // the port of the job that spawned this one
	// Transient says that the server may exit before the ranks.
	Transient bool
	// Recording, if set, asks Methane's ranks to record their calls, and says how.
	Recording string
}

// A Server answers the PMI-1 requests of one job.
type Server struct {
	layout     Layout
	launcher   Launcher
	localSizes []int // ranks on each node

	mu         sync.Mutex
	ranks      []rankState
	values     map[string]string
	fresh      []string // keys put since the last barrier
	entered    int
	barrierErr error // why the barrier under way cannot complete
	firstExit  error // why no later one can
}

type rankState struct {
	Presence
	inBarrier bool
	snapshot  bool // wants the values with its barrier_out
	stored    int
	spawn     *spawnRequest     // being received
	children  map[string]func() // by id, how to kill each spawned job that the rank follows

	abortsConnected bool
	wantsWarning    bool
	warnings        []chan struct{} // each is closed at its answer, oldest first
}

// A reply is sent after the lock is released, as sending may block.
type reply struct {
	rank  int
	lines string
}

// NewServer returns the server of a job.
func NewServer(layout Layout, launcher Launcher) *Server {
	s := &Server{
		layout:     layout,
		launcher:   launcher,
		localSizes: make([]int, len(layout.Nodes)),
		ranks:      make([]rankState, len(layout.Nodes)),
		values:     map[string]string{mappingKey: formatMapping(layout.Nodes)},
	}
	for _, node := range layout.Nodes {
		s.localSizes[node]++
	}
	if layout.Parent != "" {
		s.values[parentKey] = layout.Parent
	}
	return s
}

// Handle acts on one line from a rank. Calls for one rank must not overlap.
// After an error the rank's connection is useless.
func (s *Server) Handle(rank int, line string) error {
	if s.ranks[rank].spawn != nil || strings.TrimSpace(line) == "mcmd=spawn" {
		return s.continueSpawn(rank, line)
	}
	m := parseMessage(line)
	switch m["cmd"] {
	case "abort":
		s.CancelWarnings(rank)
		if !s.launcher.Abort(rank, FailureCode(m.number("exitcode")), m.text("message"), s.ranks[rank].abortsConnected) {
			s.launcher.SendPMI(rank, "cmd=abort_ack\n")
		}
		return nil
	case "abort_connected":
		s.ranks[rank].abortsConnected = true
		return nil
	case "connection":
		s.launcher.SetConnection(rank, Connection{m["name"], m["child"] == "true", m["connected"] == "true"})
		s.launcher.SendPMI(rank, "cmd=connection_ack\n")
		return nil
	case "finalize":
		s.launcher.Finalized(rank) // and it is answered below
	case "spawn_kill", "spawn_release":
		s.dropChild(rank, m["id"], m["cmd"] == "spawn_kill")
		return nil
	}
	s.mu.Lock()
	answer, err := s.answer(rank, m)
	replies := s.settleBarrier()
	s.mu.Unlock()
	if answer != "" {
		s.launcher.SendPMI(rank, answer+"\n")
	}
	s.send(replies)
	if err != nil {
		return fmt.Errorf("bad PMI request %.60q: %w", line, err)
	}
	return nil
}

// answer returns the immediate reply to a request, if it has one.
func (s *Server) answer(rank int, m message) (string, error) {
	state := &s.ranks[rank]
	switch m["cmd"] {
	case "init":
		if m["pmi_version"] != "1" {
			return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1", nil
		}
		state.Joined, state.PID = true, 0
		role := "mpiexec"
		if s.layout.Transient {
			role = "spawner"
		}
		hello := fmt.Sprintf("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0 methane=%s kvsname=%s local=%d",
			role, s.layout.Name, s.localSizes[s.layout.Nodes[rank]])
		if s.layout.Parent != "" {
			hello += " parent=" + escape(s.layout.Parent)
		}
		if s.layout.Recording != "" {
			hello += " record=" + escape(s.layout.Recording)
		}
		return hello, nil
	case "finalize":
		state.Joined, state.Finalized = false, true
		state.cancelWarnings()
		return "cmd=finalize_ack rc=0", nil
	case "warn_me":
		state.wantsWarning = true
		return "", nil
	case "ready":
		state.answerWarning()
		return "", nil
	case "get_maxes":
		return fmt.Sprintf("cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=%d", maxStandardValue), nil
	case "get_appnum":
		return fmt.Sprintf("cmd=appnum rc=0 appnum=%d", s.layout.Programs[rank]), nil
	case "get_universe_size":
		return fmt.Sprintf("cmd=universe_size rc=0 size=%d", max(s.layout.Universe, len(s.ranks))), nil
	case "get_my_kvsname":
		return "cmd=my_kvsname rc=0 kvsname=" + s.layout.Name, nil
	case "put":
		// The fields are cloned, or each would keep its whole line alive.
		key, value := strings.Clone(m["key"]), strings.Clone(m["value"])
		const overhead = 64
		if state.stored += len(key) + len(value) + overhead; state.stored > maxStored {
			return "cmd=put_result " + refusal(fmt.Errorf("a rank may publish at most %d bytes", maxStored)), nil
		}
		s.values[key] = value
		s.fresh = append(s.fresh, key)
		return "cmd=put_result rc=0", nil
	case "get":
		if value := s.values[m["key"]]; value != "" {
			return "cmd=get_result rc=0 value=" + value, nil
		}
		return "cmd=get_result " + refusal(errNoKey), nil
	case "barrier_in":
		if state.inBarrier {
			return "", errors.New("the rank is in the barrier already")
		}
		state.inBarrier, state.snapshot, state.PID = true, m["snapshot"] != "", m.number("pid")
		if m["process"] != "" {
			s.values[processKey(rank)] = m["process"]
			s.fresh = append(s.fresh, processKey(rank))
		}
		s.entered++
		return "", nil
	case "publish_name", "unpublish_name", "lookup_name":
		return "cmd=" + strings.TrimSuffix(m["cmd"], "name") + "result " + refusal(errors.New("this launcher has no name service")), nil
	}
	return "", errors.New("unknown command")
}

// settleBarrier releases the ranks in the barrier if it is complete or never can be.
func (s *Server) settleBarrier() []reply {
	if s.entered == 0 || s.entered < len(s.ranks) && s.barrierErr == nil {
		return nil
	}
	out := "cmd=barrier_out rc=0\n"
	if s.barrierErr != nil {
		out = "cmd=barrier_out " + refusal(s.barrierErr) + "\n"
	}
	withValues := sync.OnceValue(func() string {
		var b strings.Builder
		for _, key := range s.fresh {
			fmt.Fprintf(&b, "cmd=entry key=%s value=%s\n", key, s.values[key])
		}
		return b.String() + out
	})
	var replies []reply
	for rank := range s.ranks {
		switch state := &s.ranks[rank]; {
		case state.inBarrier && state.snapshot:
			replies = append(replies, reply{rank, withValues()})
		case state.inBarrier:
			replies = append(replies, reply{rank, out})
		}
		s.ranks[rank].inBarrier = false
	}
	s.entered, s.fresh, s.barrierErr = 0, nil, s.firstExit
	return replies
}

func (s *Server) send(replies []reply) {
	for _, r := range replies {
		s.launcher.SendPMI(r.rank, r.lines)
	}
}

// Exited records that a rank is gone: every barrier that it has not entered
// fails with why.
func (s *Server) Exited(rank int, why error) {
	s.mu.Lock()
	s.firstExit = cmp.Or(s.firstExit, why)
	if !s.ranks[rank].inBarrier {
		s.barrierErr = cmp.Or(s.barrierErr, why)
	}
	s.ranks[rank].children, s.ranks[rank].Exited = nil, true
	s.values[exitedKey(rank)] = "yes"
	replies := s.settleBarrier()
	s.mu.Unlock()
	s.send(replies)
}

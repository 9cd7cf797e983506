package pmi

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/methane/methane/internal/explain"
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
	// Record takes a line of [Reporter.Record].
	Record(rank int, data string) error

	// The methods below are called under the server's lock.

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
	localRanks map[int]string // the list of each node's

	mu         sync.Mutex
	ranks      []*rankState
	values     map[string]string
	fresh      []string // keys put since the last barrier
	entered    int
	barrierErr error // why the barrier under way cannot complete
	firstExit  error // why no later one can
}

type rankState struct {
	// absence is what to say of the rank if it does not answer inspect. It is Silent for one that
	// has offered to, and Foreign for any other that has joined.
	absence   explain.Absence
	aborted   bool
	inBarrier bool
	snapshot  bool // wants the values with its barrier_out
	stored    int
	spawn     *spawnRequest     // being received
	children  map[string]func() // by id, how to kill each spawned job that the rank follows

	// See question.go.
	pid          string
	wantsWarning bool
	answers      []chan string // by question
}

// NewServer returns the server of a job.
func NewServer(layout Layout, launcher Launcher) *Server {
	s := &Server{
		layout:     layout,
		launcher:   launcher,
		localRanks: formatLocalRanks(layout.Nodes),
		values:     map[string]string{mappingKey: formatMapping(layout.Nodes), parentKey: layout.Parent},
	}
	for range layout.Nodes {
		s.ranks = append(s.ranks, &rankState{absence: explain.Unjoined, children: map[string]func(){}})
	}
	return s
}

// Handle acts on one line from a rank. Calls for one rank must not overlap.
// After an error the rank's connection is useless.
func (s *Server) Handle(rank int, line string) (err error) {
	reply := ""
	if data, ok := strings.CutPrefix(line, recordsPrefix); ok {
		err = s.launcher.Record(rank, data)
	} else if s.ranks[rank].spawn != nil || strings.TrimSpace(line) == "mcmd=spawn" {
		return s.continueSpawn(rank, line)
	} else {
		s.mu.Lock()
		reply, err = s.answer(rank, parseMessage(line))
		s.unlockAndSettle()
	}
	if err != nil {
		return fmt.Errorf("bad PMI request %.60q: %w", line, err)
	}
	if reply != "" {
		s.launcher.SendPMI(rank, reply+"\n")
	}
	return nil
}

// answer returns the immediate reply to a request, if it has one. The caller holds s.mu.
func (s *Server) answer(rank int, m message) (string, error) {
	state := s.ranks[rank]
	switch m["cmd"] {
	case "init":
		const hello = "cmd=response_to_init pmi_version=1 pmi_subversion=1 "
		if m["pmi_version"] != "1" {
			return hello + "rc=-1", nil
		}
		state.absence = explain.Foreign
		kind := mpiexec
		if s.layout.Transient {
			kind = spawner
		}
		local := s.localRanks[s.layout.Nodes[rank]]
		return fmt.Sprintf(hello+"rc=0 methane=%d kvsname=%s ranks=%s", kind, s.layout.Name, local) +
			optional("parent", s.layout.Parent) + optional("record", s.layout.Recording), nil
	case "finalize":
		s.launcher.Finalized(rank)
		state.absence = explain.Finalized
		state.withdraw()
		return "cmd=finalize_ack rc=0", nil
	case "abort":
		state.aborted = true
		state.withdraw()
		s.mu.Unlock() // the launcher may warn the other ranks, and wait for their answers
		defer s.mu.Lock()
		code := FailureCode(m.number("exitcode"))
		if !s.launcher.Abort(rank, code, m.text("message"), m["connected"] == "true") {
			return "cmd=abort_ack", nil
		}
	case "connection":
		s.launcher.SetConnection(rank, Connection{m["name"], m["child"] == "true", m["connected"] == "true"})
		return "cmd=connection_ack", nil
	case "spawn_kill":
		if kill := state.children[m["id"]]; kill != nil {
			kill()
		}
	case "spawn_release":
		delete(state.children, m["id"])
	case "warn_me":
		state.wantsWarning = true
	case "answer":
		state.takeAnswer(m.number("question"), m.text("text"))
	case "get_maxes":
		return fmt.Sprintf("cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=%d", maxStandardValue), nil
	case "get_appnum":
		return fmt.Sprintf("cmd=appnum rc=0 appnum=%d", s.layout.Programs[rank]), nil
	case "get_universe_size":
		return fmt.Sprintf("cmd=universe_size rc=0 size=%d", max(s.layout.Universe, len(s.ranks))), nil
	case "get_my_kvsname":
		return "cmd=my_kvsname rc=0 kvsname=" + s.layout.Name, nil
	case "put":
		return "cmd=put_result " + result(s.put(state, m["key"], m["value"])), nil
	case "get":
		if value := s.values[m["key"]]; value != "" {
			return "cmd=get_result rc=0 value=" + value, nil
		}
		return "cmd=get_result " + result(errNoKey), nil
	case "barrier_in":
		if state.inBarrier {
			return "", errors.New("the rank is in the barrier already")
		}
		state.inBarrier = true
		s.entered++
		if state.pid = m["pid"]; state.pid != "" {
			state.absence = explain.Silent
		}
		var process string
		if process, state.snapshot = m["process"]; state.snapshot {
			return "", s.put(state, processKey(rank), process)
		}
	case "publish_name", "unpublish_name", "lookup_name":
		refusal := result(errors.New("this launcher has no name service"))
		return "cmd=" + strings.TrimSuffix(m["cmd"], "name") + "result " + refusal, nil
	default:
		return "", errors.New("unknown command")
	}
	return "", nil
}

func (s *Server) put(by *rankState, key, value string) error {
	const overhead = 64
	if by.stored += len(key) + len(value) + overhead; by.stored > maxStored {
		return fmt.Errorf("a rank may publish at most %d bytes", maxStored)
	}
	key = strings.Clone(key) // a field would keep its whole line alive
	s.values[key] = strings.Clone(value)
	s.fresh = append(s.fresh, key)
	return nil
}

// unlockAndSettle releases s.mu, and then the ranks in the barrier if it is complete or never
// can be. Sending to them may block.
func (s *Server) unlockAndSettle() {
	if s.entered == 0 || s.entered < len(s.ranks) && s.barrierErr == nil {
		s.mu.Unlock()
		return
	}
	out := "cmd=barrier_out " + result(s.barrierErr) + "\n"
	withValues := sync.OnceValue(func() string {
		var b strings.Builder
		for _, key := range s.fresh {
			fmt.Fprintf(&b, "cmd=entry key=%s value=%s\n", key, s.values[key])
		}
		return b.String() + out
	})
	replies := make([]string, len(s.ranks))
	for rank, state := range s.ranks {
		if state.inBarrier && state.snapshot {
			replies[rank] = withValues()
		} else if state.inBarrier {
			replies[rank] = out
		}
		state.inBarrier = false
	}
	s.entered = 0
	s.fresh = nil
	s.barrierErr = s.firstExit
	s.mu.Unlock()
	for rank, reply := range replies {
		if reply != "" {
			s.launcher.SendPMI(rank, reply)
		}
	}
}

// Exiting is the first news that a rank is gone, and tells the other ranks nothing yet. It reports
// whether the rank had joined and not finalized since, and whether it had aborted.
func (s *Server) Exiting(rank int) (joined, aborted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.ranks[rank]
	joined = state.absence == explain.Foreign || state.absence == explain.Silent
	state.absence = explain.Exited
	state.withdraw()
	clear(state.children)
	return joined, state.aborted
}

// Exited follows Exiting. Every barrier that the rank has not entered fails with why.
func (s *Server) Exited(rank int, why error) {
	s.mu.Lock()
	defer s.unlockAndSettle()
	s.firstExit = cmp.Or(s.firstExit, why)
	if !s.ranks[rank].inBarrier {
		s.barrierErr = cmp.Or(s.barrierErr, why)
	}
	s.values[exitedKey(rank)] = "yes"
}

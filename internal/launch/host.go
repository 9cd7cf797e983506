// Package launch starts the ranks of a job, serves them PMI, and supervises
// them until they exit. It is the core of mpiexec, and of a spawn that has no launcher to ask.
//
// A [Launcher] runs jobs. For each, a [Placer] chooses the hosts, and each [Host] gets a launch
// [Request] for its ranks. There an [Agent] starts and steers them, and reports to the job:
//
//	Launcher → job ── Request, then Agent's calls ──→ agent → rank processes
//	           job ←───────────── Events ──────────── agent ← their PMI lines, output and exits
//
// The agent of this host is in local.go, and package remote carries the same calls to other hosts.
// A job passes PMI lines to its [pmi.Server], decides which failure is the cause (failure.go), and
// is ended along with the jobs that are connected to it (end.go, connection.go).
//
// A launcher has one lock for itself and all its jobs. A PMI server's lock is taken before it.
package launch

import (
	"os"
	"syscall"

	"github.com/methane/methane/internal/pmi"
)

// A Cmd is one program of a job: N ranks of Path, on Hosts if any are named.
type Cmd = pmi.Cmd

// A Host is a machine that runs ranks.
type Host interface {
	Name() string
	// Start carries out a request in the background, and passes what comes of it to observe.
	// Rank 0, if it is in the request, reads stdin, which may be nil.
	Start(request *Request, stdin *os.File, observe func(Event)) Agent
}

// A Request asks one host to launch its part of a job.
type Request struct {
	Size     int // of the whole job
	Programs []Program
	Spawned  bool
	Bind     bool    // give each rank its own share of the cores
	Terminal [2]bool // by Stream: it leads to a terminal
	// Detached ranks may outlive this process, and write straight to its output.
	Detached bool
}

// A Program is a command with a complete environment, and the ranks that run it on one host.
type Program struct {
	Cmd
	Ranks []int
}

// Ranks returns the ranks of all the programs, in order.
func (r *Request) Ranks() (ranks []int) {
	for _, p := range r.Programs {
		ranks = append(ranks, p.Ranks...)
	}
	return ranks
}

// An Agent is a host's agent for one launch request. It steers the ranks that it has started.
type Agent interface {
	// SendPMI sends PMI lines to a rank.
	SendPMI(rank int, lines string)
	// Halt stops the ranks where they stand, in preparation for SIGKILL. It
	// returns when they are stopped, or when their host has taken too long to say so.
	Halt()
	// Signal signals the ranks. After SIGKILL the agent finishes promptly.
	Signal(sig syscall.Signal)
}

// An Event is news from an agent. A rank's PMI lines come in order, and those it
// sent before it exited come before Exited.
type Event struct {
	Kind    EventKind
	Rank    int
	Data    []byte // valid only while the event is being observed
	Stream  Stream
	Exit    Exit
	Failure *StartError
}

// An EventKind says which fields of an Event are set.
type EventKind int

// The kinds of event.
const (
	Started  EventKind = iota + 1 // once, when every rank runs, or with the Failure of one that does not
	PMILine                       // Rank, Data
	Output                        // Rank, Stream, Data: whole lines, unless one is very long or never ends
	Exited                        // Rank, Exit
	Finished                      // the last
)

// A Stream is one of a rank's two outputs.
type Stream int

// The streams.
const (
	Stdout Stream = iota
	Stderr
)

// An Exit says how a rank ended.
type Exit struct {
	PID    int
	Code   int
	Signal syscall.Signal // if it was killed
	Halted bool           // it was alive when its agent was halted
	Lost   string         // why nothing more is known of it
}

// A StartError says why a rank could not be started.
type StartError struct {
	Code   int // an exit code, as a shell would choose it
	Reason string
}

func (e *StartError) Error() string { return e.Reason }

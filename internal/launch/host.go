// Package launch starts the ranks of a job, serves them PMI, and sees them to
// their end. It is the core of mpiexec, and of a spawn that has no launcher to ask.
//
// A [Launcher] runs jobs. A job gives each [Host] an [Order], gets a [Crew] to
// steer that host's ranks with, and follows them as their [Observer].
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
	// Start carries out an order in the background. Rank 0, if it is in the
	// order, reads stdin, which may be nil.
	Start(order *Order, stdin *os.File, observer Observer) Crew
}

// An Order is one host's share of a job.
type Order struct {
	Size     int   // of the whole job
	Programs []Cmd // with complete environments
	Ranks    []Rank
	Spawned  bool
	Bind     bool    // give each rank its own share of the cores
	Terminal [2]bool // by Stream: it leads to a terminal
	// Detached ranks may outlive this process, and write straight to its output.
	Detached bool
}

// A Rank is a process to start.
type Rank struct {
	Rank    int
	Program int // index in Order.Programs
}

// A Crew is the ranks that one order started.
type Crew interface {
	// Reply sends PMI lines to a rank.
	Reply(rank int, lines string)
	// Halt stops the ranks where they stand, in preparation for SIGKILL. It
	// returns when they are stopped, or when the host has had its chance.
	Halt()
	// Signal signals the ranks. After SIGKILL the crew finishes promptly.
	Signal(sig syscall.Signal)
}

// An Observer follows a crew. A rank's requests come in order, and those it
// sent before it exited come before Exited.
type Observer interface {
	// Started is called once, when every rank runs or one could not be started.
	Started(failure *StartError)
	Request(rank int, line string)
	// Output delivers whole lines, unless a line is very long or never ends.
	// The data is valid only during the call.
	Output(rank int, stream Stream, data []byte)
	Exited(rank int, exit Exit)
	// Finished is the last call.
	Finished()
}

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
	Halted bool           // it was alive when its crew was halted
	Lost   string         // why nothing more is known of it
}

// A StartError says why a rank could not be started.
type StartError struct {
	Code   int // an exit code, as a shell would choose it
	Reason string
}

func (e *StartError) Error() string { return e.Reason }

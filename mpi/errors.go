package mpi

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
)

// A Class is an MPI error class. Test for one with errors.Is.
type Class = fault.Class

// The error classes.
const (
	ErrRank       Class = fault.Rank       // a rank or root outside the communicator
	ErrTag        Class = fault.Tag        // a negative tag
	ErrType       Class = fault.Type       // a type with pointers, or a message of another type
	ErrCount      Class = fault.Count      // a buffer of the wrong length
	ErrTruncate   Class = fault.Truncate   // a message longer than its receive; the part that fits is stored
	ErrRequest    Class = fault.Request    // a request that was waited for twice, or never
	ErrConcurrent Class = fault.Concurrent // two blocking collectives at once on one communicator
	ErrProcFailed Class = fault.ProcFailed // a process that the call depends on has died or finalized
	ErrRevoked    Class = fault.Revoked    // see [Comm.Revoke]
	ErrSpawn      Class = fault.Spawn      // a program could not be started
	ErrPort       Class = fault.Port       // a port that is garbled or closed, or has another secret
	ErrClosed     Class = fault.Closed     // a communicator, session or listener that is closed, here or at the peer
	ErrArg        Class = fault.Arg        // any other bad argument or setting
	ErrMismatch   Class = fault.Mismatch   // ranks passed different arguments to a collective
	ErrNoMemory   Class = fault.NoMemory   // shared memory could not be had
	ErrTransport  Class = fault.Transport  // an unreachable peer: a missing or differing netmod, or no descriptors
)

// The error classes of windows and files.
const (
	ErrEpoch       Class = fault.Epoch       // a one-sided call outside its epoch, or an epoch opened or closed twice
	ErrRange       Class = fault.Range       // an access outside the target's part of a window
	ErrFlavor      Class = fault.Flavor      // a call that needs a shared or a dynamic window
	ErrIO          Class = fault.IO          // a failed file operation of no other class
	ErrNoSpace     Class = fault.NoSpace     // a full disk, or a quota or file size limit
	ErrNoFile      Class = fault.NoFile      // a file or folder that does not exist
	ErrFileExists  Class = fault.FileExists  // a file that was to be created exclusively
	ErrPermission  Class = fault.Permission  // a file that may not be opened so, or was not opened for this
	ErrMode        Class = fault.Mode        // flags for opening a file that contradict each other
	ErrUnsupported Class = fault.Unsupported // a call that the file's mode or its file system rules out
)

// An OpError is the failure of one operation.
type OpError struct {
	Op   string // "recv"
	Comm string // "world/split(1)"
	Rank int    // this process's, in Comm
	Peer *Peer  // nil if no single peer is involved
	Tag  Tag    // AnyTag if there is none
	Err  error  // wraps a Class, a context error, or both
}

// A Peer is the other process of a failed operation. PID and Host are zero if it was
// never reached.
type Peer struct {
	Rank, WorldRank, PID int
	Host                 string
}

func (e *OpError) Unwrap() error { return e.Err }

func (e *OpError) Error() string {
	var text strings.Builder
	text.WriteString("mpi: ")
	if e.Comm != "" {
		fmt.Fprintf(&text, "rank %d: ", e.Rank)
	}
	text.WriteString(e.Op)
	if p := e.Peer; p != nil {
		relation := "with"
		switch e.Op {
		case "send", "ssend":
			relation = "to"
		case "recv", "probe", "mprobe":
			relation = "from"
		}
		fmt.Fprintf(&text, " %s rank %d", relation, p.Rank)
		if p.PID != 0 && errors.Is(e.Err, ErrProcFailed) {
			fmt.Fprintf(&text, " (%s, pid %d)", p.Host, p.PID)
		}
	}
	if e.Tag != AnyTag {
		fmt.Fprintf(&text, " tag %d", e.Tag)
	}
	if e.Comm != "" {
		fmt.Fprintf(&text, " on %s", e.Comm)
	}
	fmt.Fprintf(&text, ": %v", e.Err)
	return text.String()
}

var errNilComm = fault.Arg.Errorf("the communicator is nil")

// noComm words the errors of calls that have no communicator.
var noComm *Comm

// fail words the result of the named operation on c, which may be nil.
func (c *Comm) fail(op string, err error) error {
	if err == nil {
		return nil
	}
	return c.newError(op, err)
}

// newError takes the operation's name from err if op is empty.
func (c *Comm) newError(op string, err error) error {
	e := &OpError{Op: op, Tag: AnyTag, Err: err}
	if c != nil {
		e.Comm, e.Rank = c.comm.Name(), c.comm.Rank()
	}
	inner, ok := err.(*ch4.OpError) //nolint:errorlint // a wrapped one is part of a longer story
	if !ok {
		if op == "" {
			e.Op = "wait"
		}
		return e
	}
	e.Peer, e.Err = (*Peer)(inner.Peer), inner.Err
	if op == "" {
		e.Op, e.Comm, e.Rank = inner.Op, inner.Comm.Name(), inner.Comm.Rank()
	}
	if e.Op == inner.Op && inner.Tag >= 0 && inner.Tag <= math.MaxInt32 {
		e.Tag = Tag(inner.Tag)
	}
	return e
}

// failed words an error that names its own operation.
func failed(err error) error { return noComm.fail("", err) }

// Package fault holds MPI's error classes, which every layer of the runtime uses.
package fault

import "fmt"

// A Class is an MPI error class, for errors.Is.
type Class int

// The classes. Package mpi documents them. Their values travel between processes.
const (
	Rank Class = iota + 1
	Tag
	Type
	Count
	Truncate
	Request
	Concurrent
	ProcFailed
	Revoked
	Spawn
	Port
	Closed
	Arg
	Mismatch
	NoMemory
	Transport
	Epoch
	Range
	Flavor
	IO
	NoSpace
	NoFile
	FileExists
	Permission
	Mode
	Unsupported
)

var texts = [...]string{
	Rank:        "invalid rank",
	Tag:         "invalid tag",
	Type:        "invalid type",
	Count:       "invalid count",
	Truncate:    "message truncated",
	Request:     "invalid request",
	Concurrent:  "concurrent collectives",
	ProcFailed:  "process failed",
	Revoked:     "communicator revoked",
	Spawn:       "spawn failed",
	Port:        "invalid port",
	Closed:      "closed",
	Arg:         "invalid argument",
	Mismatch:    "ranks disagree",
	NoMemory:    "out of memory",
	Transport:   "transport unavailable",
	Epoch:       "wrong synchronization",
	Range:       "outside the window",
	Flavor:      "wrong kind of window",
	IO:          "input/output error",
	NoSpace:     "no space",
	NoFile:      "no such file",
	FileExists:  "file exists",
	Permission:  "permission denied",
	Mode:        "invalid file mode",
	Unsupported: "unsupported operation",
}

func (c Class) Error() string {
	if c < Rank || int(c) >= len(texts) {
		return fmt.Sprintf("error class %d", int(c))
	}
	return texts[c]
}

// Errorf returns an error of this class, with a detail in the form of [fmt.Errorf].
func (c Class) Errorf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", c, fmt.Errorf(format, args...))
}

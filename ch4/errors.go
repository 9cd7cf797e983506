package ch4

import (
	"errors"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/internal/fault"
)

// An OpError says which operation failed. The front ends word it.
type OpError struct {
	Op   string
	Comm *Comm
	Peer *Process // nil if no single peer is involved
	Tag  Tag
	Err  error
}

func (e *OpError) Error() string { return e.Err.Error() }
func (e *OpError) Unwrap() error { return e.Err }

// A Process describes a member of a communicator. PID and Host are known once it
// has been talked to.
type Process struct {
	Rank, WorldRank, PID int
	Host                 string
}

// ErrSessionClosed is the error of everything after [Device.Close].
var ErrSessionClosed = fault.Closed.Errorf("the session has been closed")

var (
	errCommClosed   = fault.Closed.Errorf("the communicator has been closed")
	errStaleRequest = fault.Request.Errorf("it has already been waited for")
)

// describe wraps the error of an operation with a rank, whose peer is p if that is known.
func (c *Comm) describe(kind opKind, rank int, tag Tag, p *peer, err error) *OpError {
	e := &OpError{Op: opNames[kind], Comm: c, Tag: tag, Err: err}
	if p != nil {
		member := c.memberAt(rank, tag)
		group := c.remote
		process := p.Process()
		if !group.Has(member) {
			group = c.local
		}
		e.Peer = &Process{member - group.Start, int(process.Name.Rank), process.PID, process.Host}
	}
	return e
}

// IsGone reports whether an error means that the peer has died, finalized or closed
// the communicator, rather than that something is wrong here.
func IsGone(err error) bool {
	return !errors.Is(err, fault.Revoked) &&
		(errors.Is(err, fault.ProcFailed) || errors.Is(err, conn.ErrClosed) || errors.Is(err, fault.Transport))
}

// HasLeft reports whether an error means that the peer has finalized or closed the
// communicator, in good order.
func HasLeft(err error) bool {
	return errors.Is(err, conn.ErrClosed) || errors.Is(err, conn.ErrFinalized) || errors.Is(err, errNobodyLeft)
}

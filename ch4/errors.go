package ch4

import (
	"errors"
	"fmt"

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
		member, group, process := c.memberAt(rank, tag), c.remote, p.Process()
		if !group.Has(member) {
			group = c.local
		}
		e.Peer = &Process{member - group.Start, int(process.Name.Rank), process.PID, process.Host}
	}
	return e
}

// A Leak is an operation that a program left behind.
type Leak struct {
	What string // "recv request", or "unreceived message"
	Comm string
	Rank int // the peer, AnySource, or ProcNull if there is none
	Tag  Tag
	Sent bool // the peer is the destination
}

func (l *Leak) Unwrap() error { return fault.Request }

func (l *Leak) Error() string {
	if l.Rank == ProcNull {
		return fmt.Sprintf("leaked %s on %s", l.What, l.Comm)
	}
	direction, rank, tag := "from", fmt.Sprint("rank ", l.Rank), fmt.Sprint("tag ", int64(l.Tag))
	if l.Sent {
		direction = "to"
	}
	if l.Rank == AnySource {
		rank = "any rank"
	}
	if l.Tag == AnyTag {
		tag = "any tag"
	}
	return fmt.Sprintf("leaked %s %s %s %s on %s", l.What, direction, rank, tag, l.Comm)
}

// Leaks is the error of a close that found operations left behind. The close has
// taken place all the same.
type Leaks struct {
	First []error // of type *Leak
	Count int
}

func (l *Leaks) Unwrap() []error { return l.First }

func (l *Leaks) Error() string {
	text := errors.Join(l.First...).Error()
	if more := l.Count - len(l.First); more > 0 {
		text += fmt.Sprintf("\nand %d more", more)
	}
	return text
}

func (l *Leaks) add(leak Leak) {
	const shown = 10
	l.Count++
	if len(l.First) < shown {
		l.First = append(l.First, new(leak))
	}
}

func (l *Leaks) addOp(o *op) {
	l.add(Leak{What: o.name() + " request", Comm: o.comm.name, Rank: o.rank, Tag: o.tag, Sent: o.kind.sends()})
}

func (l *Leaks) orNil() error {
	if l.Count == 0 {
		return nil
	}
	return new(*l)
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

package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/internal/fault"
)

// A constructor of a communicator, a window or a file is collective, and a bad argument must
// not leave the other ranks waiting. So if one fails before it has reached the runtime, its
// stub declines in its place: all ranks get an error, and the communicator stays usable.

// takeTurn returns the communicator for a constructor to give to the runtime.
func (c *comm) takeTurn() *coll.Comm {
	c.turns.Add(1)
	return c.Comm
}

// A turn is what a stub knows of its communicator before the constructor runs.
type turn struct {
	comm  *comm // nil if the handle is bad
	taken uint32
}

func turnOn(h abi.Handle) turn {
	c := comms.Get(h)
	if c == nil {
		return turn{}
	}
	return turn{c, c.turns.Load()}
}

// keep declines if the constructor has failed without taking its turn. It does not wait, so
// that a fatal error handler runs at once.
func (t turn) keep(c *call) {
	if c.err != nil && t.comm != nil && t.comm.turns.Load() == t.taken && t.comm.Members().Size() > 1 {
		cause := fault.Arg.Errorf("MPI_%s: %s", entryNames[c.entry], c.err.Error())
		detached.Add(construct.Decline(t.comm.Comm, cause), pt2pt.Linger, nil)
	}
}

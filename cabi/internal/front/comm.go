package front

import (
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/dynamic"
)

// A comm is an MPI_Comm.
type comm struct {
	*coll.Comm
	object
	hinted
	buffered

	peers     uint // the size of the remote group, where every message can find it at once
	instance  *instance
	subgroups construct.Parent
	origin    // of its groups
	topology  *processTopology
	shape     *published.Comm // of a duplicate, to which MPI_Comm_idup gives a handle before it has members
	users     atomic.Int64    // its handle, and the persistent requests that may outlive that
	turns     atomic.Uint32   // counts the constructors; see collective.go
}

var (
	comms      = handle.Table[comm]{Observer: publisher(&published.Tables.Comms, (*comm).describe)}
	parentComm atomic.Pointer[comm]
)

var commHints = []string{
	"mpi_assert_no_any_tag", "false",
	"mpi_assert_no_any_source", "false",
	"mpi_assert_exact_length", "false",
	"mpi_assert_allow_overtaking", "false",
	"mpi_assert_strict_persistent_collective_ordering", "false",
	memoryKindsKey, "mpi,system",
}

func (c *call) comm(h abi.Handle) *comm {
	found := comms.Get(h)
	if found == nil {
		if found = lookup(c, &comms, h, abi.ErrComm); found == nil {
			return nil
		}
	}
	c.blame(&found.object)
	c.peers = found.peers
	return found
}

func defineComm(h abi.Handle, name string, c *comm) {
	c.handle, c.peers = h, uint(c.Remote().Size)
	c.rename(name)
	comms.Define(h, c)
}

func (c *comm) register() (abi.Handle, error) {
	if c.shape != nil {
		c.peers = uint(c.shape.RemoteSize)
	} else {
		c.peers = uint(c.Remote().Size)
	}
	h, err := comms.Add(c, &c.handle)
	if err != nil {
		c.release()
	}
	return h, err
}

// newComm returns a communicator that has no handle yet. The error handler may be nil.
func (r *instance) newComm(made *ch4.Comm, session *mpiSession, e *errhandler) *comm {
	both := new(struct { // one allocation
		comm
		side coll.Comm
	})
	c := &both.comm
	c.Comm = both.side.Init(made, r.Check)
	c.subgroups.Comm = made
	c.origin = origin{&c.subgroups, session}
	c.instance, c.owner, c.known = r, c, commHints
	c.handler.Store(e)
	c.retain()
	return c
}

// child is newComm for a communicator that inherits from c.
func (c *comm) child(made *ch4.Comm) *comm {
	return c.instance.newComm(made, c.session, c.handler.Load())
}

// registerChild returns the handle for what a constructor made from c, which may be nothing.
func (c *comm) registerChild(made *ch4.Comm, err error) (abi.Handle, error) {
	if made == nil || err != nil {
		return 0, err
	}
	return c.child(made).register()
}

func (c *comm) retain() { c.users.Add(1) }

func (c *comm) release() {
	if c.users.Add(-1) == 0 {
		_ = dynamic.Close(c.Comm.Comm) // which can only report leaks; see withoutLeaks
	}
}

// removeHandle does what freeing and disconnecting have in common.
func (c *comm) removeHandle() error {
	if err := c.prepareToFree(abi.ErrComm); err != nil {
		return err
	}
	if err := c.flushBuffer(); err != nil {
		return err
	}
	parentComm.CompareAndSwap(c, nil)
	comms.Remove(c.handle)
	return nil
}

func commFree(c *comm) error {
	err := c.removeHandle()
	if err == nil {
		c.release()
	}
	return err
}

func (c *call) inter(h abi.Handle) *comm {
	found := c.comm(h)
	if found != nil && !found.IsInter() {
		c.fail(abi.ErrComm.Errorf("it is not an intercommunicator"))
	}
	return found
}

var errInter = abi.ErrComm.Errorf("it is an intercommunicator")

func (c *call) intra(h abi.Handle) *comm {
	found := c.comm(h)
	if found != nil && found.IsInter() {
		c.fail(errInter)
	}
	return found
}

func (c *comm) groupOf(span ch4.Span) (abi.Handle, error) {
	return c.newGroup(construct.GroupOf(c.Comm.Comm, span))
}

// describe returns what C answers to queries about c.
func (c *comm) describe() (d published.Comm) {
	if c.shape != nil {
		d = *c.shape
	} else {
		d.Rank, d.Size = c.Rank(), c.Local().Size
		d.Inter, d.RemoteSize = number(c.IsInter()), c.Remote().Size
	}
	d.Topology, d.Object = topoTest(c), c.attachments()
	if c.topology != nil {
		d.Grid = c.topology.Grid
	}
	return d
}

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
	errorScope
	named
	hinted
	buffered
	attrs attributes

	instance  *instance
	subgroups construct.Parent
	session   *mpiSession // nil in the world model
	topology  *processTopology
	shape     *published.Comm // of a duplicate, to which MPI_Comm_idup gives a handle before it has members
	users     atomic.Int64    // its handle, and the persistent requests that may outlive that
	turns     atomic.Uint32   // counts the constructors; see collective.go
}

var (
	comms      handle.Table[comm]
	parentComm atomic.Pointer[comm]
)

var commHints = []string{
	"mpi_assert_no_any_tag", "false", "mpi_assert_no_any_source", "false", "mpi_assert_exact_length", "false",
	"mpi_assert_allow_overtaking", "false", "mpi_assert_strict_persistent_collective_ordering", "false",
	memoryKindsKey, "mpi,system",
}

func (c *call) comm(h abi.Handle) *comm {
	found := comms.Get(h)
	if found == nil {
		if found = lookup(c, &comms, h, abi.ErrComm); found == nil {
			return nil
		}
	}
	c.blame(&found.errorScope)
	return found
}

func defineComm(h abi.Handle, name string, c *comm) {
	c.handle = h
	c.rename(name)
	comms.Define(h, c)
}

func (c *comm) register() (_ abi.Handle, err error) {
	if c.handle, err = comms.Add(c); err != nil {
		c.release()
	}
	return c.handle, err
}

// newComm returns a communicator that has no handle yet. The error handler may be nil.
func (r *instance) newComm(made *ch4.Comm, session *mpiSession, e *errhandler) *comm {
	both := new(struct { // one allocation
		comm
		side coll.Comm
	})
	c := &both.comm
	c.Comm, c.instance, c.session = both.side.Init(made, r.Check), r, session
	c.subgroups.Comm, c.owner, c.known = made, c, commHints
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
	if handle.Predefined(c.handle) {
		return abi.ErrComm.Errorf("a predefined one cannot be freed")
	}
	if c.isFreed() { // only an error handler may still use the handle
		return badHandle(c.handle, abi.ErrComm)
	}
	if err := c.attrs.clear(c.handle); err != nil {
		return err
	}
	if err := flushBuffer(c); err != nil {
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

func commRank(c *comm) (int, error)       { return c.Rank(), nil }
func commSize(c *comm) (int, error)       { return c.Local().Size, nil }
func commTestInter(c *comm) (bool, error) { return c.IsInter(), nil }

func (c *call) inter(h abi.Handle) *comm {
	found := c.comm(h)
	if found != nil && !found.IsInter() {
		c.fail(abi.ErrComm.Errorf("it is not an intercommunicator"))
	}
	return found
}

func (c *comm) needIntra() error {
	if c.IsInter() {
		return abi.ErrComm.Errorf("it is an intercommunicator")
	}
	return nil
}

func commRemoteSize(c *comm) (int, error) { return c.Remote().Size, nil }

func (c *comm) groupOf(span ch4.Span) (abi.Handle, error) {
	return (&group{origin: origin{&c.subgroups, c.session}}).with(construct.GroupOf(c.Comm.Comm, span))
}

func commGroup(c *comm) (abi.Handle, error) { return c.groupOf(c.Local()) }

func commRemoteGroup(c *comm) (abi.Handle, error) { return c.groupOf(c.Remote()) }

func commCompare(a, b *comm) (int, error) {
	return likenesses[construct.Compare(a.Comm.Comm, b.Comm.Comm)], nil
}

func (c *comm) attributes() (*attributes, objectKind, abi.Handle) {
	return &c.attrs, commKind, c.handle
}

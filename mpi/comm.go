package mpi

import (
	"context"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/dynamic"
	"github.com/methane/methane/mpi/internal/bridge"
)

// A Comm is a communicator: a group of processes, and a space of messages among them
// that no other communicator can see. An intercommunicator joins two groups; the
// ranks in its sends and receives are those of the remote one.
type Comm struct {
	comm      *ch4.Comm
	coll      *coll.Comm
	agreement construct.Agreement
	subgroups construct.Parent
	session   *Session
	lineage   bridge.Lineage
}

func (s *Session) wrap(c *ch4.Comm) *Comm {
	if c == nil {
		return nil
	}
	both := new(struct { // one allocation
		Comm
		side coll.Comm
	})
	both.comm, both.coll, both.session = c, both.side.Init(c, s.session.Check), s
	both.subgroups.Comm = c
	return &both.Comm
}

// Rank returns this process's rank in its group (MPI_Comm_rank).
func (c *Comm) Rank() int { return c.comm.Rank() }

// Size returns the number of ranks in this process's group (MPI_Comm_size).
func (c *Comm) Size() int { return c.comm.Local().Size }

// RemoteSize returns the size of the other group, or 0 on an intracommunicator
// (MPI_Comm_remote_size).
func (c *Comm) RemoteSize() int {
	if !c.comm.IsInter() {
		return 0
	}
	return c.comm.Remote().Size
}

// IsInter reports whether c is an intercommunicator (MPI_Comm_test_inter).
func (c *Comm) IsInter() bool { return c.comm.IsInter() }

// Name returns what errors call the communicator, such as "world/split(1)".
func (c *Comm) Name() string { return c.comm.Name() }

// Session returns the session that the communicator belongs to.
func (c *Comm) Session() *Session { return c.session }

// Logger returns the session's logger, with this process's world rank and the
// communicator's name.
func (c *Comm) Logger() *zap.Logger {
	return c.comm.Device().Logger().With(zap.String("comm", c.Name()))
}

// Close frees the communicator once the operations under way on it have ended
// (MPI_Comm_free). It is local, never blocks, and may be repeated or called on nil.
// Messages that were waiting to be received are dropped, and reported as [ErrRequest].
func (c *Comm) Close() error {
	if c == nil {
		return nil
	}
	return c.fail("close", dynamic.Close(c.comm))
}

// Revoke makes every present and future operation on the communicator fail with
// [ErrRevoked] and the text of cause, on all ranks (MPIX_Comm_revoke). It is local and
// does not block. [Comm.Agree], [Comm.Shrink] and closing still work.
func (c *Comm) Revoke(cause error) {
	if c != nil {
		c.comm.Revoke(cause)
	}
}

// Failed returns the ranks that this process knows to have died, in the remote group
// of an intercommunicator (MPIX_Comm_get_failed). It is local.
func (c *Comm) Failed() []int {
	if c == nil {
		return nil
	}
	return c.comm.Failed(c.comm.Remote())
}

func init() {
	bridge.LineageOf = func(comm any) *bridge.Lineage { return &comm.(*Comm).lineage }
	bridge.Run = func(ctx context.Context, comm any, name string, f func(*ch4.Comm, *coll.Call) error) error {
		c := comm.(*Comm)
		if c == nil {
			return c.fail(name, errNilComm)
		}
		return c.fail(name, c.coll.Run(ctx, name, func(k *coll.Call) error { return f(c.comm, k) }))
	}
}

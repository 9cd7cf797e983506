package mpi

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/dynamic"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi/internal/bridge"
)

// derive runs a constructor, unless c is nil, and wraps its result.
func (c *Comm) derive(op string, constructor func() (*ch4.Comm, error)) (*Comm, error) {
	if c == nil {
		return nil, c.fail(op, errNilComm)
	}
	return c.deriveFrom(&c.lineage, op, constructor)
}

func (c *Comm) deriveFrom(
	parent *bridge.Lineage, op string, constructor func() (*ch4.Comm, error),
) (*Comm, error) {
	id := parent.NextComm()
	inner, err := constructor()
	made := c.session.wrap(inner)
	if made != nil {
		made.lineage.ID = id
	}
	return made, c.fail(op, err)
}

// revokeFor revokes c for a bad argument that only this rank may have passed to a collective call,
// since the others would wait for it. It returns err.
func (c *Comm) revokeFor(op string, err error) error {
	c.comm.RevokeAfter(op, err)
	return err
}

// Dup returns a communicator with the same ranks and its own messages. It is collective
// (MPI_Comm_dup).
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	return c.derive("dup", func() (*ch4.Comm, error) {
		return construct.Dup(ctx, c.coll, "dup")
	})
}

// Undefined is a color with which [Comm.Split] returns nil, as it does for any negative one.
const Undefined = -1

// Split returns a communicator of the ranks that pass the same color, ordered by key and
// then by rank. It is collective (MPI_Comm_split). An intercommunicator's two groups are
// split alike, and a color that only one of them has gives nil.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	return c.derive("split", func() (*ch4.Comm, error) {
		return construct.Split(ctx, c.coll, color, key)
	})
}

// SplitNode returns a communicator of the ranks on this host, in their order. It is
// collective (MPI_Comm_split_type with MPI_COMM_TYPE_SHARED).
func (c *Comm) SplitNode(ctx context.Context) (*Comm, error) {
	return c.derive("split", func() (*ch4.Comm, error) {
		return construct.SplitNode(ctx, c.coll, 0)
	})
}

// Subset returns a communicator of the given ranks, in that order. It is collective over
// those ranks only, and any other gets nil at once (MPI_Comm_create_group). Calls that
// may run at the same time need different tags, which no message can match.
func (c *Comm) Subset(ctx context.Context, ranks []int, tag Tag) (*Comm, error) {
	return c.derive("subset", func() (*ch4.Comm, error) {
		if tag < 0 {
			return nil, c.revokeFor("subset", fault.Tag.Errorf("%d is negative", tag))
		}
		return c.subgroups.Subset(ctx, ranks, uint64(tag), "subset")
	})
}

// The process sets that [Session.Comm] knows.
const (
	PsetWorld = "mpi://WORLD"
	PsetSelf  = "mpi://SELF"
)

// creations are the calls of [Session.Comm] with one process set and tag.
type creations struct {
	sequence construct.Sequence
	lineage  bridge.Lineage
}

// Comm returns a new communicator of a process set, and is collective over that set
// (MPI_Comm_create_from_group). Calls that may run at the same time need different tags.
func (s *Session) Comm(ctx context.Context, pset, tag string) (*Comm, error) {
	first := &creations{lineage: bridge.Lineage{ID: construct.HashTag(pset + tag)}}
	known, _ := s.creations.LoadOrStore([2]string{pset, tag}, first)
	calls := known.(*creations)
	return s.world.deriveFrom(&calls.lineage, "comm", func() (*ch4.Comm, error) {
		ranks, err := s.session.ProcessSet(pset)
		if err != nil {
			return nil, err
		}
		// Giving up half way would revoke the base, which later calls need.
		return calls.sequence.Do(ctx, func(ctx context.Context) (*ch4.Comm, error) {
			return s.base.subgroups.Subset(ctx, ranks, construct.HashTag(tag), tag)
		})
	})
}

// Intercomm joins this communicator's group to another. It is collective over both
// (MPI_Intercomm_create). The groups' leaders talk through bridge, in which the other is
// remoteLeader; only a leader's bridge, remoteLeader and tag are read.
func (c *Comm) Intercomm(
	ctx context.Context, leader int, bridge *Comm, remoteLeader int, tag Tag,
) (*Comm, error) {
	return c.derive("intercomm", func() (*ch4.Comm, error) {
		var through *construct.Parent
		if bridge != nil {
			through = &bridge.subgroups
		}
		return dynamic.Intercomm(ctx, c.coll, leader, through, remoteLeader, int32(tag))
	})
}

// Merge returns an intracommunicator of both groups, with the one that passes high last.
// If both pass the same, the spawning or accepting group comes first. It is collective
// (MPI_Intercomm_merge).
func (c *Comm) Merge(ctx context.Context, high bool) (*Comm, error) {
	return c.derive("merge", func() (*ch4.Comm, error) {
		return construct.Merge(ctx, c.coll, high)
	})
}

// Agree returns whether ok was true on every rank, apart from those that are known to have
// died. It is collective over both groups of an intercommunicator, and works on a revoked
// communicator (MPIX_Comm_agree). All ranks that get an answer get the same, whoever dies
// meanwhile. A rank that cannot be reached, has closed c or has finalized is an error.
func (c *Comm) Agree(ctx context.Context, ok bool) (bool, error) {
	if c == nil {
		return false, c.fail("agree", errNilComm)
	}
	agreed, err := c.agreement.Agree(ctx, c.comm, ok)
	return agreed, c.fail("agree", err)
}

// Shrink returns a communicator without the ranks that are known to have died, and otherwise
// is like [Comm.Agree] (MPIX_Comm_shrink). A rank that dies during the call may be in the result.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	return c.derive("shrink", func() (*ch4.Comm, error) {
		return c.agreement.Shrink(ctx, c.comm)
	})
}

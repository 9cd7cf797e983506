package front

import (
	"cmp"
	"math"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/dynamic"
)

// These constructors find their partners through their arguments. Their stubs call them even if
// an argument is bad, with nil for a bad handle and the first error in bad, so that they can fail
// the call for every partner that the good arguments still name.

// partnersMayWait is set once such a call has failed here. If a bad argument hid the partners, they
// are waiting for this rank, and MPI_Finalize must not wait for them in turn.
var partnersMayWait atomic.Bool

func notePartners(err error) error {
	if err != nil {
		partnersMayWait.Store(true)
	}
	return err
}

// subset makes a communicator of g's members from parent, or fails for them all if bad is set.
func (g *group) subset(parent *construct.Parent, tag uint64, bad error) (*ch4.Comm, error) {
	ranks, err := g.ranksIn(parent.Comm)
	if err == nil && bad == nil {
		return parent.Subset(forever, ranks, tag, "group")
	}
	parent.Fail(ranks, bad)
	return nil, notePartners(cmp.Or(bad, err))
}

func commCreateGroup(c *comm, g *group, tag ch4.Tag, bad error) (abi.Handle, error) {
	if c == nil || c.IsInter() || g == nil {
		return 0, notePartners(bad)
	}
	return c.registerChild(g.subset(c.parent, uint64(tag), bad))
}

// commonParent returns a communicator through which the members of g and other can talk.
func (g *group) commonParent(r *instance, other *group) *construct.Parent {
	all := g.members.Union(&other.members)
	if otherJobs := all.Difference(r.base.Members()); otherJobs.Size() > 0 {
		return g.parent
	}
	return r.base.parent
}

// fromGroup returns an unregistered communicator of g, or nil if this process is not in g.
func (r *instance) fromGroup(g *group, tag string, e *errhandler, bad error) (*comm, error) {
	if bad == nil {
		bad = e.suits(commKind)
	}
	made, err := g.subset(g.commonParent(r, g), construct.HashTag(tag), bad)
	if made == nil {
		return nil, err
	}
	return r.newComm(made, g.session, e), nil
}

func commCreateFromGroup(
	r *instance, g *group, tag string, hints *info, e *errhandler, bad error,
) (abi.Handle, error) {
	if r == nil || g == nil {
		return 0, notePartners(bad)
	}
	c, err := r.fromGroup(g, tag, e, bad)
	if c == nil {
		return 0, err
	}
	c.takeHints(hints)
	return c.register()
}

func intercommCreateFromGroups(
	r *instance, g *group, leader int, remote abi.Handle, remoteLeader int,
	tag string, hints *info, e *errhandler, bad error,
) (abi.Handle, error) {
	if r == nil || g == nil {
		return 0, notePartners(bad)
	}
	if g.members.Size() == 0 || remote == abi.GroupEmpty {
		return 0, bad
	}
	var bridge *construct.Parent
	err := construct.CheckRank(&g.members, leader)
	if err == nil && construct.OwnRank(r.base.Comm.Comm, &g.members) == leader {
		bridge, remoteLeader, err = g.bridgeTo(r, remote, remoteLeader)
	}
	local, err := r.fromGroup(g, tag, e, cmp.Or(bad, err))
	if local == nil {
		if bridge != nil {
			dynamic.FailIntercomm(bridge, remoteLeader, err)
		}
		return 0, err
	}
	defer local.Close()
	// The tag differs from that of the local groups, which may be forming over the same bridge.
	number := int32(^construct.HashTag(tag) & math.MaxInt32)
	h, err := local.registerChild(dynamic.Intercomm(forever, local.Comm, leader, bridge, remoteLeader, number))
	if err == nil {
		comms.Get(h).takeHints(hints)
	}
	return h, notePartners(err)
}

// bridgeTo returns a communicator that has the leader of another group, and its rank there.
func (g *group) bridgeTo(r *instance, remote abi.Handle, leader int) (*construct.Parent, int, error) {
	other, err := find(&groups, remote, abi.ErrGroup)
	if err == nil {
		err = construct.CheckRank(&other.members, leader)
	}
	if err != nil {
		return nil, 0, err
	}
	bridge := other.commonParent(r, g)
	reachable := construct.GroupOf(bridge.Comm, bridge.Comm.Remote())
	return bridge, reachable.Rank(other.members.Handle(leader)), nil
}

func intercommCreate(
	c *comm, leader int, peers abi.Handle, remoteLeader int, tag ch4.Tag, bad error,
) (abi.Handle, error) {
	if c == nil {
		return 0, notePartners(bad)
	}
	if bad == nil && !c.Local().Has(leader) {
		bad = badRank(abi.ErrRank, leader, c.Local().Size)
	}
	var bridge *construct.Parent
	if c.Rank() == leader {
		found, err := find(&comms, peers, abi.ErrComm)
		if err != nil {
			return 0, notePartners(cmp.Or(bad, err))
		}
		bridge = found.parent
	}
	if bad != nil {
		if bridge != nil {
			dynamic.FailIntercomm(bridge, remoteLeader, bad)
		}
		return 0, notePartners(bad)
	}
	made, err := dynamic.Intercomm(forever, c.takeTurn(), leader, bridge, remoteLeader, int32(tag))
	return c.registerChild(made, notePartners(err))
}

package front

import (
	"hash/fnv"
	"math"
	"slices"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/dynamic"
)

func commDup(c *comm) (abi.Handle, error) { return commDupWithInfo(c, nil) }

func commDupWithInfo(c *comm, hints *info) (abi.Handle, error) {
	made, err := construct.Dup(forever, c.takeTurn(), "dup")
	if err != nil {
		return 0, err
	}
	return c.duplicate(made, hints)
}

func commIdup(c *comm) (child, request abi.Handle, _ error) { return commIdupWithInfo(c, nil) }

func commIdupWithInfo(c *comm, hints *info) (child, request abi.Handle, err error) {
	made, started := construct.StartDup(c.takeTurn(), "dup")
	if child, err = c.duplicate(made, hints); err != nil {
		orphans.add(started, false)
		return 0, 0, err
	}
	request, err = c.newRequest(started, collectiveRequest)
	return child, request, err
}

// duplicate gives made what a duplicate inherits from c.
func (c *comm) duplicate(made *ch4.Comm, hints *info) (abi.Handle, error) {
	child := c.child(made)
	child.topology, child.shape = c.topology, new(describeShape(c))
	if _, err := child.register(); err != nil {
		return 0, err
	}
	child.adopt(hints)
	if err := c.attrs.copyTo(&child.attrs, c.handle); err != nil {
		_ = commFree(child) // the first callback to fail is the one to report
		return 0, err
	}
	return child.handle, nil
}

func commSplit(c *comm, color, key int) (abi.Handle, error) {
	if color < 0 && color != abi.Undefined {
		return 0, abi.ErrArg.Errorf("the color %d is negative", color)
	}
	return c.adoptChild(construct.Split(forever, c.takeTurn(), color, key))
}

func commSplitType(c *comm, by, key int, hints *info) (abi.Handle, error) {
	resource, _ := hints.get("mpi_hw_resource_type")
	set, _ := hints.get("mpi_pset_name")
	guided := by == abi.CommTypeHwGuided || by == abi.CommTypeResourceGuided
	color := abi.Undefined
	switch {
	case by == abi.CommTypeShared || guided && resource == "mpi_shared_memory":
		color = construct.HostColor(c.Comm.Comm)
	case by == abi.CommTypeResourceGuided && set == processSets[0]:
		color = c.jobColor()
	case by == abi.CommTypeResourceGuided && set == processSets[1]:
		color = c.Me()
	case by == abi.CommTypeHwUnguided && c.Members().Jobs() == 1 && !c.OnOneHost():
		return c.splitStrictly(key)
	case !guided && by != abi.CommTypeHwUnguided && by != abi.Undefined:
		return 0, abi.ErrArg.Errorf("%d is not a way to split", by)
	}
	return commSplit(c, color, key)
}

// jobColor returns the first of c's members that is in this process's job.
func (c *comm) jobColor() int {
	return slices.IndexFunc(ranksIn(c.Members(), c.rank.base.Members()), func(rank int) bool { return rank != abi.Undefined })
}

// splitStrictly splits by host, unless that would divide nothing.
func (c *comm) splitStrictly(key int) (abi.Handle, error) {
	made, err := construct.SplitNode(forever, c.takeTurn(), key)
	if made != nil && made.Local().Size == c.Local().Size {
		return 0, withoutLeaks(made.Close())
	}
	return c.adoptChild(made, err)
}

// placesOf returns the rank of each of g's members in c's own group.
func placesOf(g *group, c *ch4.Comm) ([]int, error) {
	local := construct.GroupOf(c, c.Local())
	ranks := ranksIn(&g.members, &local)
	if i := slices.Index(ranks, abi.Undefined); i >= 0 {
		return nil, abi.ErrGroup.Errorf("its rank %d is not in the communicator", i)
	}
	return ranks, nil
}

func commCreate(c *comm, g *group) (abi.Handle, error) {
	ranks, err := placesOf(g, c.Comm.Comm)
	if err != nil {
		return 0, err
	}
	color, key := 0, slices.Index(ranks, c.Rank())
	if key < 0 {
		color = abi.Undefined
	} else if !c.IsInter() { // the groups are disjoint, so a member tells them apart
		color = ranks[0]
	}
	return commSplit(c, color, key)
}

func commCreateGroup(c *comm, g *group, tag int) (abi.Handle, error) {
	if err := c.needIntra(); err != nil {
		return 0, err
	}
	if tag < 0 {
		return 0, abi.ErrTag.Errorf("%d is negative", tag)
	}
	ranks, err := placesOf(g, c.Comm.Comm)
	if err != nil {
		return 0, err
	}
	return c.adoptChild(construct.Subset(forever, c.Comm.Comm, ranks, uint64(tag), "group"))
}

// meetingPlace returns a communicator through which the members of g and other can talk.
func (g *group) meetingPlace(r *rank, other *group) *ch4.Comm {
	all := g.members.Union(&other.members)
	if strangers := all.Difference(r.base.Members()); strangers.Size() > 0 {
		return g.comm
	}
	return r.base.Comm
}

func hashTag(tag string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(tag))
	return h.Sum64()
}

// fromGroup returns an unregistered communicator of g, or nil if this process is not in g.
func fromGroup(g *group, tag string, e *errhandler) (*comm, error) {
	r, err := currentRank()
	if err == nil {
		err = e.suits(commKind)
	}
	if err != nil || g.members.Size() == 0 {
		return nil, err
	}
	place := g.meetingPlace(r, g)
	ranks, err := placesOf(g, place)
	if err != nil {
		return nil, err
	}
	made, err := construct.Subset(forever, place, ranks, hashTag(tag), "group")
	if made == nil {
		return nil, err
	}
	c := &comm{Comm: coll.New(made, r.Check), rank: r, session: g.session}
	c.handler.Store(e)
	return c, nil
}

func commCreateFromGroup(g *group, tag string, hints *info, e *errhandler) (abi.Handle, error) {
	c, err := fromGroup(g, tag, e)
	if c == nil {
		return 0, err
	}
	defer c.adopt(hints)
	return c.register()
}

func intercommCreateFromGroups(g *group, leader int, remote abi.Handle, remoteLeader int, tag string, hints *info, e *errhandler) (abi.Handle, error) {
	if g.members.Size() == 0 || remote == abi.GroupEmpty {
		return 0, nil
	}
	local, err := fromGroup(g, tag, e)
	if local == nil {
		return 0, err
	}
	defer local.Close()
	if err := local.checkRoot(leader, abi.ErrRank); err != nil {
		return 0, err
	}
	var bridge *ch4.Comm
	if local.Rank() == leader {
		if bridge, remoteLeader, err = g.bridgeTo(local.rank, remote, remoteLeader); err != nil {
			return 0, err
		}
	}
	// The tag differs from that of the local groups, which may be forming over the same bridge.
	h, err := local.adoptChild(dynamic.Intercomm(forever, local.Comm, leader, bridge, remoteLeader, int32(^hashTag(tag)&math.MaxInt32)))
	if err == nil {
		comms.Get(h).adopt(hints)
	}
	return h, err
}

// bridgeTo returns a communicator that has the leader of another group, and its rank there.
func (g *group) bridgeTo(r *rank, remote abi.Handle, leader int) (*ch4.Comm, int, error) {
	other, err := find(&groups, remote, abi.ErrGroup)
	if err == nil {
		err = construct.CheckRank(&other.members, leader)
	}
	if err != nil {
		return nil, 0, err
	}
	bridge := other.meetingPlace(r, g)
	reachable := construct.GroupOf(bridge, bridge.Remote())
	return bridge, ranksIn(&other.members, &reachable)[leader], nil
}

// checkRoot checks a collective over an intracommunicator that one of its ranks leads.
func (c *comm) checkRoot(root int, class abi.Class) error {
	if err := c.needIntra(); err != nil {
		return err
	}
	if !c.Local().Has(root) {
		return class.Errorf("%d is not between 0 and %d", root, c.Local().Size-1)
	}
	return nil
}

func intercommCreate(c *comm, leader int, bridge abi.Handle, remoteLeader, tag int) (abi.Handle, error) {
	if err := c.checkRoot(leader, abi.ErrRank); err != nil {
		return 0, err
	}
	if tag < 0 {
		return 0, abi.ErrTag.Errorf("%d is negative", tag)
	}
	var through *ch4.Comm
	if c.Rank() == leader {
		peer, err := find(&comms, bridge, abi.ErrComm)
		if err != nil {
			return 0, err
		}
		through = peer.Comm.Comm
	}
	return c.adoptChild(dynamic.Intercomm(forever, c.takeTurn(), leader, through, remoteLeader, int32(tag)))
}

func intercommMerge(c *comm, high bool) (abi.Handle, error) {
	if err := c.needInter(); err != nil {
		return 0, err
	}
	return c.adoptChild(construct.Merge(forever, c.takeTurn(), high))
}

package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/fault"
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
		detached.Add(started, pt2pt.Complete, nil)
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
	child.takeHints(hints)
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
	return c.registerChild(construct.Split(forever, c.takeTurn(), color, key))
}

func commSplitType(c *comm, by, key int, hints *info) (abi.Handle, error) {
	resource, _ := hints.get("mpi_hw_resource_type")
	set, _ := hints.get("mpi_pset_name")
	guided := by == abi.CommTypeHwGuided || by == abi.CommTypeResourceGuided
	color := abi.Undefined
	switch {
	case by == abi.CommTypeShared || guided && resource == "mpi_shared_memory":
		return c.registerChild(construct.SplitNode(forever, c.takeTurn(), key))
	case by == abi.CommTypeResourceGuided && set == session.PsetWorld:
		sameJob := c.Members().Intersection(c.instance.base.Members())
		color = c.Members().Finder()(sameJob.Handle(0))
	case by == abi.CommTypeResourceGuided && set == session.PsetSelf:
		color = c.Me()
	case by == abi.CommTypeHwUnguided && c.Members().Jobs() == 1 && !c.OnOneHost():
		return c.splitStrictly(key)
	case !guided && by != abi.CommTypeHwUnguided && by != abi.Undefined:
		return 0, abi.ErrArg.Errorf("%d is not a way to split", by)
	}
	return commSplit(c, color, key)
}

// splitStrictly splits by host, unless that would divide nothing.
func (c *comm) splitStrictly(key int) (abi.Handle, error) {
	made, err := construct.SplitNode(forever, c.takeTurn(), key)
	if made != nil && made.Local().Size == c.Local().Size {
		return 0, withoutLeaks(made.Close())
	}
	return c.registerChild(made, err)
}

// ranksIn returns the rank of each of g's members in c's own group.
func (g *group) ranksIn(c *ch4.Comm) ([]int, error) {
	ranks, err := construct.RanksIn(c, c.Local(), &g.members)
	return ranks, recast(err, fault.Arg, abi.ErrGroup)
}

func commCreate(c *comm, g *group) (abi.Handle, error) {
	ranks, err := g.ranksIn(c.Comm.Comm)
	if err != nil {
		return 0, err
	}
	return c.registerChild(construct.Create(forever, c.takeTurn(), ranks))
}

// checkRoot checks a collective over an intracommunicator that one of its ranks leads.
func (c *comm) checkRoot(root int, class abi.Class) error {
	if !c.IsInter() && !c.Local().Has(root) {
		return class.Errorf("%d is not between 0 and %d", root, c.Local().Size-1)
	}
	return c.needIntra()
}

func intercommMerge(c *comm, high bool) (abi.Handle, error) {
	return c.registerChild(construct.Merge(forever, c.takeTurn(), high))
}

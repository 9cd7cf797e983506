package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/core/session"
)

func commDupWithInfo(c *comm, hints *info) (abi.Handle, error) {
	made, err := construct.Dup(forever, c.takeTurn(), "dup")
	if err != nil {
		return 0, err
	}
	return duplicate(c, made, hints)
}

func commIdupWithInfo(c *comm, hints *info) (child, request abi.Handle, err error) {
	made, started := construct.StartDup(c.takeTurn(), "dup")
	if child, err = duplicate(c, made, hints); err != nil {
		detached.Add(started, pt2pt.Complete, nil)
		return 0, 0, err
	}
	request, err = newRequest(&c.object, started, collectiveRequest)
	return child, request, err
}

// duplicate gives made what a duplicate inherits from c.
func duplicate(c *comm, made *ch4.Comm, hints *info) (abi.Handle, error) {
	child := c.child(made)
	child.topology, child.shape = c.topology, new(c.describe())
	if _, err := child.register(); err != nil {
		return 0, err
	}
	child.takeHints(hints)
	if err := c.copyAttrs(&child.object); err != nil {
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
		color = c.Members().Rank(sameJob.Handle(0))
	case by == abi.CommTypeResourceGuided && set == session.PsetSelf:
		color = c.Me()
	case by == abi.CommTypeHwUnguided && c.Members().Jobs() == 1 && !c.OnOneHost():
		return splitStrictly(c, key)
	case !guided && by != abi.CommTypeHwUnguided && by != abi.Undefined:
		return 0, abi.ErrArg.Errorf("%d is not a way to split", by)
	}
	return commSplit(c, color, key)
}

// splitStrictly splits by host, unless that would divide nothing.
func splitStrictly(c *comm, key int) (abi.Handle, error) {
	made, err := construct.SplitNode(forever, c.takeTurn(), key)
	if made != nil && made.Local().Size == c.Local().Size {
		return 0, withoutLeaks(made.Close())
	}
	return c.registerChild(made, err)
}

func commCreate(c *comm, g *group) (abi.Handle, error) {
	ranks, err := g.ranksIn(c.Comm.Comm)
	if err != nil {
		return 0, err
	}
	return c.registerChild(construct.Create(forever, c.takeTurn(), ranks))
}

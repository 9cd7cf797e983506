package rma

import (
	"errors"
	"slices"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/rma/am"
	"github.com/methane/methane/core/rma/cma"
	"github.com/methane/methane/core/rma/shm"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/shmmod"
)

// Ranks of one host cannot map the memory of each other's programs, but they can share a window of
// control data. Its locks stand for those of the real one, and each rank's part of it holds an inbox
// (package am) and then a control block for the kernel's copies (package cma).

// shareControls is collective. It returns nil on all ranks if there is no memory, as messages need none.
func (w *Window) shareControls(k *coll.Call, ranks int) ([]shm.Target, error) {
	sizes := slices.Repeat([]int{mem.SizeOf[am.Inbox]() + cma.ControlBytes(ranks)}, ranks)
	controls, err := shm.New(k, w.comm.Comm, sizes, false, w.epochs.fail)
	if errors.Is(err, fault.NoMemory) {
		return nil, nil
	}
	return controls, err
}

// useControls gives the targets their locks and the origins their near ways, and opens this rank's gates.
func (w *Window) useControls(
	controls []shm.Target, parts []part, own *am.Memory, origins []*am.Origin,
) (gates am.Gates) {
	if controls == nil {
		return gates
	}
	c, ranks := w.comm.Comm, len(parts)
	inbox := func(rank int) *am.Inbox { return mem.At[am.Inbox](controls[rank].Base) }
	gates.Server = am.ServeInbox(c, inbox(c.Rank()), own)
	if w.flavor == User {
		exposures, blocks := make([]shmmod.Exposure, ranks), make([][]byte, ranks)
		for rank, p := range parts {
			block := mem.Add(controls[rank].Base, mem.SizeOf[am.Inbox]())
			exposures[rank], blocks[rank] = p.Memory, mem.Bytes(block, cma.ControlBytes(ranks))
		}
		gates.Direct = cma.New(c.Rank(), own.Base, exposures, blocks, c.Device().Progress)
	}
	for rank, origin := range origins {
		w.targets[rank].lock = &controls[rank]
		near := am.Near{Inbox: inbox(rank), Server: gates.Server}
		if gates.Direct != nil {
			near.Direct = &gates.Direct.Targets[rank]
		}
		origin.SetNear(near)
	}
	return gates
}

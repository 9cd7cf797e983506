package bridge

import (
	"sync/atomic"
)

// A Lineage says how a program came by a communicator. Another run of the program that makes the
// same calls gets the same ID, whatever its number of ranks. That is how a spawned worker finds
// the pool that it is to serve.
type Lineage struct {
	ID           uint64 // 0 for the world
	comms, pools atomic.Uint64
}

// LineageOf returns that of comm, which is an *mpi.Comm. Package mpi sets it.
var LineageOf func(comm any) *Lineage

// NextComm returns the ID of the next communicator that is made from this one.
func (l *Lineage) NextComm() uint64 { return l.nth(l.comms.Add(1)) }

// NextPool returns the ID of the next pool that runs on the communicator.
func (l *Lineage) NextPool() uint64 { return l.nth(l.pools.Add(1)) }

func (l *Lineage) nth(n uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15 // keeps the generations apart
	return (l.ID + n) * goldenRatio
}

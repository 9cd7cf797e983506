package mpi

import "slices"

type neighborhood struct {
	sources, dests []int
	grid           bool
}

// Sources returns the ranks that this one hears from in a neighbourhood collective. In a
// grid they are the one before and the one after, or [ProcNull], for each dimension in turn.
func (n *neighborhood) Sources() []int { return slices.Clone(n.sources) }

// Dests returns the ranks that this one talks to. In a grid they are the same as its sources.
func (n *neighborhood) Dests() []int { return slices.Clone(n.dests) }

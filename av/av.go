// Package av keeps the address vectors: one table for each job that this process
// knows, with an entry for each of its ranks.
//
// Everywhere a process has a [Name]; here it has a [Handle], which is two array
// look-ups away from its entry. A table's slot is reused under a new generation,
// so a handle that outlives its table gives an error, never another process.
//
// The package takes no locks. Its user serialises the calls on a [Manager].
package av

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
)

// MaxJobSize is the largest number of ranks in a job or a group.
const MaxJobSize = 1 << 24

// A JobID is random, and so unique among all jobs on all hosts.
type JobID [16]byte

// A Name identifies a process to every other.
type Name struct {
	Job  JobID
	Rank int32
}

// Compare orders names in the same way in every process.
func (n Name) Compare(m Name) int {
	return cmp.Or(bytes.Compare(n.Job[:], m.Job[:]), cmp.Compare(n.Rank, m.Rank))
}

// A Handle names a process to the manager that issued it. The zero Handle is stale.
type Handle struct {
	tableID
	index int32
}

type tableID struct{ slot, generation uint32 }

// ErrStale means that a handle's table has been freed.
var ErrStale = errors.New("stale process handle")

// A Table holds the entries of one job. A rank costs one nil pointer until it is used.
type Table[E any] struct {
	Job     JobID
	Secret  [16]byte // what the job's processes ask a caller to prove
	Entries []*E

	id   tableID
	refs int
}

// Handle returns the handle of one of the table's ranks.
func (t *Table[E]) Handle(rank int32) Handle { return Handle{t.id, rank} }

// Held reports whether any group holds the table.
func (t *Table[E]) Held() bool { return t.refs > 0 }

// A Manager owns the tables. The zero Manager is empty and ready for use.
type Manager[E any] struct {
	slots []*Table[E] // nil where free
	free  []tableID   // the next id of each free slot
	byJob map[JobID]*Table[E]
}

// Meet returns the job's table, and makes it if there is none. A table that is
// no longer held but not yet freed is found again.
func (m *Manager[E]) Meet(job JobID, size int) (*Table[E], error) {
	if t := m.byJob[job]; t != nil {
		if len(t.Entries) != size {
			return nil, fmt.Errorf("a job of %d ranks now claims to have %d", len(t.Entries), size)
		}
		return t, nil
	}
	if size < 1 || size > MaxJobSize {
		return nil, fmt.Errorf("a job of %d ranks is outside the limits of 1 and %d", size, MaxJobSize)
	}
	t := &Table[E]{Job: job, Entries: make([]*E, size)}
	if last := len(m.free) - 1; last >= 0 {
		t.id, m.free = m.free[last], m.free[:last]
	} else {
		t.id = tableID{slot: uint32(len(m.slots)), generation: 1}
		m.slots = append(m.slots, nil)
	}
	if m.byJob == nil {
		m.byJob = make(map[JobID]*Table[E])
	}
	m.slots[t.id.slot], m.byJob[job] = t, t
	return t, nil
}

// Find returns the job's table, or nil.
func (m *Manager[E]) Find(job JobID) *Table[E] { return m.byJob[job] }

// Lookup returns a handle's table and its rank there.
func (m *Manager[E]) Lookup(h Handle) (*Table[E], int32, error) {
	if int(h.slot) < len(m.slots) {
		if t := m.slots[h.slot]; t != nil && t.id == h.tableID {
			return t, h.index, nil
		}
	}
	return nil, 0, ErrStale
}

// Of visits those of g's tables that have not been freed.
func (m *Manager[E]) Of(g Group) iter.Seq[*Table[E]] {
	return func(yield func(*Table[E]) bool) {
		for _, id := range g.tables {
			if t, _, err := m.Lookup(Handle{tableID: id}); err == nil && !yield(t) {
				return
			}
		}
	}
}

// Hold takes a reference to every table that g uses, or to none if one is stale.
func (m *Manager[E]) Hold(g Group) error {
	for _, id := range g.tables {
		if _, _, err := m.Lookup(Handle{tableID: id}); err != nil {
			return err
		}
	}
	for _, id := range g.tables {
		m.slots[id.slot].refs++
	}
	return nil
}

// Release undoes Hold, and calls unheld for each table that loses its last
// reference. That table stays until Free, so that goodbyes can be said first.
func (m *Manager[E]) Release(g Group, unheld func(*Table[E])) {
	for _, id := range g.tables {
		t := m.slots[id.slot]
		t.refs--
		if t.refs == 0 {
			unheld(t)
		}
	}
}

// Free makes the table's handles stale, unless it is held or already freed.
func (m *Manager[E]) Free(t *Table[E]) {
	if t.Held() || m.slots[t.id.slot] != t {
		return
	}
	m.slots[t.id.slot] = nil
	delete(m.byJob, t.Job)
	// A slot whose generations have run out is retired.
	if t.id.generation < math.MaxUint32 {
		m.free = append(m.free, tableID{t.id.slot, t.id.generation + 1})
	}
}

// All visits the live tables, in no order. The loop's body may free them.
func (m *Manager[E]) All() iter.Seq[*Table[E]] { return maps.Values(m.byJob) }

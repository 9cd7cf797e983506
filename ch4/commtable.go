package ch4

import "math"

// A commTable finds a communicator by its context id, which is a generation in the upper half and a
// slot in the lower. A slot is reused under the next generation, so a late packet finds nothing.
type commTable struct {
	slots   []*Comm // nil where free
	freeIDs []uint64
	idle    traffic  // of released communicators, whose operations fail at once
	spare   *traffic // of the last to be released
}

// add gives c an id, and empty queues.
func (t *commTable) add(c *Comm) {
	c.traffic, t.spare = t.spare, nil
	if c.traffic == nil {
		c.traffic = new(traffic)
	}
	if last := len(t.freeIDs) - 1; last >= 0 {
		c.id, t.freeIDs = t.freeIDs[last], t.freeIDs[:last]
	} else {
		c.id, t.slots = 1<<32|uint64(len(t.slots)), append(t.slots, nil)
	}
	t.slots[uint32(c.id)] = c
}

// find returns nil if the communicator has been released.
func (t *commTable) find(id uint64) *Comm {
	if int(uint32(id)) < len(t.slots) {
		if c := t.slots[uint32(id)]; c != nil && c.id == id {
			return c
		}
	}
	return nil
}

// remove undoes add, for a communicator whose queues are empty. They keep their storage for the next.
func (t *commTable) remove(c *Comm) {
	*c.traffic = traffic{posted: c.posted, pending: c.pending}
	t.spare, c.traffic = c.traffic, &t.idle
	t.slots[uint32(c.id)] = nil
	if c.id>>32 < math.MaxUint32 { // or the slot is retired
		t.freeIDs = append(t.freeIDs, c.id+1<<32)
	}
}

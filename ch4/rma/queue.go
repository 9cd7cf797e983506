package rma

import (
	"maps"
	"slices"
	"time"

	"github.com/methane/methane/ch4"
)

// A lockQueue is MPI's lock on the part that a server looks after.
type lockQueue struct {
	holders    map[int]bool
	exclusive  bool
	waiters    []waiter
	patrolling bool
}

type waiter struct {
	origin    int
	reply     ch4.Tag
	exclusive bool
}

// patrolEvery is how often the holders of a lock that others wait for are asked after.
const patrolEvery = 100 * time.Millisecond

// grant is the step that gives the lock to as many waiters as can have it, in their order.
func (s *server) grant() {
	if len(s.waiters) == 0 {
		s.listen()
		return
	}
	first := s.waiters[0]
	if len(s.holders) > 0 && (s.exclusive || first.exclusive) {
		if !s.patrolling {
			s.patrolling = true
			time.AfterFunc(patrolEvery, s.patrol)
		}
		s.listen()
		return
	}
	s.waiters = slices.Delete(s.waiters, 0, 1)
	s.holders[first.origin], s.exclusive = true, first.exclusive
	s.pending, s.next = s.w.comm.Isend(verdict(true), first.origin, first.reply), (*server).grant
}

// patrol revokes the window if a rank has gone with the lock. Passing the lock on would
// show the next holder whatever was left half done.
func (s *server) patrol() {
	s.mu.Lock()
	var holders []int
	if s.patrolling = len(s.waiters) > 0 && s.next != nil; s.patrolling {
		holders = slices.Collect(maps.Keys(s.holders))
	}
	s.mu.Unlock()
	for _, holder := range holders {
		if _, _, err := s.w.comm.TryProbe(holder, tagNever); err != nil {
			s.w.comm.RevokeAfter("lock", err)
			return
		}
	}
	if holders != nil {
		time.AfterFunc(patrolEvery, s.patrol)
	}
}

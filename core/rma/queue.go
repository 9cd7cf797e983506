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
	granting   int // the holder that is being told so, or nobody
	waiters    []waiter
	patrolling bool
}

const nobody = -1

type waiter struct {
	origin    int
	reply     ch4.Tag
	exclusive bool
}

// patrolEvery is how often the holders of a lock that others wait for are asked after.
const patrolEvery = 100 * time.Millisecond

// grant is the step that gives the lock to as many waiters as can have it, in their order.
func (s *server) grant() {
	s.granting = nobody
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
	s.holders[first.origin], s.exclusive, s.granting = true, first.exclusive, first.origin
	s.pending, s.next = s.w.comm.Isend(verdict(true), first.origin, first.reply), (*server).grant
}

// patrol revokes the window if a rank has gone with the lock. Passing the lock on would
// show the next holder whatever was left half done.
func (s *server) patrol() {
	s.mu.Lock()
	s.patrolling = len(s.waiters) > 0 && s.next != nil
	wanted, holders := s.patrolling, slices.Collect(maps.Keys(s.holders))
	s.mu.Unlock()
	if !wanted {
		return
	}
	for _, holder := range holders {
		if _, _, err := s.w.comm.TryProbe(holder, tagNever); err != nil && s.isHeldBy(holder) {
			s.w.comm.RevokeAfter("lock", err)
			return
		}
	}
	time.AfterFunc(patrolEvery, s.patrol)
}

// isHeldBy first serves what has come, since a rank may have unlocked before it went.
func (s *server) isHeldBy(rank int) bool {
	s.run()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holders[rank]
}

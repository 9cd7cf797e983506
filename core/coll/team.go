package coll

import "github.com/methane/methane/ch4"

// Ranks that stand for none in particular.
const (
	everybody = -1 // the root of an allreduce or an allgather
	nobody    = -2 // this process, in the other group of an intercommunicator
)

// A team is the members among which an algorithm runs, numbered from 0 as ranks.
type team struct {
	size, me int
	start    int   // the first member, if they are consecutive
	members  []int // or all of them
	starts   []int // among leaders: how many ranks are on the hosts before each, and on all

	oneHost  bool
	board    *board // on one host, once the team has proved busy
	forBoard patience
	hosts    *hosts
}

func (c *Comm) spanTeam(span ch4.Span) team {
	return team{size: span.Size, me: c.Me() - span.Start, start: span.Start}
}

// onThisHost returns the team that may have a board: t, or its ranks on this host.
func (t *team) onThisHost() *team {
	if t.hosts != nil {
		return &t.hosts.local
	}
	return t
}

// member returns the member index of a rank.
func (t *team) member(rank int) int {
	if t.members != nil {
		return t.members[rank]
	}
	return t.start + rank
}

// wrap returns the rank at a position on the ring, which is less than a turn away.
func (t *team) wrap(position int) int {
	switch {
	case position < 0:
		return position + t.size
	case position >= t.size:
		return position - t.size
	}
	return position
}

// beside returns the member that is so many places after this one on the ring.
func (t *team) beside(distance int) int { return t.member(t.wrap(t.me + distance)) }

// standsFor returns the number of ranks whose blocks a rank carries.
func (t *team) standsFor(rank int) int {
	if t.starts == nil {
		return 1
	}
	return t.starts[rank+1] - t.starts[rank]
}

// rehearses reports whether long data must wait for an empty run of the algorithm for short
// data, given that the team has one with other partners. Ranks that disagree on the length
// then meet, and compare fingerprints, where they would have waited for each other in
// different algorithms. On a board they have met already.
func (t *team) rehearses(differs bool) bool { return differs && t.board == nil }

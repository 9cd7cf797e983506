package coll

import (
	"encoding/binary"
	"slices"

	"github.com/methane/methane/ch4"
)

// hosts is how a team lies on several hosts, some of which have more than one of its
// ranks. A collective then runs within each host, and among their lowest ranks.
type hosts struct {
	local, leaders team  // only a leader is in its leaders
	host, place    []int // for each rank: the index of its host, and its rank there
	order          []int // the ranks, host by host
	starts         []int // where each host starts in order, and the last ends
	most           int   // ranks on one host
	inOrder        bool  // order is the identity
}

func (h *hosts) leads() bool { return h.local.me == 0 }

// leaderOf returns the leader of a rank's host.
func (h *hosts) leaderOf(rank int) int { return h.order[h.starts[h.host[rank]]] }

// everyone returns the team of all members: both groups of an intercommunicator.
func (c *Comm) everyone() team { return c.spanTeam(ch4.Span{Size: c.Members().Size()}) }

// survey finds out where the members are, and whether all want checks. It comes before the
// first reduction, whose bits depend on it.
func (k *Call) survey() {
	c := k.c
	c.surveyed, c.plain = true, !c.IsInter() && !c.wantsCheck
	if c.group.oneHost {
		return
	}
	const wantsCheck, isolated = 1, 2
	mine := c.Device().Host() &^ (wantsCheck | isolated)
	if !c.Device().SharesMemory() {
		mine = uint64(c.Me())<<2 | isolated
	}
	if c.check {
		mine |= wantsCheck
	}
	all := c.everyone()
	answers := equalPieces(k.temp(8*all.size), all.size)
	binary.LittleEndian.PutUint64(answers.at(all.me), mine)
	k.setInternal(0)
	k.allgatherBruck(&all, answers)
	ids := make([]uint64, all.size)
	for member := range ids {
		answer := binary.LittleEndian.Uint64(answers.at(member))
		ids[member], c.check = answer&^wantsCheck, c.check && answer&wantsCheck != 0
	}
	if k.err == nil {
		c.group.arrange(ids[c.group.start:][:c.group.size])
	}
}

// arrange takes the host of each rank.
func (t *team) arrange(ids []uint64) {
	h := &hosts{host: make([]int, t.size), place: make([]int, t.size), order: make([]int, t.size), inOrder: true}
	indices := map[uint64]int{}
	var counts []int
	for rank, id := range ids {
		index, known := indices[id]
		if !known {
			index, indices[id] = len(counts), len(counts)
			counts, h.leaders.members = append(counts, 0), append(h.leaders.members, t.member(rank))
		}
		if id == ids[t.me] {
			h.local.members = append(h.local.members, t.member(rank))
		}
		h.host[rank], h.place[rank] = index, counts[index]
		counts[index]++
	}
	if t.oneHost = len(counts) == 1; t.oneHost || len(counts) == t.size {
		return
	}
	h.starts = make([]int, len(counts)+1)
	for index, count := range counts {
		h.starts[index+1] = h.starts[index] + count
	}
	for rank := range ids {
		position := h.starts[h.host[rank]] + h.place[rank]
		h.order[position], h.inOrder = rank, h.inOrder && position == rank
	}
	h.local.size, h.local.me, h.local.oneHost = len(h.local.members), h.place[t.me], true
	h.leaders.size, h.leaders.me, h.leaders.starts, h.most = len(counts), h.host[t.me], h.starts, slices.Max(counts)
	t.hosts = h
}

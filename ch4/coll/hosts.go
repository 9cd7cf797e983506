package coll

import (
	"encoding/binary"

	"github.com/methane/methane/ch4"
)

// hosts is how a team lies on several hosts, some of which have more than one of its
// ranks. A collective then runs within each host, and among their lowest ranks.
type hosts struct {
	local, leaders team  // only a leader is in its leaders
	host, place    []int // for each rank: the index of its host, and its rank there
	order          []int // the ranks, host by host
	starts         []int // where each host starts in order, and the last ends
	inOrder        bool  // order is the identity
}

func (h *hosts) leads() bool { return h.local.me == 0 }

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
	h.leaders.size, h.leaders.me = len(counts), h.host[t.me]
	t.hosts = h
}

func (k *Call) barrierAcross(h *hosts) {
	if k.barrier(&h.local); h.leads() {
		k.barrier(&h.leaders)
	}
	k.bcast(&h.local, nil, 0)
}

func (k *Call) bcastAcross(h *hosts, data []byte, root int) {
	// A root that is not a leader reaches its own by serving its host first.
	first := h.host[root] == h.leaders.me && h.place[root] != 0
	if first {
		k.bcast(&h.local, data, h.place[root])
	}
	if h.leads() {
		k.bcast(&h.leaders, data, h.host[root])
	}
	if !first {
		k.bcast(&h.local, data, 0)
	}
}

func (k *Call) reduceAcross(t *team, dst, src []byte, root int) {
	h, partial := t.hosts, dst
	if h.leads() && root != everybody && root != t.me {
		partial = k.temp(len(src))
	}
	k.reduce(&h.local, partial, src, 0)
	switch {
	case root == everybody:
		if h.leads() {
			k.reduce(&h.leaders, dst, dst, everybody)
		}
		k.bcast(&h.local, dst, 0)
	case h.leads():
		if k.reduce(&h.leaders, partial, partial, h.host[root]); h.host[root] == h.leaders.me && root != t.me {
			k.send(partial, t.member(root))
		}
	case root == t.me:
		k.recv(dst, h.local.member(0))
	}
}

func (k *Call) allgatherAcross(t *team, all *blocks, mine []byte, total int) {
	h := t.hosts
	offsets := k.offsets(t.size, func(position int) int { return all.buffer(h.order[position]).Size })
	grouped := pieces{data: all.data, offsets: offsets}
	staged := all.list != nil || !h.inOrder
	if staged {
		grouped.data = k.temp(total)
	}
	start := h.starts[h.leaders.me]
	here := k.offsets(h.local.size, func(place int) int { return len(grouped.at(start + place)) })
	k.allgather(&h.local, &blocks{pieces: pieces{data: grouped.run(start, start+h.local.size), offsets: here}}, mine)
	if h.leads() {
		byHost := k.offsets(h.leaders.size, func(host int) int { return len(grouped.run(h.starts[host], h.starts[host+1])) })
		whole := blocks{pieces: pieces{data: grouped.data, offsets: byHost}}
		k.allgather(&h.leaders, &whole, whole.at(h.leaders.me))
	}
	k.bcast(&h.local, grouped.data, 0)
	for position := 0; staged && position < t.size && k.err == nil; position++ {
		all.buffer(h.order[position]).Unpack(0, grouped.at(position))
	}
}

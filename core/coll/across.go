package coll

// The algorithms for a team on several hosts, which are made of those within one.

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
	if h.leads() && root == everybody {
		k.reduce(&h.leaders, dst, dst, everybody)
	} else if h.leads() {
		k.reduce(&h.leaders, partial, partial, h.host[root])
	}
	if root == everybody {
		k.bcast(&h.local, dst, 0)
	} else {
		k.pass(t, partial, h.leaderOf(root), root)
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

// pass moves data from one rank to another, unless they are the same.
func (k *Call) pass(t *team, data []byte, from, to int) {
	switch {
	case from == to:
	case from == t.me:
		k.send(data, t.member(to))
	case to == t.me:
		k.recv(data, t.member(from))
	}
}

// tempIf returns temporary memory on the ranks that need it.
func (k *Call) tempIf(needed bool, size int) []byte {
	if !needed {
		return nil
	}
	return k.temp(size)
}

func (k *Call) gatherAcross(t *team, dst, mine []byte, root int) {
	h, each := t.hosts, len(mine)
	here := k.tempIf(h.leads(), h.local.size*each)
	grouped := k.tempIf(t.me == root || t.me == h.leaderOf(root), t.size*each)
	if k.gather(&h.local, here, mine, 0); h.leads() {
		k.gatherRelayed(&h.leaders, grouped, here, each, h.host[root])
	}
	if k.pass(t, grouped, h.leaderOf(root), root); t.me == root && k.err == nil {
		for position, rank := range h.order {
			copy(dst[rank*each:], cut(grouped, position*each, each))
		}
	}
}

func (k *Call) scatterAcross(t *team, mine, src []byte, root int) {
	h, each := t.hosts, len(mine)
	grouped := k.tempIf(t.me == root || t.me == h.leaderOf(root), t.size*each)
	if t.me == root {
		mine = k.temp(each) // the real one may be a part of src
		for position, rank := range h.order {
			copy(grouped[position*each:], cut(src, rank*each, each))
		}
	}
	k.pass(t, grouped, root, h.leaderOf(root))
	here := k.tempIf(h.leads(), h.local.size*each)
	if h.leads() {
		copy(here, cut(grouped, h.starts[h.leaders.me]*each, len(here)))
		k.scatterRelayed(&h.leaders, here, grouped, each, h.host[root])
	}
	k.scatter(&h.local, mine, here, 0)
}

// crates reports whether an alltoall of blocks of this size should go through the leaders.
// What one has for another is a square of blocks, as large as the fullest host needs.
func (h *hosts) crates(size int) bool {
	const unevenness = 3
	return h != nil && size <= limits.bundled && h.leaders.size*h.most <= unevenness*len(h.order) &&
		h.leaders.size*h.most*h.most*size <= limits.segment
}

func (k *Call) alltoallAcross(t *team, dst, src []byte) {
	h, each := t.hosts, len(src)/t.size
	rows := pieces{data: k.tempIf(h.leads(), h.local.size*len(src)), each: each}
	if k.gather(&h.local, rows.data, src, 0); h.leads() {
		size := h.leaders.size * h.most * h.most * each
		out, in := pieces{data: k.temp(size), each: each}, pieces{data: k.temp(size), each: each}
		cell := func(host, from, to int) int { return (host*h.most+from)*h.most + to }
		clear(out.data)
		for place := range h.local.size {
			for rank, host := range h.host {
				copy(out.at(cell(host, place, h.place[rank])), rows.at(place*t.size+rank))
			}
		}
		k.alltoall(&h.leaders, in.data, out.data)
		for place := range h.local.size {
			for rank, host := range h.host {
				copy(rows.at(place*t.size+rank), in.at(cell(host, h.place[rank], place)))
			}
		}
	}
	k.scatter(&h.local, dst, rows.data, 0)
}

// scanAcross needs each host's ranks to be consecutive. A leader's operand takes in those
// of the hosts before.
func (k *Call) scanAcross(h *hosts, dst, src []byte, exclusive bool) {
	below := k.tempIf(h.leads(), len(src))
	if k.reduce(&h.local, below, src, 0); h.leads() {
		k.scan(&h.leaders, below, below, true)
	}
	if h.leads() && h.leaders.me > 0 && k.err == nil {
		own := k.temp(len(src))
		if k.combine(own, below, src); exclusive {
			copy(dst, below)
		}
		src = own
	}
	k.scan(&h.local, dst, src, exclusive)
}

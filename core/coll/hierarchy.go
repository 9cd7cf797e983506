package coll

import (
	"slices"

	"github.com/methane/methane/core/coll/algo"
)

// A hierarchy divides a level whose ranks are on several hosts. Its algorithms are made of
// collectives on two lower levels, for each of which choose is asked again: within each host,
// and among the hosts' lowest ranks, their leaders.
type hierarchy struct {
	*level               // all the ranks
	local, leaders level // only a leader is in its leaders
	host, place    []int // for each rank: the index of its host, and its rank there
	byHost         []int // the ranks, host by host
	starts         []int // where each host starts in byHost, and the last ends
}

// setHosts takes an id of the host of each rank.
func (l *level) setHosts(ids []uint64) {
	h := &hierarchy{level: l, starts: []int{0}}
	indices := map[uint64]int{}
	var hosts [][]int // the ranks on each
	for rank, id := range ids {
		index, known := indices[id]
		if !known {
			index = len(hosts)
			indices[id] = index
			hosts = append(hosts, nil)
		}
		h.host = append(h.host, index)
		h.place = append(h.place, len(hosts[index]))
		hosts[index] = append(hosts[index], rank)
	}
	l.oneHost = len(hosts) == 1
	if l.oneHost || len(hosts) == l.Size {
		return
	}
	var leaders []int
	for _, ranks := range hosts {
		leaders = append(leaders, ranks[0])
		h.byHost = append(h.byHost, ranks...)
		h.starts = append(h.starts, len(h.byHost))
		l.fullest = max(l.fullest, len(ranks))
	}
	here := hosts[h.host[l.Me]]
	h.local = l.among(algo.Ranks{Size: len(here), Me: h.place[l.Me], Start: l.Start, Members: here})
	h.local.oneHost = true
	h.leaders = l.among(algo.Ranks{Size: len(hosts), Me: h.host[l.Me], Start: l.Start, Members: leaders})
	l.hosts, l.hostCount = h, len(hosts)
	l.consecutive = slices.IsSorted(h.byHost)
}

func (h *hierarchy) leads() bool { return h.local.Me == 0 }

// leaderOf returns the leader of a rank's host.
func (h *hierarchy) leaderOf(rank int) int { return h.leaders.Members[h.host[rank]] }

// sizes returns the function that gives the size of a host's blocks together.
func (h *hierarchy) sizes(each int) func(host int) int {
	return func(host int) int { return each * (h.starts[host+1] - h.starts[host]) }
}

// pass moves data from one rank to another, unless they are the same.
func (h *hierarchy) pass(data []byte, from, to int) {
	switch {
	case from == to:
	case from == h.Me:
		h.Send(data, h.Member(to))
	case to == h.Me:
		h.Recv(data, h.Member(from))
	}
}

func (h *hierarchy) barrier() {
	h.local.barrier()
	if h.leads() {
		h.leaders.barrier()
	}
	h.local.bcast(nil, 0)
}

func (h *hierarchy) bcast(data []byte, root int) {
	// A root that is not a leader reaches its own by serving its host first.
	first := h.host[root] == h.leaders.Me && h.place[root] != 0
	if first {
		h.local.bcast(data, h.place[root])
	}
	if h.leads() {
		h.leaders.bcast(data, h.host[root])
	}
	if !first {
		h.local.bcast(data, 0)
	}
}

func (h *hierarchy) reduce(dst, src []byte, root int) {
	rootHost := algo.All
	if root != algo.All {
		rootHost = h.host[root]
		if root != h.Me {
			dst = h.TempIf(h.leads(), len(src))
		}
	}
	h.local.reduce(dst, src, 0)
	if h.leads() {
		h.leaders.reduce(dst, dst, rootHost)
	}
	if root == algo.All {
		h.local.bcast(dst, 0)
	} else {
		h.pass(dst, h.leaderOf(root), root)
	}
}

// allgather works on the blocks in the order of byHost, in a copy unless they lie so already.
func (h *hierarchy) allgather(all *algo.Blocks, mine []byte, total int) {
	grouped := algo.Blocks{Data: all.Data}
	grouped.Offsets = h.Offsets(h.Size, func(i int) int { return all.Buffer(h.byHost[i]).Size })
	staged := all.List != nil || !h.consecutive
	if staged {
		grouped.Data = h.Temp(total)
	}
	here := grouped
	here.Offsets = here.Offsets[h.starts[h.leaders.Me]:][:h.local.Size+1]
	h.local.allgather(&here, mine)
	if h.leads() {
		hosts := algo.Blocks{Data: grouped.Data, Offsets: h.TempInts(len(h.starts))}
		for host, start := range h.starts {
			hosts.Offsets[host] = grouped.Offsets[start]
		}
		h.leaders.allgather(&hosts, hosts.At(h.leaders.Me))
	}
	h.local.bcast(grouped.Data, 0)
	for i := 0; staged && i < h.Size && h.Err == nil; i++ {
		all.Buffer(h.byHost[i]).Unpack(0, grouped.At(i))
	}
}

func (h *hierarchy) gather(dst, mine []byte, root int) {
	each := len(mine)
	here := h.TempIf(h.leads(), h.local.Size*each)
	grouped := h.TempIf(h.Me == root || h.Me == h.leaderOf(root), h.Size*each)
	h.local.gather(here, mine, 0)
	if h.leads() {
		h.leaders.GatherBinomial(grouped, here, h.sizes(each), h.host[root])
	}
	h.pass(grouped, h.leaderOf(root), root)
	for i := 0; h.Me == root && i < h.Size && h.Err == nil; i++ {
		copy(dst[h.byHost[i]*each:], algo.Cut(grouped, i*each, each))
	}
}

func (h *hierarchy) scatter(mine, src []byte, root int) {
	each := len(mine)
	grouped := h.TempIf(h.Me == root || h.Me == h.leaderOf(root), h.Size*each)
	if h.Me == root {
		mine = h.Temp(each) // the real one may be a part of src
		for i, rank := range h.byHost {
			copy(grouped[i*each:], algo.Cut(src, rank*each, each))
		}
	}
	h.pass(grouped, root, h.leaderOf(root))
	here := h.TempIf(h.leads(), h.local.Size*each)
	if h.leads() {
		copy(here, algo.Cut(grouped, h.starts[h.leaders.Me]*each, len(here)))
		h.leaders.ScatterBinomial(here, grouped, h.sizes(each), h.host[root])
	}
	h.local.scatter(mine, here, 0)
}

// alltoall gathers each host's rows of blocks at its leader. The leaders exchange squares of
// blocks, all padded to the size that the fullest host needs.
func (h *hierarchy) alltoall(dst, src []byte) {
	each, side := len(src)/h.Size, h.fullest
	rows := algo.Blocks{Data: h.TempIf(h.leads(), h.local.Size*len(src)), Each: each}
	h.local.gather(rows.Data, src, 0)
	if h.leads() {
		size := h.leaders.Size * side * side * each
		out := algo.Blocks{Data: h.Temp(size), Each: each}
		in := algo.Blocks{Data: h.Temp(size), Each: each}
		cell := func(host, from, to int) int { return (host*side+from)*side + to }
		clear(out.Data)
		for place := range h.local.Size {
			for rank, host := range h.host {
				copy(out.At(cell(host, place, h.place[rank])), rows.At(place*h.Size+rank))
			}
		}
		h.leaders.alltoall(in.Data, out.Data)
		for place := range h.local.Size {
			for rank, host := range h.host {
				copy(rows.At(place*h.Size+rank), in.At(cell(host, h.place[rank], place)))
			}
		}
	}
	h.local.scatter(dst, rows.Data, 0)
}

// scan needs each host's ranks to be consecutive. A leader's operand takes in those of the
// hosts before.
func (h *hierarchy) scan(dst, src []byte, exclusive bool) {
	below := h.TempIf(h.leads(), len(src))
	h.local.reduce(below, src, 0)
	if h.leads() {
		h.leaders.scan(below, below, true)
	}
	if h.leads() && h.leaders.Me > 0 && h.Err == nil {
		own := h.Temp(len(src))
		h.Combine(own, below, src)
		if exclusive {
			copy(dst, below)
		}
		src = own
	}
	h.local.scan(dst, src, exclusive)
}

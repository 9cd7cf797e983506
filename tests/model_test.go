package tests

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// The model of a history: which processes exist, and which communicators each has open.
// It makes up steps that MPI allows, in one global order, so a correct runtime cannot deadlock.

type action string

const (
	spawn      action = "spawn"
	accept     action = "accept"
	connect    action = "connect"
	merge      action = "merge"
	duplicate  action = "dup"
	talk       action = "talk"  // everybody with everybody
	post       action = "post"  // a small send, which is received much later
	fetch      action = "fetch" // its receive
	miss       action = "miss"  // a wait for a member that has left, which must fail
	closeComm  action = "close"
	disconnect action = "disconnect"
	kill       action = "kill"
	finalize   action = "finalize"
)

type step struct {
	action     action
	who        []int
	comm, made int
	job        int // or a posted message's number
	rank       int // or the victim
	size       int
	mayFail    bool // the sender was killed
	bare       bool // it has closed every communicator with another job
}

type modelJob struct {
	processes     []int
	world, parent int
}

type modelComm struct {
	groups [2][]int // the second is empty on an intracommunicator
	open   []int
}

func (c *modelComm) members() []int { return slices.Concat(c.groups[:]...) }

// peers returns the group that a member's messages go to.
func (c *modelComm) peers(member int) []int {
	if slices.Contains(c.groups[0], member) && c.groups[1] != nil {
		return c.groups[1]
	}
	return c.groups[0]
}

type letter struct{ number, comm, from, to int }

type history struct {
	random  *rand.Rand
	steps   []step
	jobs    []modelJob
	comms   []*modelComm
	gone    []action // for each process: how it ended, or ""
	letters []letter
}

func newHistory(seed uint64) *history {
	h := &history{random: rand.New(rand.NewPCG(seed, 3))}
	for range 2 {
		h.newJob(1+h.random.IntN(2), -1)
	}
	moves := []func(){h.spawn, h.connect, h.connect, h.connect, h.derive, h.derive, h.talk, h.post, h.post, h.miss, h.close, h.close, h.end}
	for range 6 + h.random.IntN(20) {
		moves[h.random.IntN(len(moves))]()
	}
	for _, p := range h.random.Perm(len(h.gone)) {
		if h.gone[p] == "" {
			h.finalize(p)
		}
	}
	return h
}

func (h *history) String() string {
	var text strings.Builder
	for i, s := range h.steps {
		fmt.Fprintf(&text, "%d %+v\n", i, s)
	}
	return text.String()
}

func (h *history) newComm(first, second []int) int {
	h.comms = append(h.comms, &modelComm{[2][]int{first, second}, slices.Concat(first, second)})
	return len(h.comms) - 1
}

func (h *history) newJob(size, parent int) modelJob {
	job := modelJob{parent: parent}
	for range size {
		job.processes, h.gone = append(job.processes, len(h.gone)), append(h.gone, "")
	}
	job.world = h.newComm(job.processes, nil)
	h.jobs = append(h.jobs, job)
	return job
}

// pick returns a random communicator of those that fit, or -1.
func (h *history) pick(fits func(c *modelComm) bool) int {
	for _, id := range h.random.Perm(len(h.comms)) {
		if fits(h.comms[id]) {
			return id
		}
	}
	return -1
}

func whole(c *modelComm) bool      { return len(c.open) == len(c.members()) }
func wholeIntra(c *modelComm) bool { return whole(c) && c.groups[1] == nil }

func (h *history) anyOf(items []int) int { return items[h.random.IntN(len(items))] }

func (h *history) spawn() {
	id := h.pick(wholeIntra)
	if id < 0 || len(h.gone) > 6 {
		return
	}
	parents := h.comms[id].members()
	job := h.newJob(1+h.random.IntN(2), len(h.comms)+1)
	h.steps = append(h.steps, step{
		action: spawn, who: parents, comm: id, made: h.newComm(parents, job.processes), job: len(h.jobs) - 1, size: len(job.processes),
	})
}

func (h *history) connect() {
	server := h.pick(wholeIntra)
	if server < 0 {
		return
	}
	first := h.comms[server].members()
	client := h.pick(func(c *modelComm) bool {
		return wholeIntra(c) && !slices.ContainsFunc(c.open, func(p int) bool { return slices.Contains(first, p) })
	})
	if client >= 0 {
		second := h.comms[client].members()
		made := h.newComm(first, second)
		h.steps = append(h.steps, step{action: accept, who: first, comm: server, made: made}, step{action: connect, who: second, comm: client, made: made})
	}
}

func (h *history) derive() {
	id := h.pick(func(c *modelComm) bool { return whole(c) && len(c.open) > 1 })
	if id < 0 {
		return
	}
	c := h.comms[id]
	if c.groups[1] != nil && h.random.IntN(3) > 0 {
		h.steps = append(h.steps, step{action: merge, who: c.members(), comm: id, made: h.newComm(c.members(), nil)})
	} else {
		h.steps = append(h.steps, step{action: duplicate, who: c.members(), comm: id, made: h.newComm(c.groups[0], c.groups[1])})
	}
}

func (h *history) talk() {
	if id := h.pick(whole); id >= 0 {
		h.steps = append(h.steps, step{action: talk, who: h.comms[id].members(), comm: id, size: h.anyOf([]int{0, 100, 100 << 10})})
	}
}

func (h *history) post() {
	id := h.pick(func(c *modelComm) bool { return len(c.open) > 1 })
	if id < 0 {
		return
	}
	c := h.comms[id]
	from := h.anyOf(c.open)
	if to := h.anyOf(c.peers(from)); slices.Contains(c.open, to) {
		h.letters = append(h.letters, letter{len(h.steps), id, from, to})
		h.steps = append(h.steps, step{action: post, who: []int{from}, comm: id, job: len(h.steps), rank: slices.Index(c.peers(from), to)})
	}
}

func (h *history) miss() {
	id := h.pick(func(c *modelComm) bool { return len(c.open) > 0 && !whole(c) })
	if id < 0 {
		return
	}
	c := h.comms[id]
	waiter := h.anyOf(c.open)
	if absent := h.anyOf(c.peers(waiter)); !slices.Contains(c.open, absent) {
		h.steps = append(h.steps, step{action: miss, who: []int{waiter}, comm: id, rank: slices.Index(c.peers(waiter), absent)})
	}
}

// leave has a process fetch its letters on a communicator, at the last moment, and give it up.
func (h *history) leave(p, id int, how action) {
	c := h.comms[id]
	for _, l := range h.letters {
		if l.comm == id && l.to == p && how != kill {
			h.steps = append(h.steps, step{
				action: fetch, who: []int{p}, comm: id, job: l.number, rank: slices.Index(c.peers(p), l.from), mayFail: h.gone[l.from] == kill,
			})
		}
	}
	c.open = slices.DeleteFunc(c.open, func(member int) bool { return member == p })
	if how == closeComm || how == disconnect {
		h.steps = append(h.steps, step{action: how, who: []int{p}, comm: id})
	}
}

func (h *history) closing() action { return []action{closeComm, disconnect}[h.random.IntN(2)] }

func (h *history) close() {
	if id := h.pick(func(c *modelComm) bool { return len(c.open) > 0 }); id >= 0 {
		for _, p := range slices.Clone(h.comms[id].open) {
			if h.random.IntN(4) > 0 {
				h.leave(p, id, h.closing())
			}
		}
	}
}

func (h *history) leaveAll(p int, how func() action) {
	for id, c := range h.comms {
		if slices.Contains(c.open, p) {
			h.leave(p, id, how())
		}
	}
}

func (h *history) end() {
	var living []int
	for p, how := range h.gone {
		if how == "" {
			living = append(living, p)
		}
	}
	if len(living) == 0 {
		return
	}
	p := h.anyOf(living)
	if h.random.IntN(2) == 0 {
		h.finalize(p)
	} else {
		h.leaveAll(p, func() action { return kill })
		h.gone[p], h.steps = kill, append(h.steps, step{action: kill, who: living, rank: p, size: len(h.gone)})
	}
}

func (h *history) finalize(p int) {
	bare := h.random.IntN(2) == 0
	h.leaveAll(p, func() action {
		if bare {
			return h.closing()
		}
		return finalize
	})
	h.gone[p], h.steps = finalize, append(h.steps, step{action: finalize, who: []int{p}, bare: bare})
}

package hosts

import (
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/methane/methane/internal/launch"
)

// A Pool is the [launch.Placer] of mpiexec.
//
// The first job's ranks go where the mappings of their programs say. Spawned ranks that
// name no host take the job's free slots, and then join their spawner.
type Pool struct {
	remote   func(Entry) launch.Host
	job      *Mapping
	programs []*Mapping // of the first job

	mu    sync.Mutex
	hosts map[string]launch.Host
	load  map[launch.Host]int
	limit map[launch.Host]int // 0 for none
}

// NewPool returns a pool for a job and its programs, whose mappings may be the job's. One
// without entries has this host alone. remote is called once for each other host, and
// must not connect to it yet.
func NewPool(job *Mapping, programs []*Mapping, remote func(Entry) launch.Host) *Pool {
	p := &Pool{
		remote:   remote,
		job:      job,
		programs: programs,
		hosts:    map[string]launch.Host{},
		load:     map[launch.Host]int{},
		limit:    map[launch.Host]int{},
	}
	for _, m := range append([]*Mapping{job}, programs...) {
		if m.blocks == nil {
			p.add(m)
		}
	}
	return p
}

func (p *Pool) add(m *Mapping) {
	entries := m.Entries
	if len(entries) == 0 {
		entries = []Entry{{Name: "localhost", Slots: 1}}
	}
	limits := map[launch.Host]int{}
	for _, entry := range entries {
		host := p.host(entry)
		m.blocks = append(m.blocks, block{host, entry.Slots})
		limits[host] += entry.Max
	}
	for host, limit := range limits {
		p.limit[host] = max(p.limit[host], limit)
	}
	if m.PerHost != 0 {
		m.blocks = evenly(m.blocks, m.PerHost)
	}
}

// host returns the one Host for a name. Its first mention says how to log in.
func (p *Pool) host(entry Entry) launch.Host {
	name := strings.ToLower(entry.Name)
	if p.hosts[name] == nil {
		if entry.Port == 0 && isLocal(entry.Name) {
			p.hosts[name] = launch.Local{}
		} else {
			p.hosts[name] = p.remote(entry)
		}
	}
	return p.hosts[name]
}

// OnlyHere reports whether the pool has no host but this one. It must precede Place.
func (p *Pool) OnlyHere() bool {
	_, here := p.limit[launch.Local{}]
	return here && len(p.limit) == 1
}

// Slots returns the number of the job's slots.
func (p *Pool) Slots() int { return p.job.Slots() }

// Slots returns the number of slots of a mapping that a pool has been given.
func (m *Mapping) Slots() int { return countSlots(m.blocks) }

// Place implements [launch.Placer].
func (p *Pool) Place(cmds []launch.Cmd, spawner launch.Host) (placed []launch.Host, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	free := p.whereFree(spawner)
	for i, cmd := range cmds {
		next := free
		if spawner == nil {
			next = p.resume(cmds, i)
		} else if len(cmd.Hosts) > 0 {
			next, err = p.named(cmd.Hosts, spawner)
		}
		for rank := 0; rank < cmd.N && err == nil; rank++ {
			host := next()
			placed = append(placed, host)
			p.load[host]++
			if limit := p.limit[host]; limit != 0 && p.load[host] > limit {
				err = fmt.Errorf("the job needs more ranks on %s than its max_slots=%d", host.Name(), limit)
			}
		}
		if err != nil {
			p.release(placed)
			return nil, err
		}
	}
	return placed, nil
}

// resume returns a function that gives the host of each rank of one of the first job's programs.
// The ranks of the programs before it must have been placed.
func (p *Pool) resume(cmds []launch.Cmd, program int) func() launch.Host {
	m := p.programs[program]
	if m.next != nil && (m.Exact || p.programs[program-1] == m) {
		return m.next
	}
	// This is the first program of the mapping, or another mapping may have taken some of its slots.
	ranks := 0 // that the mapping has left to place
	for i := program; i < len(cmds); i++ {
		if p.programs[i] == m {
			ranks += cmds[i].N
		}
	}
	var taken map[launch.Host]int
	if !m.Exact && ranks != m.Slots() { // one rank for each slot leaves no choice
		taken = maps.Clone(p.load)
	}
	blocks := m.blocks
	if m.ByNode {
		for _, b := range merge(blocks) {
			ranks += min(taken[b.host], b.slots)
		}
		blocks = interleave(blocks, ranks)
	}
	m.next = roundRobin(blocks, taken)
	return m.next
}

// named returns a function that cycles through the hosts that a spawn names.
func (p *Pool) named(list []string, spawner launch.Host) (func() launch.Host, error) {
	entries, err := ParseList(list...)
	blocks := make([]block, len(entries))
	for i, entry := range entries {
		blocks[i] = block{spawner, entry.Slots} // localhost means the spawner's host
		if !launch.IsLoopback(entry.Name) {
			blocks[i].host = p.host(entry)
		}
	}
	return roundRobin(blocks, nil), err
}

// whereFree returns a function that gives the first host with a free slot, or fallback.
func (p *Pool) whereFree(fallback launch.Host) func() launch.Host {
	rest := merge(p.job.blocks)
	return func() launch.Host {
		for ; len(rest) > 0; rest = rest[1:] {
			if b := rest[0]; p.load[b.host] < b.slots {
				return b.host
			}
		}
		return fallback
	}
}

// Release frees the slots of a job that has ended.
func (p *Pool) Release(placed []launch.Host) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release(placed)
}

func (p *Pool) release(placed []launch.Host) {
	for _, host := range placed {
		p.load[host]--
	}
}

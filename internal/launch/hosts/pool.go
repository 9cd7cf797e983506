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
	blocks   map[*Mapping][]block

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
		blocks:   map[*Mapping][]block{},
		hosts:    map[string]launch.Host{},
		load:     map[launch.Host]int{},
		limit:    map[launch.Host]int{},
	}
	for _, m := range append([]*Mapping{job}, programs...) {
		if p.blocks[m] == nil {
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
	var blocks []block
	limits := map[launch.Host]int{}
	for _, entry := range entries {
		host := p.host(entry)
		blocks = append(blocks, block{host, entry.Slots})
		limits[host] += entry.Max
	}
	for host, limit := range limits {
		p.limit[host] = max(p.limit[host], limit)
	}
	if m.PerHost != 0 {
		blocks = evenly(blocks, m.PerHost)
	}
	p.blocks[m] = blocks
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
func (p *Pool) Slots() int { return countSlots(p.blocks[p.job]) }

// SlotsFor returns the number of slots in the mapping of one of the first job's programs.
func (p *Pool) SlotsFor(program int) int { return countSlots(p.blocks[p.programs[program]]) }

// A mapper returns a function that gives the host of each next rank of one program. It is called
// for the programs in order, each time after the ranks of the one before have been placed.
type mapper func(program int) (next func() launch.Host, err error)

// Place implements [launch.Placer].
func (p *Pool) Place(cmds []launch.Cmd, spawner launch.Host) ([]launch.Placement, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var mapProgram mapper
	if spawner == nil {
		mapProgram = p.mapFirstJob(cmds)
	} else {
		mapProgram = p.mapSpawned(cmds, spawner)
	}
	var placements []launch.Placement
	for i, cmd := range cmds {
		next, err := mapProgram(i)
		if err != nil {
			p.release(placements)
			return nil, err
		}
		for range cmd.N {
			host := next()
			placements = append(placements, launch.Placement{Host: host, Program: i})
			p.load[host]++
			if p.limit[host] != 0 && p.load[host] > p.limit[host] {
				p.release(placements)
				return nil, fmt.Errorf("the job needs more ranks on %s than its max_slots=%d", host.Name(), p.limit[host])
			}
		}
	}
	return placements, nil
}

func (p *Pool) mapFirstJob(cmds []launch.Cmd) mapper {
	toCome := map[*Mapping]int{}
	for i, cmd := range cmds {
		toCome[p.programs[i]] += cmd.N
	}
	begun := map[*Mapping]func() launch.Host{}
	return func(program int) (func() launch.Host, error) {
		m := p.programs[program]
		// The ranks of another mapping may have taken some of this one's slots meanwhile.
		if begun[m] == nil || !m.Exact && p.programs[program-1] != m {
			begun[m] = p.begin(m, toCome[m])
		}
		toCome[m] -= cmds[program].N
		return begun[m], nil
	}
}

// begin starts a round robin over the slots of a mapping, which has so many ranks left to place.
func (p *Pool) begin(m *Mapping, ranks int) func() launch.Host {
	blocks := p.blocks[m]
	var taken map[launch.Host]int
	if !m.Exact && ranks != countSlots(blocks) { // one rank for each slot leaves no choice
		taken = maps.Clone(p.load)
	}
	if m.ByNode {
		for _, b := range merge(blocks) {
			ranks += min(taken[b.host], b.slots)
		}
		blocks = interleave(blocks, ranks)
	}
	return roundRobin(blocks, taken)
}

func (p *Pool) mapSpawned(cmds []launch.Cmd, spawner launch.Host) mapper {
	free := p.whereFree(spawner)
	return func(program int) (func() launch.Host, error) {
		if len(cmds[program].Hosts) == 0 {
			return free, nil
		}
		entries, err := ParseList(cmds[program].Hosts...)
		if err != nil {
			return nil, err
		}
		blocks := make([]block, len(entries))
		for i, entry := range entries {
			blocks[i] = block{spawner, entry.Slots} // localhost means the spawner's host
			if !launch.IsLoopback(entry.Name) {
				blocks[i].host = p.host(entry)
			}
		}
		return roundRobin(blocks, nil), nil
	}
}

// whereFree returns a function that gives the first host with a free slot, or fallback.
func (p *Pool) whereFree(fallback launch.Host) func() launch.Host {
	rest := merge(p.blocks[p.job])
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
func (p *Pool) Release(placements []launch.Placement) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release(placements)
}

func (p *Pool) release(placements []launch.Placement) {
	for _, placement := range placements {
		p.load[placement.Host]--
	}
}

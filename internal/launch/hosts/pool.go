package hosts

import (
	"fmt"
	"strings"
	"sync"

	"github.com/methane/methane/internal/launch"
)

// A Pool is the [launch.Placer] of mpiexec.
//
// Ranks fill each entry's slots in turn, and start over when all are full.
// Spawned ranks that name no host take the free slots, and then join their spawner.
type Pool struct {
	entries []Entry
	perHost int
	byNode  bool
	remote  func(Entry) launch.Host

	mu    sync.Mutex
	hosts map[string]launch.Host
	load  map[launch.Host]int
	limit map[launch.Host]int
}

// NewPool returns a pool of entries, or of this host alone if there are none.
// If perHost is not 0, it replaces every host's slots. remote is called once for
// each other host, and must not connect to it yet.
func NewPool(entries []Entry, perHost int, remote func(Entry) launch.Host) *Pool {
	p := &Pool{
		perHost: perHost,
		remote:  remote,
		hosts:   map[string]launch.Host{},
		load:    map[launch.Host]int{},
		limit:   map[launch.Host]int{},
	}
	if len(entries) == 0 {
		entries = []Entry{{Name: "localhost", Slots: 1}}
	}
	for _, entry := range entries {
		p.limit[p.host(entry)] += entry.Max
	}
	p.entries = p.respace(entries)
	return p
}

// Interleave makes the hosts take one rank each in turn, whatever their slots.
// It must precede Place.
func (p *Pool) Interleave() { p.byNode = true }

// respace gives each distinct host perHost slots, if that is set.
func (p *Pool) respace(entries []Entry) []Entry {
	if p.perHost == 0 {
		return entries
	}
	var distinct []Entry
	seen := map[launch.Host]bool{}
	for _, entry := range entries {
		if host := p.host(entry); !seen[host] {
			seen[host], entry.Slots = true, p.perHost
			distinct = append(distinct, entry)
		}
	}
	return distinct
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

// Slots returns the number of the pool's slots.
func (p *Pool) Slots() int { return countSlots(p.entries) }

// SlotsFor returns the number of slots on the hosts that cmd would run on.
func (p *Pool) SlotsFor(cmd launch.Cmd) (int, error) {
	if len(cmd.Hosts) == 0 {
		return p.Slots(), nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	entries, err := ParseList(cmd.Hosts)
	return countSlots(p.respace(entries)), err
}

func countSlots(entries []Entry) (n int) {
	for _, entry := range entries {
		n += entry.Slots
	}
	return n
}

// Place seats the ranks of a job.
func (p *Pool) Place(cmds []launch.Cmd, spawner launch.Host) ([]launch.Seat, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	shared := p.inTurn(p.entries, nil)
	if spawner != nil {
		shared = p.whereFree(spawner)
	}
	var seats []launch.Seat
	for i, cmd := range cmds {
		next := shared
		if len(cmd.Hosts) > 0 {
			entries, err := ParseList(cmd.Hosts)
			if err != nil {
				p.vacate(seats)
				return nil, err
			}
			if spawner == nil {
				entries = p.respace(entries)
			}
			next = p.inTurn(entries, spawner)
		}
		for range cmd.N {
			host := next()
			seats = append(seats, launch.Seat{Host: host, Program: i})
			if p.load[host]++; p.limit[host] != 0 && p.load[host] > p.limit[host] {
				p.vacate(seats)
				return nil, fmt.Errorf("the job needs more ranks on %s than its max_slots=%d", host.Name(), p.limit[host])
			}
		}
	}
	return seats, nil
}

// inTurn returns a function that goes round the slots of entries. To a spawner,
// localhost is its own host.
func (p *Pool) inTurn(entries []Entry, spawner launch.Host) func() launch.Host {
	index, used := 0, 0
	return func() launch.Host {
		if used == entries[index].Slots || p.byNode && used == 1 {
			index, used = (index+1)%len(entries), 0
		}
		used++
		if spawner != nil && launch.IsLoopback(entries[index].Name) {
			return spawner
		}
		return p.host(entries[index])
	}
}

// whereFree returns a function that gives the first host with a free slot, or fallback.
func (p *Pool) whereFree(fallback launch.Host) func() launch.Host {
	slots := map[launch.Host]int{}
	for _, entry := range p.entries {
		slots[p.host(entry)] += entry.Slots
	}
	rest := p.entries
	return func() launch.Host {
		for ; len(rest) > 0; rest = rest[1:] {
			if host := p.host(rest[0]); p.load[host] < slots[host] {
				return host
			}
		}
		return fallback
	}
}

// Vacate frees the seats of a job that has ended.
func (p *Pool) Vacate(seats []launch.Seat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.vacate(seats)
}

func (p *Pool) vacate(seats []launch.Seat) {
	for _, seat := range seats {
		p.load[seat.Host]--
	}
}

package mpiexec

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/launch/hosts"
)

// plan returns the hosts that the job may use, and its programs.
func (c *config) plan(remote func(hosts.Entry) launch.Host) (*hosts.Pool, []launch.Cmd, error) {
	job, programs, err := c.mappings()
	if err != nil {
		return nil, nil, err
	}
	pool := hosts.NewPool(job, programs, remote)
	env := os.Environ()
	if !pool.OnlyHere() {
		env = append(env, launch.ManyHostsVar+"=1")
	}
	cmds := make([]launch.Cmd, len(c.programs))
	for i, p := range c.programs {
		cmd := launch.Cmd{Path: p.argv[0], Args: p.argv[1:], N: p.n}
		if cmd.N == 0 {
			cmd.N = programs[i].Slots()
		}
		cmd.Env = slices.Concat(env, c.genv, c.exportsFor(p), p.env)
		if cmd.Dir, err = filepath.Abs(p.dir); err != nil {
			return nil, nil, fmt.Errorf("working directory: %w", err)
		}
		cmds[i] = cmd
	}
	return pool, cmds, nil
}

// mappings returns where the job's ranks go, and where those of each program do.
func (c *config) mappings() (job *hosts.Mapping, programs []*hosts.Mapping, err error) {
	entries, err := c.jobHosts()
	if err != nil {
		return nil, nil, err
	}
	if job, err = c.job.mapping(entries); err != nil {
		return nil, nil, err
	}
	// The programs that have only the -host beside -configfile share one mapping.
	byDefault := sync.OnceValues(func() (*hosts.Mapping, error) { return c.ownMapping(placing{}, c.defaultHosts, entries) })
	for _, p := range c.programs {
		m := job
		switch own := p.repeats(c.job); {
		case p.hosts != nil || own.lists != nil:
			m, err = c.ownMapping(own, p.hosts, entries)
		case !own.isEmpty():
			m, err = c.ownMapping(own, c.defaultHosts, entries)
		case c.defaultHosts != nil:
			m, err = byDefault()
		}
		if err != nil {
			return nil, nil, err
		}
		programs = append(programs, m)
	}
	return job, programs, nil
}

// ownMapping returns the mapping of a program that has repeated options, or has named its
// hosts with -host. entries are the job's.
func (c *config) ownMapping(own placing, named []string, entries []hosts.Entry) (_ *hosts.Mapping, err error) {
	if named != nil {
		entries, err = hosts.ParseList(named...)
	} else if own.lists != nil {
		entries, err = readLists(own.lists)
	}
	if err != nil {
		return nil, err
	}
	counted := own.perHost != 0 || own.mapBy.perHost() != 0
	if !counted {
		own.perHost = c.job.perHost
	}
	if !counted || c.job.mapBy.perHost() == 0 {
		own.mapBy = cmp.Or(own.mapBy, c.job.mapBy)
	}
	m, err := own.mapping(entries)
	m.Exact = named != nil || counted
	return m, err
}

func (p *placing) mapping(entries []hosts.Entry) (m *hosts.Mapping, err error) {
	m = &hosts.Mapping{Entries: entries, PerHost: cmp.Or(p.mapBy.perHost(), p.perHost), ByNode: p.mapBy == "node"}
	if p.perHost != 0 && p.perHost != m.PerHost {
		err = fmt.Errorf("-ppn %d contradicts -map-by %s", p.perHost, p.mapBy)
	}
	return m, err
}

// jobHosts returns the hosts of the programs that name none. With no -f or -hosts, the first
// -host serves as the job's list, and is then removed from the options that it came with.
func (c *config) jobHosts() ([]hosts.Entry, error) {
	if c.job.lists != nil {
		return readLists(c.job.lists)
	}
	for _, named := range []*[]string{&c.defaultHosts, &c.programs[0].hosts} {
		if list := *named; list != nil {
			*named = nil
			return hosts.ParseList(list...)
		}
	}
	return hosts.Allocation()
}

func readLists(lists []hostList) (all []hosts.Entry, err error) {
	for _, list := range lists {
		var entries []hosts.Entry
		if list.file != "" {
			entries, err = hosts.ReadFile(list.file)
		} else {
			entries, err = hosts.ParseList(list.text)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

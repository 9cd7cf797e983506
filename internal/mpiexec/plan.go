package mpiexec

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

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
		exports := slices.Sorted(maps.Values(overlay(c.job.exports, p.exports)))
		exports = slices.DeleteFunc(exports, func(setting string) bool { return setting == "" })
		cmd.Env = slices.Concat(env, c.genv, exports, p.env)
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
	job, err = c.mapping(repeatable{}, nil, entries)
	plain := job // for the programs that say nothing of placement
	if c.defaultHosts != nil {
		plain, err = c.mapping(repeatable{}, c.defaultHosts, entries)
	}
	for _, p := range c.programs {
		m := plain
		if own := p.unlike(c.job); err == nil && (p.hosts != nil || own.places()) {
			if p.hosts == nil && own.lists == nil {
				p.hosts = c.defaultHosts
			}
			m, err = c.mapping(own, p.hosts, entries)
		}
		programs = append(programs, m)
	}
	return job, programs, err
}

// mapping returns the mapping for options of a program's own, and the hosts that its -host has
// named. What they leave open is as for the job, whose hosts are entries.
func (c *config) mapping(own repeatable, named, entries []hosts.Entry) (_ *hosts.Mapping, err error) {
	if named != nil {
		entries = named
	} else if own.lists != nil {
		entries, err = readLists(own.lists)
	}
	counted := own.perHost != 0 || own.mapBy.perHost() != 0
	if !counted {
		own.perHost = c.job.perHost
	}
	if !counted || c.job.mapBy.perHost() == 0 {
		own.mapBy = cmp.Or(own.mapBy, c.job.mapBy)
	}
	perHost := cmp.Or(own.mapBy.perHost(), own.perHost)
	if own.perHost != 0 && own.perHost != perHost {
		err = fmt.Errorf("-ppn %d contradicts -map-by %s", own.perHost, own.mapBy)
	}
	return &hosts.Mapping{
		Entries: entries,
		PerHost: perHost,
		ByNode:  own.mapBy == "node",
		Exact:   named != nil || counted,
	}, err
}

// jobHosts returns the hosts of the programs that name none. With no -f or -hosts, the first
// -host serves as the job's list, and is then removed from the options that it came with.
func (c *config) jobHosts() (entries []hosts.Entry, err error) {
	switch first := &c.programs[0]; {
	case c.job.lists != nil:
		return readLists(c.job.lists)
	case c.defaultHosts != nil:
		entries, c.defaultHosts = c.defaultHosts, nil
	case first.hosts != nil:
		entries, first.hosts = first.hosts, nil
	default:
		return hosts.Allocation()
	}
	return entries, nil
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

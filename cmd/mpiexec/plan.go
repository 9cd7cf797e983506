package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/launch/hosts"
)

// plan returns the hosts that the job may use, and its programs.
func (c *config) plan(allocation []hosts.Entry, remote func(hosts.Entry) launch.Host) (*hosts.Pool, []launch.Cmd, error) {
	entries, err := c.jobHosts(allocation)
	if err != nil {
		return nil, nil, err
	}
	pool := hosts.NewPool(entries, c.perHost, remote)
	env := os.Environ()
	if !pool.OnlyHere() || slices.ContainsFunc(c.programs, func(p program) bool { return p.hosts != nil }) {
		env = append(env, launch.ManyHostsVar+"=1")
	}
	cmds := make([]launch.Cmd, len(c.programs))
	for i, p := range c.programs {
		cmd := launch.Cmd{Path: p.argv[0], Args: p.argv[1:], Env: slices.Concat(env, c.env, p.env), Hosts: p.hosts, N: p.n}
		if cmd.Dir, err = filepath.Abs(p.dir); err != nil {
			return nil, nil, fmt.Errorf("working directory: %w", err)
		}
		if cmd.N == 0 {
			if cmd.N, err = pool.SlotsFor(cmd); err != nil {
				return nil, nil, err
			}
		}
		cmds[i] = cmd
	}
	if c.byNode {
		pool.Interleave()
	}
	return pool, cmds, nil
}

// jobHosts returns the hosts of the programs that name none.
func (c *config) jobHosts(allocation []hosts.Entry) ([]hosts.Entry, error) {
	switch first := &c.programs[0]; {
	case c.hostFile != "":
		text, err := readText(c.hostFile)
		var entries []hosts.Entry
		if err == nil {
			entries, err = hosts.ParseFile(text)
		}
		if err != nil {
			return nil, fmt.Errorf("host file %s: %w", c.hostFile, err)
		}
		return append(entries, c.hosts...), nil
	case c.hosts != nil:
		return c.hosts, nil
	case first.hosts != nil:
		list := first.hosts
		first.hosts = nil
		return hosts.ParseList(list)
	}
	return allocation, nil
}

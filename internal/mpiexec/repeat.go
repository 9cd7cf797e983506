package mpiexec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Some options are the whole job's when they are given once, wherever that is. When they
// are given again with another program, the repeat is for that program alone.

// placing holds those of them that say where ranks go. Each is zero unless it was given.
type placing struct {
	lists   []hostList
	perHost int
	mapBy   policy
}

// A policy is the value of -map-by: slot, node, or ppr:N:node.
type policy string

// perHost returns the N of ppr:N:node, or 0.
func (p policy) perHost() (n int) {
	_, _ = fmt.Sscanf(string(p), "ppr:%d:node", &n) // the others leave it 0
	return n
}

// A hostList is the value of -f, or else of -hosts.
type hostList struct{ file, text string }

func (p *placing) isEmpty() bool { return p.lists == nil && p.perHost == 0 && p.mapBy == "" }

// addList adds to the hosts that were listed among the same options.
func (p *placing) addList(list hostList) {
	if !slices.Contains(p.lists, list) {
		p.lists = append(p.lists, list)
	}
}

// fillFrom takes the options that p lacks.
func (p *placing) fillFrom(q placing) {
	p.perHost, p.mapBy = cmp.Or(p.perHost, q.perHost), cmp.Or(p.mapBy, q.mapBy)
	if p.lists == nil {
		p.lists = q.lists
	}
}

// repeats returns those of p's options that differ from the job's.
func (p *placing) repeats(job placing) placing {
	own := *p
	if slices.Equal(own.lists, job.lists) {
		own.lists = nil
	}
	if own.perHost == job.perHost {
		own.perHost = 0
	}
	if own.mapBy == job.mapBy {
		own.mapBy = ""
	}
	return own
}

// An export is a variable that -x or -iface names.
type export struct {
	name    string
	setting string // NAME=VALUE, or "" to leave it as it is
}

func sameName(e export) func(export) bool {
	return func(other export) bool { return other.name == e.name }
}

// addJobOptions takes options that stand with no program, and so can only be the job's.
func (c *config) addJobOptions(loose program) error {
	c.job.fillFrom(loose.placing)
	if again := loose.repeats(c.job); !again.isEmpty() {
		return errors.New("the job has other hosts, or another -ppn or -map-by, already: put a program's own on its line")
	}
	c.exports = append(c.exports, loose.exports...)
	return nil
}

// promoteFirstMentions gives the job each option that it lacks, from the first program that has it.
func (c *config) promoteFirstMentions() {
	for _, p := range c.programs {
		c.job.fillFrom(p.placing)
		earlier := c.exports
		for _, e := range p.exports {
			if !slices.ContainsFunc(earlier, sameName(e)) {
				c.exports = append(c.exports, e)
			}
		}
	}
}

// exportsFor returns the settings that -x and -iface make for a program.
func (c *config) exportsFor(p program) (settings []string) {
	inherited := slices.DeleteFunc(slices.Clone(c.exports), func(e export) bool { return slices.ContainsFunc(p.exports, sameName(e)) })
	for _, e := range append(inherited, p.exports...) {
		if e.setting != "" {
			settings = append(settings, e.setting)
		}
	}
	return settings
}

// setOnce sets an option that cannot have two values.
func setOnce[T comparable](option *T, value T) error {
	if *option != *new(T) && *option != value {
		return fmt.Errorf("it was given before as %v, and cannot have both values", *option)
	}
	*option = value
	return nil
}

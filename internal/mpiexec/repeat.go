package mpiexec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Some options are the whole job's when they are given once, wherever that is. When they
// are given again with another program, the repeat is for that program alone.

// A repeatable holds those options. Each is zero unless it was given.
type repeatable struct {
	lists   []hostList
	perHost int
	mapBy   policy
	exports map[string]string // by name, what -x or -iface sets: NAME=VALUE, or "" to leave it as it is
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

// places reports whether any of the options says where ranks go.
func (r repeatable) places() bool { return r.lists != nil || r.perHost != 0 || r.mapBy != "" }

// addList adds to the hosts that were listed among the same options.
func (r *repeatable) addList(list hostList) {
	if !slices.Contains(r.lists, list) {
		r.lists = append(r.lists, list)
	}
}

// fillFrom takes the options that r lacks.
func (r *repeatable) fillFrom(other repeatable) {
	r.perHost = cmp.Or(r.perHost, other.perHost)
	r.mapBy = cmp.Or(r.mapBy, other.mapBy)
	if r.lists == nil {
		r.lists = other.lists
	}
	r.exports = overlay(other.exports, r.exports)
}

func overlay(under, over map[string]string) map[string]string {
	both := map[string]string{}
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}

// unlike returns r without the options about placement that are the same for the job.
func (r repeatable) unlike(job repeatable) repeatable {
	if slices.Equal(r.lists, job.lists) {
		r.lists = nil
	}
	if r.perHost == job.perHost {
		r.perHost = 0
	}
	if r.mapBy == job.mapBy {
		r.mapBy = ""
	}
	return r
}

// addJobOptions takes options that stand with no program, and so can only be the job's.
func (c *config) addJobOptions(loose program) error {
	c.job.fillFrom(loose.repeatable)
	if loose.unlike(c.job).places() {
		return errors.New("the job has other hosts, or another -ppn or -map-by, already: " +
			"put a program's own on its line")
	}
	maps.Copy(c.job.exports, loose.exports)
	return nil
}

// setOnce sets an option that cannot have two values.
func setOnce[T comparable](option *T, value T) error {
	if *option != *new(T) && *option != value {
		return fmt.Errorf("it was given before as %v, and cannot have both values", *option)
	}
	*option = value
	return nil
}

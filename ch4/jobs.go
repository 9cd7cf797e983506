package ch4

import "github.com/methane/methane/av"

// Jobs returns the jobs that c's members belong to.
func (c *Comm) Jobs() (jobs []av.JobID) {
	c.dev.lock()
	defer c.dev.unlock()
	for t := range c.dev.tables.Of(c.members) {
		jobs = append(jobs, t.Job)
	}
	return jobs
}

// Holds reports whether a communicator of this rank has members of a job.
func (d *Device) Holds(job av.JobID) bool {
	d.lock()
	defer d.unlock()
	t := d.tables.Find(job)
	return t != nil && t.Held()
}

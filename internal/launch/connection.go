package launch

import (
	"slices"
	"strconv"

	"github.com/methane/methane/internal/pmi"
)

// A spawn by a C program connects the spawning group's jobs to the new one, in the sense of the
// MPI standard. A rank is in that connection until it disconnects or finalizes, and two jobs are
// connected while a rank of each is in it. MPI_Abort ends all that is connected to the caller's
// job, directly or not. Under mpiexec so does the failure of a connected child, unless ranks
// keep going.
//
// The launcher's lock guards the connections.

// A connection has a side for each job that has been in it.
type connection map[*job]*side

type side struct {
	child     bool         // the job was spawned, so its failure ends the others
	connected map[int]bool // by rank; false once the rank has disconnected
}

// members returns the jobs that still have a rank in the connection.
func (c connection) members() (jobs []*job) {
	for j, s := range c {
		for _, connected := range s.connected {
			if connected {
				jobs = append(jobs, j)
				break
			}
		}
	}
	return jobs
}

func (j *job) SetConnection(rank int, report pmi.Connection) {
	l := j.launcher
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connections[report.Name] == nil {
		l.connections[report.Name] = connection{}
	}
	c := l.connections[report.Name]
	if c[j] == nil {
		c[j] = &side{child: report.Child, connected: map[int]bool{}}
	}
	if report.Child {
		j.parent = nil
	}
	c[j].connected[rank] = report.Connected
	l.forgetIfEmpty(report.Name)
}

// connectForeign connects a job to its spawner until they finalize. They use another MPI library,
// which reports no disconnect, and would wait for ever for a peer that has died on either side.
// So both sides count as children.
func (j *job) connectForeign() {
	both := pmi.Connection{Name: strconv.Itoa(j.number), Child: true, Connected: true}
	j.parent.SetConnection(j.parentRank, both)
	for rank := range j.hosts {
		j.SetConnection(rank, both)
	}
}

func (j *job) Finalized(rank int) {
	l := j.launcher
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, c := range l.connections {
		if s := c[j]; s != nil && s.connected[rank] {
			s.connected[rank] = false
			l.forgetIfEmpty(name)
		}
	}
}

func (l *Launcher) forgetIfEmpty(name string) {
	if l.connections[name].members() == nil {
		delete(l.connections, name)
	}
}

// disconnect takes a job that is over out of its connections. The caller holds l.mu.
func (l *Launcher) disconnect(j *job) {
	for name, c := range l.connections {
		switch s := c[j]; {
		case s == nil:
		case s.child:
			delete(l.connections, name)
		default:
			delete(c, j)
			l.forgetIfEmpty(name)
		}
	}
}

// victims returns the other jobs that must end with j for a failure of one of its ranks.
func (l *Launcher) victims(j *job, f failure) []*job {
	l.mu.Lock()
	defer l.mu.Unlock()
	neighbours, connectedChild := map[*job][]*job{}, false
	for _, c := range l.connections {
		members := c.members()
		if s := c[j]; s != nil {
			// A disconnect does not wait for the job's other ranks, so it is this rank's that counts.
			if connected, known := s.connected[f.rank]; known && !connected {
				continue
			}
			connectedChild = connectedChild || s.child && len(members) > 1 && slices.Contains(members, j)
		}
		for _, member := range members {
			neighbours[member] = append(neighbours[member], members...)
		}
	}
	if !f.connected && (!connectedChild || l.detached || l.options.KeepGoing) {
		return nil
	}
	for child := range l.jobs { // one that is still starting would wait for its parent for ever
		neighbours[child.parent] = append(neighbours[child.parent], child)
	}
	found := []*job{j}
	for i := 0; i < len(found); i++ {
		for _, next := range neighbours[found[i]] {
			if !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	return found[1:]
}

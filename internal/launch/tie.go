package launch

import (
	"maps"
	"slices"
	"strconv"

	"github.com/methane/methane/internal/pmi"
)

// A spawn by a C program ties the spawning group's jobs to the new one. Each rank holds
// the tie until it disconnects or finalizes, and two jobs are connected while a rank of
// each holds it. MPI_Abort ends all that is connected to the caller's job, directly or
// not. Under mpiexec so does the failure of a connected child, unless ranks keep going.
//
// The launcher's lock guards the ties.

// A tie has the side of each job that has held it.
type tie map[*job]*side

type side struct {
	vital bool         // the job's failure ends the others
	holds map[int]bool // by rank; false once the rank has let go
}

func (s *side) isHeld() bool {
	if s != nil {
		for _, held := range s.holds {
			if held {
				return true
			}
		}
	}
	return false
}

func (j *job) Tie(rank int, report pmi.Tie) {
	l := j.launcher
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.ties[report.Name]
	if t == nil {
		t = tie{}
		l.ties[report.Name] = t
	}
	if t[j] == nil {
		t[j] = &side{vital: report.Child, holds: map[int]bool{}}
	}
	t[j].holds[rank] = report.Held
	if report.Child {
		j.parent = nil
	}
	if !report.Held {
		l.forgetIfLoose(report.Name)
	}
}

// tieForeign ties a job to its spawner until they finalize. Their library tells of no
// disconnect, and would wait for ever for a peer that has died on either side.
func (j *job) tieForeign() {
	both := pmi.Tie{Name: strconv.Itoa(j.number), Child: true, Held: true}
	j.parent.Tie(j.parentRank, both)
	for rank := range j.placements {
		j.Tie(rank, both)
	}
}

func (j *job) Finalized(rank int) {
	l := j.launcher
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, t := range l.ties {
		if s := t[j]; s != nil && s.holds[rank] {
			s.holds[rank] = false
			l.forgetIfLoose(name)
		}
	}
}

func (l *Launcher) forgetIfLoose(name string) {
	for _, s := range l.ties[name] {
		if s.isHeld() {
			return
		}
	}
	delete(l.ties, name)
}

// cutTies takes a job that is over out of its ties. The caller holds l.mu.
func (l *Launcher) cutTies(j *job) {
	for name, t := range l.ties {
		switch s := t[j]; {
		case s == nil:
		case s.vital:
			delete(l.ties, name)
		default:
			delete(t, j)
			l.forgetIfLoose(name)
		}
	}
}

// victims returns the other jobs that must end with j for a failure of one of its ranks.
func (l *Launcher) victims(j *job, f failure) []*job {
	l.mu.Lock()
	defer l.mu.Unlock()
	ties, vital := maps.Clone(l.ties), false
	for name, t := range ties {
		s := t[j]
		if s == nil {
			continue
		}
		// A disconnect does not wait for the other ranks, which may not have come to theirs yet.
		if held, known := s.holds[f.rank]; known && !held {
			delete(ties, name)
		} else if s.vital && s.isHeld() && len(t.holders()) > 1 {
			vital = true
		}
	}
	if !f.connected && (!vital || l.detached || l.options.KeepGoing) {
		return nil
	}
	return l.connectedTo(j, ties)
}

// connectedTo returns the other jobs that these ties lead to from one, directly or not.
func (l *Launcher) connectedTo(start *job, ties map[string]tie) []*job {
	found := map[*job]bool{}
	var visit func(j *job)
	visit = func(j *job) {
		if found[j] {
			return
		}
		found[j] = true
		for _, t := range ties {
			if t[j].isHeld() {
				for _, other := range t.holders() {
					visit(other)
				}
			}
		}
		for child := range l.jobs {
			if child.parent == j { // it is still starting, and would find nobody
				visit(child)
			}
		}
	}
	visit(start)
	delete(found, start)
	return slices.Collect(maps.Keys(found))
}

func (t tie) holders() (jobs []*job) {
	for j, s := range t {
		if s.isHeld() {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

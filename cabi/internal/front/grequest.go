package front

import (
	"cmp"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
)

// A generalRequest is an operation that the program carries out itself.
type generalRequest struct {
	task             ch4.Task
	cancelled, state abi.Address
	events           atomic.Uint32
}

const (
	completed = 1 << iota // which is also what the cancel function is told
	freedEarly
)

func grequestStart(r *instance, query, release, cancelled, state abi.Address) (abi.Handle, error) {
	task, started := r.self.StartTask("generalized")
	return newExtended(nil, started, sendRequest, &extension{
		general: &generalRequest{task: task, cancelled: cancelled, state: state},
		report: func(_ ch4.Status, status *abi.Status) error {
			return callBack(query, state, cmp.Or(status, new(abi.Status))).Err()
		},
		release: func() error { return callBack(release, state).Err() },
	})
}

func grequestComplete(r *request) error {
	if r.extension == nil || r.general == nil {
		return abi.ErrRequest.Errorf("it is not a generalized request")
	}
	g := r.general
	before := g.events.Or(completed)
	if before&completed != 0 {
		return abi.ErrRequest.Errorf("it has been completed already")
	}
	g.task.End(ch4.Status{}, nil)
	if before&freedEarly != 0 {
		return requestFree(r)
	}
	return nil
}

// markFreed notes that the program has freed the request, and reports whether it is complete.
func (g *generalRequest) markFreed() bool { return g.events.Or(freedEarly)&completed != 0 }

func (g *generalRequest) cancel() error {
	return callBack(g.cancelled, g.state, g.events.Load()&completed).Err()
}

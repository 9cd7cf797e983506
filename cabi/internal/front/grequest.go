package front

import (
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
	completed = 1 << iota
	freedEarly
)

func grequestStart(r *instance, query, release, cancelled, state abi.Address) (abi.Handle, error) {
	task, started := r.self.StartTask("generalized")
	e := &extension{general: &generalRequest{task: task, cancelled: cancelled, state: state}}
	if !query.Special() {
		e.report = func(_ ch4.Status, status *abi.Status) error {
			if status == nil {
				status = new(abi.Status)
			}
			return onCaller(func() abi.Class { return abi.C.QueryRequest(query, state, status) }).Err()
		}
	}
	if !release.Special() {
		e.release = func() error {
			return onCaller(func() abi.Class { return abi.C.FreeRequest(release, state) }).Err()
		}
	}
	return newExtended(nil, started, sendRequest, e)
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
	if g.cancelled.Special() {
		return nil
	}
	return abi.C.CancelRequest(g.cancelled, g.state, g.events.Load()&completed != 0).Err()
}

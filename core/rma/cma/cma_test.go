package cma

import (
	"testing"
	"time"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/shmmod"
)

func TestReleaseClosesTheGateAndWaitsForAWriter(t *testing.T) {
	memory := make([]byte, 1)
	parts := []shmmod.Exposure{shmmod.Expose(mem.Base(memory)), shmmod.Expose(nil)}
	controls := [][]byte{make([]byte, ControlBytes(2)), make([]byte, ControlBytes(2))}
	owner, origin := New(0, mem.Base(memory), parts, controls, nil), New(1, nil, parts, controls, nil)
	defer origin.Release()
	target, released := &origin.Targets[0], make(chan struct{})
	target.outgoing.Add(1)
	go func() {
		defer close(released)
		owner.Release()
	}()
	deadline := time.Now().Add(time.Minute)
	for !target.closed.Load() && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	if !target.closed.Load() || target.put([]byte{1}, 0) || target.get(make([]byte, 1), 0) {
		t.Error("the gate is open")
	}
	select {
	case <-released:
		t.Error("the owner has its memory back while another writes to it")
	default:
	}
	target.outgoing.Add(-1)
	select {
	case <-released:
	case <-time.After(time.Minute):
		t.Error("the owner still waits")
	}
}

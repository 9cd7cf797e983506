package ch4

import (
	"github.com/methane/methane/internal/trace"
)

// While mpiexec records the job, each blocking call begins a span and defers its end, and each
// nonblocking one leaves a mark. Otherwise a call pays one branch. Only the program's own messages
// are recorded, and recording changes nothing else about a call. The lock is not held here.

var (
	blockingNames = [...]string{opSend: "Send", opSsend: "Ssend", opProbe: "Probe", opMprobe: "Mprobe"}
	startingNames = [...]string{opSend: "Isend", opSsend: "Issend"}
)

// call describes a call for the trace. One that is not the program's own gets no name.
func (c *Comm) call(name string, peer int, tag Tag, bytes int) trace.Call {
	if tag.Offset() != user {
		return trace.Call{}
	}
	return trace.Call{
		Name:  name,
		Comm:  c.name,
		Peer:  trace.Number(peer),
		Tag:   trace.Number(tag),
		Bytes: bytes,
	}
}

// endMatch ends the span of a call that matches a message. One that takes the message counts its bytes.
func endMatch(span trace.Span, takes bool, status *Status, err *error) {
	bytes := 0
	if takes {
		bytes = status.Bytes
	}
	if *err == nil {
		span.Matched(trace.Number(status.Source), trace.Number(status.Tag), bytes)
	}
	span.End()
}

// callOnMany describes a wait for several requests.
func callOnMany(name string, n int, at func(int) Request) trace.Call {
	for i := range n {
		if at(i).call(name).Name != "" {
			return trace.Call{Name: name, Peer: trace.None, Tag: trace.None}
		}
	}
	return trace.Call{}
}

package ch4

import (
	"context"
	"slices"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/trace"
)

// While mpiexec records the job, each blocking call comes here, and is made again within
// a span. So a call that is not recorded pays one branch, and nothing on its way out.

var (
	blockingNames = [...]string{opSend: "Send", opSsend: "Ssend", opRecv: "Recv", opProbe: "Probe", opMprobe: "Mprobe"}
	startingNames = [...]string{opSend: "Isend", opSsend: "Issend", opRecv: "Irecv"}
)

// call describes a call for the trace. One that is not the program's own gets no name.
func (c *Comm) call(name string, peer int, tag Tag, bytes int) trace.Call {
	if tag.Offset() != user {
		return trace.Call{}
	}
	return trace.Call{Name: name, Comm: c.name, Peer: trace.Number(peer), Tag: trace.Number(tag), Bytes: bytes}
}

func (c *Comm) recordStart(kind opKind, buf datatype.Buffer, peer int, tag Tag) {
	if tag.Offset() == user {
		trace.Mark(c.call(startingNames[kind], peer, tag, buf.Size))
	}
}

func (b *Batch) recordStart() {
	bytes, programs := 0, false
	b.comm.dev.lock()
	for _, t := range slices.Concat(b.recvs, b.sends) {
		bytes, programs = bytes+t.buf.Size, t.tag.Offset() == user
	}
	b.comm.dev.unlock()
	if programs {
		trace.Mark(b.comm.call("Start", ProcNull, AnyTag, bytes))
	}
}

func (c *Comm) recordSend(ctx context.Context, kind opKind, buf datatype.Buffer, dest int, tag Tag) error {
	span := trace.Begin(ctx, c.call(blockingNames[kind], dest, tag, buf.Size))
	defer span.End()
	return c.send(span, kind, buf, dest, tag)
}

// endMatch ends the span of a receive or a probe, which moved so many bytes.
func endMatch(span *trace.Span, status Status, bytes int, err error) {
	if err == nil {
		span.Matched(trace.Number(status.Source), trace.Number(status.Tag), bytes)
	}
	span.End()
}

func (c *Comm) recordRecv(ctx context.Context, buf datatype.Buffer, source int, tag Tag) (Status, error) {
	span := trace.Begin(ctx, c.call(blockingNames[opRecv], source, tag, 0))
	status, err := c.Recv(span, buf, source, tag)
	endMatch(span, status, status.Bytes, err)
	return status, err
}

func (c *Comm) recordSendrecv(ctx context.Context, out datatype.Buffer, dest int, sendTag Tag, in datatype.Buffer, source int, recvTag Tag) (Status, error) {
	span := trace.Begin(ctx, c.call("Sendrecv", source, recvTag, out.Size))
	status, err := c.Sendrecv(span, out, dest, sendTag, in, source, recvTag)
	endMatch(span, status, out.Size+status.Bytes, err)
	return status, err
}

func (c *Comm) recordProbe(ctx context.Context, source int, tag Tag) (Status, error) {
	span := trace.Begin(ctx, c.call(blockingNames[opProbe], source, tag, 0))
	status, err := c.Probe(span, source, tag)
	endMatch(span, status, 0, err)
	return status, err
}

// recordMprobe counts the message's bytes, as it is as good as received.
func (c *Comm) recordMprobe(ctx context.Context, source int, tag Tag) (Message, Status, error) {
	span := trace.Begin(ctx, c.call(blockingNames[opMprobe], source, tag, 0))
	msg, status, err := c.Mprobe(span, source, tag)
	endMatch(span, status, status.Bytes, err)
	return msg, status, err
}

// call describes a wait for r, if that is live.
func (r Request) call(name string) trace.Call {
	o := r.op
	if o == nil {
		return trace.Call{}
	}
	o.dev.lock()
	defer o.dev.unlock()
	if o.gen != r.gen || o.comm == nil {
		return trace.Call{}
	}
	return o.comm.call(name, o.rank, o.tag, 0)
}

func (r *Request) recordWait(ctx context.Context) (Status, error) {
	span := trace.Begin(ctx, r.call("Wait"))
	defer span.End()
	return r.Wait(span)
}

func (r *Request) recordFinish(ctx context.Context) (Status, error) {
	span := trace.Begin(ctx, r.call("Wait"))
	defer span.End()
	return r.Finish(span)
}

// beginWaits starts the span of a wait for several requests.
func beginWaits(ctx context.Context, name string, n int, at func(int) Request) *trace.Span {
	var call trace.Call
	for i := 0; i < n && call.Name == ""; i++ {
		call = at(i).call(name)
	}
	return trace.Begin(ctx, trace.Call{Name: call.Name, Peer: trace.None, Tag: trace.None})
}

func recordWaitAll(ctx context.Context, requests []Request, report func(int, Status, error)) error {
	span := beginWaits(ctx, "WaitAll", len(requests), func(i int) Request { return requests[i] })
	defer span.End()
	return WaitAll(span, requests, report)
}

func (d *Device) recordWaitAny(ctx context.Context, n int, at func(int) *Request) (int, error) {
	span := beginWaits(ctx, "WaitAny", n, func(i int) Request { return *at(i) })
	defer span.End()
	return d.AwaitAny(span, n, at)
}

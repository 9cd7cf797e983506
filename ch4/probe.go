package ch4

import (
	"context"
	"errors"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/internal/tune"
)

// A probe is matched as a receive is (recv.go), but has no buffer. A plain one leaves its message
// for others. A matched one takes it, and becomes its receive when the program provides a buffer.

// A Message is one that Mprobe has taken out of the matcher, for one later receive.
type Message Request

// Probe waits until a matching message could be received.
func (c *Comm) Probe(ctx context.Context, source int, tag Tag) (status Status, err error) {
	if trace.Wanted(ctx) {
		defer endMatch(trace.Begin(ctx, c.call("Probe", source, tag, 0)), false, &status, &err)
	}
	c.dev.lock()
	defer c.dev.unlock()
	return c.startProbe(opProbe, source, tag, ctx.Err()).finish(ctx)
}

// TryProbe is Probe without the wait.
func (c *Comm) TryProbe(source int, tag Tag) (Status, bool, error) {
	_, status, found, err := c.try(opProbe, source, tag)
	return status, found, err
}

// Mprobe is like Probe, but no other receive can match the message afterwards.
func (c *Comm) Mprobe(ctx context.Context, source int, tag Tag) (_ Message, status Status, err error) {
	if trace.Wanted(ctx) {
		defer endMatch(trace.Begin(ctx, c.call("Mprobe", source, tag, 0)), true, &status, &err)
	}
	c.dev.lock()
	defer c.dev.unlock()
	o := c.startProbe(opMprobe, source, tag, ctx.Err())
	if o.state == opPosted {
		if err := o.wait(ctx); err != nil {
			o.abort(err)
		}
	}
	return o.probed()
}

// TryMprobe is Mprobe without the wait.
func (c *Comm) TryMprobe(source int, tag Tag) (Message, Status, bool, error) {
	return c.try(opMprobe, source, tag)
}

func (c *Comm) startProbe(kind opKind, source int, tag Tag, err error) *op {
	var p *peer
	if err == nil {
		p, err = c.route(source, tag, true)
	}
	return c.startRecv(kind, datatype.Buffer{}, source, tag, p, err)
}

func (c *Comm) try(kind opKind, source int, tag Tag) (_ Message, _ Status, found bool, _ error) {
	d := c.dev
	d.lock()
	defer d.unlock()
	o := c.startProbe(kind, source, tag, nil)
	if o.state == opPosted {
		d.engine.Poll()
	}
	if o.state != opPosted {
		msg, status, err := o.probed()
		return msg, status, err == nil, err
	}
	// A program that keeps trying is waiting, though no op of its own grows old.
	c.tries++
	if c.tries%uint(tune.ProbesPerQuery) == 0 {
		o.querySenders()
	}
	o.abort(nil)
	_, _ = o.collect()
	d.engine.Relax()
	return Message{}, Status{}, false, nil
}

// claim keeps the message that a matched probe has found, for the receive to come.
func (o *op) claim(msg *message) {
	o.observe(&msg.header)
	o.state, o.extras().message = opClaimed, msg
	if o.waiter != nil {
		o.dev.engine.Wake(o.waiter)
	}
}

// receiveClaimed turns a matched probe into a receive.
func (o *op) receiveClaimed(buf datatype.Buffer) Request {
	o.kind = opRecv
	if o.state == opClaimed {
		o.state, o.buf = opRunning, buf
		o.receiveStored(o.extra.message)
	}
	return o.request()
}

// probed returns the result of a probe that is no longer posted.
func (o *op) probed() (Message, Status, error) {
	if o.state == opClaimed {
		o.dev.store.holdClaimed(o.extra.message)
	}
	if o.kind == opMprobe && o.err == nil { // from ProcNull, the op is done and the message empty
		return Message(o.request()), o.status, nil
	}
	status, err := o.collect()
	return Message{}, status, err
}

// Irecv starts to receive the message, and zeroes m.
func (m *Message) Irecv(buf datatype.Buffer) Request {
	o, gen := m.op, m.gen
	*m = Message{}
	if o == nil {
		return Failed(errStaleMessage)
	}
	o.dev.lock()
	defer o.dev.unlock()
	if o.gen != gen || o.kind != opMprobe {
		return Failed(errStaleMessage)
	}
	return o.receiveClaimed(buf)
}

// Recv receives the message as [Comm.Recv] would, and zeroes m.
func (m *Message) Recv(ctx context.Context, buf datatype.Buffer) (Status, error) {
	r := m.Irecv(buf)
	return r.Finish(ctx)
}

// IrecvAny starts a receive whose buffer is made to measure when a message matches.
// provide runs with the device locked, on any goroutine.
func (c *Comm) IrecvAny(provide func(Status) datatype.Buffer, source int, tag Tag) Request {
	if trace.On() {
		c.recordStart(opRecv, datatype.Buffer{}, source, tag)
	}
	c.dev.lock()
	defer c.dev.unlock()
	o := c.startProbe(opMprobe, source, tag, nil)
	o.extras().provide = provide
	if e, failed := errors.AsType[*OpError](o.err); failed {
		e.Op = opNames[opRecv]
	}
	return o.receiveClaimed(datatype.Buffer{})
}

var errStaleMessage = fault.Request.Errorf("the message has already been received")

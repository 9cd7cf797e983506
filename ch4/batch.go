package ch4

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
)

// A Batch is a list of transfers that one request stands for, and that can be run many
// times. Each transfer is an ordinary op, a part, which reports to the batch's own op as
// it completes, and is collected along with that.
type Batch struct {
	Guarded bool // its sends are, as by [Request.Guard]

	comm         *Comm
	recvs, sends []batched
	bytes        atomic.Int64 // of all those, for the trace
	err          error        // why it cannot start

	whole   *op // nil between runs
	parts   []*op
	running int

	once  bool              // it is recycled when its run is collected
	owned *datatype.Scratch // and this is released
}

type batched struct {
	kind opKind
	buf  datatype.Buffer
	rank int
	tag  Tag
	peer *peer // in this run
}

var (
	errBatchRunning = fault.Request.Errorf("its last run has not been waited for")
	errBatchClosed  = fault.Closed.Errorf("the plan has been closed")
)

// NewBatch returns an empty batch.
func (c *Comm) NewBatch() *Batch { return &Batch{comm: c} }

var spareBatches = sync.Pool{New: func() any { return new(Batch) }}

// Isendrecv starts a send and a receive that one request stands for. If out lies in a scratch, that
// is passed as owned, and is released along with the request.
func (c *Comm) Isendrecv(out datatype.Buffer, dest int, sendTag Tag,
	in datatype.Buffer, source int, recvTag Tag, owned *datatype.Scratch) Request {
	b := spareBatches.Get().(*Batch)
	b.comm, b.once, b.owned = c, true, owned
	b.recvs = append(b.recvs[:0], batched{opRecv, in, source, recvTag, nil})
	b.sends = append(b.sends[:0], batched{opSend, out, dest, sendTag, nil})
	b.bytes.Store(int64(in.Size + out.Size))
	return b.Start()
}

func (b *Batch) recycle() {
	b.owned.Release()
	b.comm, b.owned = nil, nil
	clear(b.recvs)
	clear(b.sends)
	spareBatches.Put(b)
}

// Send adds a send to future runs.
func (b *Batch) Send(buf datatype.Buffer, dest int, tag Tag) {
	b.add(&b.sends, batched{opSend, buf, dest, tag, nil})
}

// Recv adds a receive to future runs.
func (b *Batch) Recv(buf datatype.Buffer, source int, tag Tag) {
	b.add(&b.recvs, batched{opRecv, buf, source, tag, nil})
}

func (b *Batch) add(list *[]batched, t batched) {
	b.comm.dev.lock()
	defer b.comm.dev.unlock()
	if b.err == nil {
		*list = append(*list, t)
		b.bytes.Add(int64(t.buf.Size))
	}
}

// Spoil makes future runs fail with err, unless they fail already, and lets go of the buffers.
func (b *Batch) Spoil(err error) {
	b.comm.dev.lock()
	defer b.comm.dev.unlock()
	if b.err == nil {
		b.err = err
		b.recvs = nil
		b.sends = nil
	}
}

// Close refuses future runs. One that is under way goes on.
func (b *Batch) Close() { b.Spoil(errBatchClosed) }

// Start posts every receive, then every send, or none if any has a bad argument. The
// request ends when all have, with the earliest error and the first receive's status.
func (b *Batch) Start() Request {
	c := b.comm
	if trace.On() {
		trace.Mark(c.call("Start", ProcNull, AnyTag, int(b.bytes.Load())))
	}
	c.dev.lock()
	defer c.dev.unlock()
	whole := c.newOp(opBatch, ProcNull, AnyTag)
	whole.status = nullStatus
	whole.cold().err = b.route(whole)
	if whole.err != nil {
		return whole.complete(nil).request()
	}
	whole.batch = b
	b.whole = whole
	b.running = 1 // which keeps a poll during the start from ending the run early
	for i := range b.recvs {
		t := &b.recvs[i]
		b.addPart(c.startRecv(opRecv, t.buf, t.rank, t.tag, t.peer, nil))
	}
	for i := range b.sends {
		t := &b.sends[i]
		when := sendNow
		if i+1 < len(b.sends) && b.sends[i+1].peer == t.peer {
			when = sendBatched
		}
		part := c.startSend(opSend, t.buf, t.rank, t.tag, when)
		if part == nil && b.Guarded {
			part = c.completedSend(t.buf, t.rank, t.tag)
		}
		if part != nil {
			b.addPart(part)
		}
	}
	for i := len(b.recvs); b.Guarded && i < len(b.parts); i++ { // last, since it releases the lock
		b.parts[i].guard()
	}
	b.partEnded(nil)
	return whole.request()
}

// route finds every transfer's peer, or describes why the batch cannot start.
func (b *Batch) route(whole *op) (err error) {
	switch {
	case b.err != nil:
		return whole.describe(b.err)
	case b.whole != nil:
		return whole.describe(errBatchRunning)
	}
	for _, list := range [...][]batched{b.recvs, b.sends} {
		for i := range list {
			t := &list[i]
			t.peer, err = b.comm.route(t.rank, t.tag, t.kind == opRecv)
			// A peer that has gone fails only its own part, as the others are waiting for theirs.
			if err != nil && t.peer == nil {
				return b.comm.describe(t.kind, t.rank, t.tag, nil, err)
			}
		}
	}
	return nil
}

func (b *Batch) addPart(part *op) {
	part.leave()
	part.cold().batch = b
	part.waiter = &part.dev.nobody // so that only the whole counts as a leak
	b.parts = append(b.parts, part)
	b.running++
	if part.state == opDone {
		b.partEnded(part.err)
	}
}

func (b *Batch) partEnded(err error) {
	whole := b.whole
	whole.err = cmp.Or(whole.err, err)
	b.running--
	if b.running > 0 {
		return
	}
	if len(b.parts) > 0 && b.parts[0].kind == opRecv {
		whole.status = b.parts[0].status
	}
	whole.complete(nil)
}

// interrupt completes the run, as the blocking form of each part would.
func (b *Batch) interrupt(cause error) {
	for _, part := range b.parts {
		if part.state != opDone {
			part.interrupt(cause)
		}
	}
}

func (b *Batch) collect() {
	for _, part := range b.parts {
		_, err := part.collect()
		b.whole.err = cmp.Or(b.whole.err, err) // which may be a guard's
	}
	clear(b.parts)
	b.whole, b.parts = nil, b.parts[:0]
	if b.once {
		b.recycle()
	}
}

package ch4

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// An op is the device's record of an operation, which MPICH calls a request. This file is its life:
//
//	opFree --newOp--> the states of its protocol --complete--> opDone --collect--> opFree
//	                        `--abort, at a failure or a cancellation--^
//
// Every op is guarded by the device's lock, and any goroutine that holds that may advance or
// complete any op. Only the op's owner collects it: the blocking call that made it, or whoever
// has its [Request]. request.go says who may touch the buffer meanwhile.
//
// Ops are recycled, and collect starts a new generation. Whatever may outlive an op therefore names
// it with its generation: a Request, an opRef in a queue, and an opID in a packet.

type opKind uint8

const (
	opSend opKind = iota
	opSsend
	opRecv
	opProbe
	opMprobe
	opAwait // for a counter in shared memory
	opTask  // work that the caller does, such as a nonblocking collective
	opBatch // stands for the parts of a Batch
)

var opNames = [...]string{"send", "ssend", "recv", "probe", "mprobe", "wait", "task", "plan"}

func (k opKind) sends() bool { return k <= opSsend }

type opState uint8

const (
	opFree         opState = iota
	opDone                 // its result waits to be collected
	opRunning              // in no queue: just made, a task, a batch or an await
	opPosted               // in the matcher
	opClaimed              // a matched probe that holds its message
	opQueued               // its eager packet, RTS or CTS is in the peer's backlog
	opAwaitingCTS          // a send whose RTS has gone
	opDirect               // the link has the buffer, and is moving the data
	opStreaming            // the data is going in packets
	opTransmitting         // a send whose last packet would be lost if this process ended
	opStopped              // the rendezvous cannot go on; a failure or a revocation will say why
)

// An op is an operation in flight. It never changes devices.
type op struct {
	dev      *Device
	gen      uint64
	nextFree *op
	slot     uint32 // in opPool.all
	listed   int32  // its place in comm.pending

	kind     opKind
	state    opState
	usesCold bool // something in opCold or opExtra is set
	watched

	comm    *Comm
	peer    *peer // nil for an unmatched wildcard
	waiter  *progress.Waiter
	rank    int // as the caller gave it
	tag     Tag
	buf     datatype.Buffer
	status  Status
	pattern match.Envelope // of a receive or a probe
	// sequence is the matcher's number for a posted op, or that of a transmitting one's last packet.
	sequence uint64

	opCold
	extra    *opExtra // made when first needed, and then kept
	transfer netmod.Transfer
}

// watched is what the watchdog notes of an op.
type watched struct {
	age       uint8
	suspected bool // its mismatch probe has been scheduled
	tested    bool // since the watchdog last ran
}

// opCold holds what an eager message that goes well does not need, so that it need not be cleared.
type opCold struct {
	err   error
	batch *Batch // that the op is the whole or a part of

	sentSignature datatype.Signature // the matched message's
	sentSize      int                // likewise
	length, moved int                // the bytes to move, and those that have been
	remote        opID               // the other side of a rendezvous
	key           uint64             // of the sender's buffer
	direct        bool               // the link is to move the data, with no packets
	earlyCTS      bool               // the receiver asked for packets while the link still had the buffer
}

// opExtra holds what few ops need.
type opExtra struct {
	done    chan struct{} // see [Request.Done]
	handler func()        // see [Request.Then]
	message *message      // of a matched probe
	name    string        // of a task
	counter counterWait   // of an await

	provide  func(Status) datatype.Buffer // see [Comm.IrecvAny]
	guarded  bool                         // see [Request.Guard]
	checksum uint64
}

func (o *op) extras() *opExtra {
	if o.extra == nil {
		o.extra = new(opExtra)
	}
	o.usesCold = true
	return o.extra
}

// An opRef names an op in a queue, which skips it if it has ended meanwhile.
type opRef struct {
	op  *op
	gen uint64
}

func (o *op) ref() opRef              { return opRef{o, o.gen} }
func (r opRef) is(state opState) bool { return r.op.gen == r.gen && r.op.state == state }

// An opID names an op to a peer: isOpID | generation<<32 | slot.
type opID uint64

const isOpID = 1 << 63

func (o *op) id() opID { return opID(isOpID | o.gen<<32 | uint64(o.slot)) }

// findOp returns the unfinished op that a peer's packet names, or nil if it has ended.
func (p *peer) findOp(id opID) *op {
	if all := p.dev.ops.all; int(uint32(id)) < len(all) {
		if o := all[uint32(id)]; o.id() == id && o.peer == p && o.state > opDone {
			return o
		}
	}
	return nil
}

type opPool struct {
	all  []*op
	free *op
}

// newOp returns a running op, which keeps c from being released until it completes.
func (c *Comm) newOp(kind opKind, rank int, tag Tag) *op {
	return c.addPending(c.takeOp(kind, rank, tag))
}

func (c *Comm) addPending(o *op) *op {
	o.state, o.listed = opRunning, int32(len(c.pending))
	c.pending = append(c.pending, o)
	return o
}

func (c *Comm) takeOp(kind opKind, rank int, tag Tag) *op {
	d := c.dev
	o := d.ops.free
	if o == nil {
		o = &op{dev: d, gen: 1, slot: uint32(len(d.ops.all))}
		d.ops.all = append(d.ops.all, o)
	}
	d.ops.free = o.nextFree
	o.kind, o.comm, o.rank, o.tag = kind, c, rank, tag
	return o
}

// dependOn makes the op fail if the peer goes.
func (o *op) dependOn(p *peer) {
	o.peer = p
	p.pending++
}

// complete ends an op that is in no queue, and whose buffer no link has. It returns the op.
func (o *op) complete(err error) *op {
	o.state = opDone
	if err != nil && !o.isUnwanted(err) {
		o.err, o.usesCold = o.describe(err), true
	}
	if o.peer != nil {
		o.peer.pending--
	}
	if o.waiter != nil {
		o.dev.engine.Wake(o.waiter)
	}
	c, last := o.comm, len(o.comm.pending)-1
	c.pending[o.listed], c.pending[last].listed = c.pending[last], o.listed
	c.pending = c.pending[:last]
	if c.closed {
		c.releaseIfIdle()
	}
	if o.usesCold {
		o.notify()
	}
	return o
}

// notify tells of the op's end where no waiter is involved.
func (o *op) notify() {
	if o.extra != nil && o.extra.done != nil {
		close(o.extra.done)
	}
	if o.extra != nil && o.extra.handler != nil {
		o.dev.engine.Callback(o.extra.handler)
	}
	if o.batch != nil && o.kind != opBatch {
		o.batch.partEnded(o.err)
	}
}

// abort ends an op early. One whose buffer the link has ends when that lets go.
// The other side is not told: whatever causes an abort reaches it too.
func (o *op) abort(err error) {
	switch o.state {
	case opFree, opDone:
		return
	case opPosted:
		o.comm.posted.Remove(o.sequence)
	case opClaimed:
		o.comm.drop(o.extra.message)
	case opAwaitingCTS:
		if o.direct && o.peer.link != nil {
			o.peer.link.Stop(&o.transfer)
		}
	case opDirect:
		if o.err == nil {
			o.err = err
			o.peer.link.Stop(&o.transfer)
			o.dev.engine.Disarm()
		}
		return
	case opRunning:
		if o.kind == opTask || o.kind == opBatch {
			return // its own operations fail, and then it ends
		}
		if o.kind == opAwait && o.extra.counter.Holds() {
			err = nil
		}
	case opTransmitting:
		if o.transmitted() || HasLeft(err) { // then nothing is lost that would have been received
			err = nil
		}
	case opQueued, opStreaming, opStopped: // the peer's queues skip an op that has ended
	}
	o.complete(err)
}

// finish completes and collects the op of a blocking call.
func (o *op) finish(ctx context.Context) (Status, error) {
	if o.state != opDone {
		if err := o.wait(ctx); err != nil {
			o.interrupt(err)
		}
	}
	return o.collect()
}

// interrupt completes an op whose caller's context has ended.
func (o *op) interrupt(cause error) {
	switch {
	case o.state == opPosted:
		o.abort(cause)
		return
	case o.kind == opBatch:
		o.batch.interrupt(cause)
		return
	case o.kind == opRecv:
		limit := tune.RecvGrace + time.Duration(o.length/tune.RecvGraceRate)*time.Second
		grace, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		if o.wait(grace) == nil {
			return
		}
	}
	// The peer has half a message, and cannot be left to wait for the rest.
	c := o.comm
	c.holds++ // or the abort could release a closed communicator before its peers are told
	o.abort(cause)
	c.revoke(o.name(), cause)
	c.unhold()
	if o.state != opDone {
		_ = o.wait(context.Background()) // which cannot fail
	}
}

// collect returns the result of a completed op, and recycles it.
func (o *op) collect() (status Status, err error) {
	status = o.status
	if o.usesCold {
		err = o.clearCold()
	}
	o.state, o.watched, o.status = opFree, watched{}, Status{}
	o.comm, o.peer, o.waiter, o.buf = nil, nil, nil, datatype.Buffer{}
	o.gen++
	pool := &o.dev.ops
	o.nextFree, pool.free = pool.free, o
	return status, err
}

// clearCold returns the op's error.
func (o *op) clearCold() error {
	if o.kind == opBatch && o.batch != nil {
		o.batch.collect()
	}
	if o.extra != nil {
		o.checkGuard()
		*o.extra = opExtra{}
	}
	err := o.err
	o.usesCold, o.opCold, o.transfer.Buf = false, opCold{}, nil
	return err
}

// name returns what errors call the op.
func (o *op) name() string {
	if o.kind == opTask {
		return o.extra.name
	}
	return opNames[o.kind]
}

// peerRank returns the rank of the op's peer, which for a wildcard is the one that it has matched.
func (o *op) peerRank() int {
	if o.rank == AnySource {
		return o.status.Source
	}
	return o.rank
}

// member returns the index of the op's peer.
func (o *op) member() int { return o.comm.memberAt(o.peerRank(), o.tag) }

// describe wraps an error of the op. A task's takes the peer from the operation that failed within it.
func (o *op) describe(err error) error {
	e := o.comm.describe(o.kind, o.peerRank(), o.tag, o.peer, err)
	e.Op = o.name()
	if inner, ok := errors.AsType[*OpError](err); ok && o.kind == opTask {
		e.Peer, e.Err = inner.Peer, inner.Err
	}
	return e
}

// unfinished visits the ops that have not completed.
func (d *Device) unfinished() iter.Seq[*op] {
	return func(yield func(*op) bool) {
		for _, o := range d.ops.all {
			if o.state > opDone && !yield(o) {
				return
			}
		}
	}
}

// unfinished visits c's ops that have not completed. The loop's body may complete any of them.
func (c *Comm) unfinished() iter.Seq[*op] {
	return func(yield func(*op) bool) {
		for _, o := range slices.Clone(c.pending) {
			if o.comm == c && o.state > opDone && !yield(o) {
				return
			}
		}
	}
}

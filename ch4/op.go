package ch4

import (
	"cmp"
	"context"
	"errors"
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
// it with its generation: a Request in a program or a queue, and an opID in a packet.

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
	opQueued               // its eager packet, RTS or CTS is in the peer's backlog, or it waits for a leaving peer to be gone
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
	usesCold bool // something in opCold is set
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
	transfer netmod.Transfer // see transferOf
}

// opCold holds what an eager message that goes well does not need, so that it need not be cleared.
type opCold struct {
	err error
	rendezvous
	batch    *Batch                       // that the op is the whole or a part of
	done     chan struct{}                // see [Request.Done]
	handler  func()                       // see [Request.Then]
	checksum uint64                       // see [Request.Guard]; 0 if there is none
	provide  func(Status) datatype.Buffer // see [Comm.IrecvAny]
	message  *message                     // of a matched probe
	task     string                       // the name of one
	help     func(context.Context, Task)  // see [Task.Delegate]
	counter  counterWait                  // of an await
	urgent   bool                         // see leave
}

// cold returns the op's cold fields, for the caller to set.
func (o *op) cold() *opCold {
	o.usesCold = true
	return &o.opCold
}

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
	o.state = opRunning
	o.listed = int32(len(c.pending))
	c.pending = append(c.pending, o)
	return o
}

// takeOp returns an op that c does not count as pending.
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

// leave returns the request of a nonblocking call. The op is urgent if a peer may come to wait for this
// rank's next poll: to be served, for a send's packets, or for the CTS of a long receive. The last two
// do not count if ranks take turns on the cores, where a poll would only take time from another rank.
func (o *op) leave() Request {
	moves := o.state != opPosted || o.buf.Size > tune.MaxLongEager
	if o.state != opDone && (moves && !o.dev.engine.Crowded() || o.tag.Offset() == Service) {
		o.markUrgent()
	}
	return o.request()
}

// isDelegated reports whether another goroutine is what ends the op, and no poll.
func (o *op) isDelegated() bool {
	return o.kind == opTask && !o.urgent && len(o.dev.watches) == 0 && !o.dev.engine.Pending()
}

func (o *op) markUrgent() {
	if !o.urgent {
		o.cold().urgent = true
		o.dev.engine.AddUrgent()
	}
}

// complete ends an op that is in no queue, and whose buffer no link has. It returns the op.
func (o *op) complete(err error) *op {
	o.state = opDone
	if err != nil && !o.isUnwanted(err) {
		o.cold().err = o.describe(err)
	}
	if o.peer != nil {
		o.peer.pending--
	}
	if o.waiter != nil {
		o.dev.engine.Wake(o.waiter)
	}
	c := o.comm
	last := c.pending[len(c.pending)-1]
	last.listed = o.listed
	c.pending[o.listed] = last
	c.pending = c.pending[:len(c.pending)-1]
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
	if o.done != nil {
		close(o.done)
	}
	if o.handler != nil && o.kind == opAwait {
		o.endWatch()
	}
	if o.handler != nil {
		o.dev.engine.Callback(o.handler)
	}
	if o.batch != nil && o.kind != opBatch {
		o.batch.partEnded(o.err)
	}
	if o.urgent { // last, since a callback is urgent too
		o.dev.engine.EndUrgent()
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
		o.comm.drop(o.message)
	case opAwaitingCTS:
		o.stopTransfer()
	case opDirect:
		if o.err == nil {
			o.err = err
			o.stopTransfer()
		}
		return
	case opRunning:
		if o.kind == opTask || o.kind == opBatch {
			return // its own operations fail, and then it ends
		}
		if o.kind == opAwait && o.counter.Holds() {
			err = nil
		}
	case opTransmitting:
		if o.sequence <= o.peer.buffered.Transmitted() || HasLeft(err) {
			err = nil // nothing is lost that would have been received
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
	case o.state == opPosted: // no peer knows of it yet
		o.abort(cause)
		return
	case o.kind == opBatch:
		o.batch.interrupt(cause)
		return
	case o.kind == opRecv:
		limit := tune.RecvGrace + time.Duration(o.status.Bytes/tune.RecvGraceRate)*time.Second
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

// collect returns the result of a completed op, and recycles it. It releases the lock for a checksum.
func (o *op) collect() (status Status, err error) {
	status = o.status
	if o.usesCold {
		err = o.clearCold()
	}
	o.state = opFree
	o.watched = watched{}
	o.status = Status{}
	o.comm = nil
	o.peer = nil
	o.waiter = nil
	o.buf = datatype.Buffer{}
	o.gen++
	pool := &o.dev.ops
	o.nextFree, pool.free = pool.free, o
	return status, err
}

// clearCold returns the op's error.
func (o *op) clearCold() error {
	o.waiter = &o.dev.nobody // so that no copy of the request collects it during a checksum
	if o.kind == opBatch && o.batch != nil {
		o.batch.collect()
	}
	if o.checksum != 0 && o.err == nil && o.checksum != o.digest() {
		o.err = o.describe(errChangedInFlight)
	}
	err := o.err
	o.usesCold = false
	o.opCold = opCold{}
	o.transfer.Buf = nil
	return err
}

// name returns what errors call the op.
func (o *op) name() string { return cmp.Or(o.task, opNames[o.kind]) }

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
func (d *Device) unfinished(yield func(*op) bool) {
	for _, o := range d.ops.all {
		if o.state > opDone && !yield(o) {
			return
		}
	}
}

// unfinished visits c's ops that have not completed. The loop's body may complete any of them.
func (c *Comm) unfinished(yield func(*op) bool) {
	for _, o := range slices.Clone(c.pending) {
		if o.comm == c && o.state > opDone && !yield(o) {
			return
		}
	}
}

// dependents visits the unfinished ops that depend on the peer.
func (p *peer) dependents(yield func(*op) bool) {
	for _, o := range p.dev.ops.all {
		if p.pending == 0 || o.peer == p && o.state > opDone && !yield(o) {
			return
		}
	}
}

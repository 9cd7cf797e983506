package ch4

import (
	"iter"
	"sync/atomic"

	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/netmod"
)

type opKind uint8

const (
	opSend opKind = iota
	opSsend
	opRecv
	opProbe
	opMprobe
	opAwait // for a word in a shared region
	opTask  // work that the caller does, such as a nonblocking collective
	opBatch // stands for the parts of a Batch
)

var opNames = [...]string{"send", "ssend", "recv", "probe", "mprobe", "wait", "task", "plan"}

func (k opKind) sends() bool { return k <= opSsend }

type opState uint8

const (
	opFree      opState = iota
	opDone              // its result waits to be collected
	opRunning           // in no list: just made, a task, or an await
	opPosted            // in the matcher
	opClaimed           // holds a message for a matched receive to come
	opQueued            // its next packet is in the peer's backlog
	opOffered           // a send that waits for the receiver's answer
	opMoving            // a transport has the buffer
	opStreaming         // the data is going in packets
	opStranded          // the peer stopped the transfer; the reason will follow
)

// An opID names an op to a peer: generation<<32 | place in the pool.
type opID uint64

// An op is an operation in flight. Ops are recycled, and never change devices.
type op struct {
	dev   *Device
	gen   uint64
	place uint32
	opData
	transfer netmod.Transfer
}

// opData is the part of an op that is cleared between uses.
type opData struct {
	kind      opKind
	state     opState
	exposed   bool // the sender's buffer can be moved without packets
	restream  bool // the receiver asked for packets while the transport still had the buffer
	patrolled uint8

	comm     *Comm
	peer     *peer // nil for an unmatched wildcard
	envelope envelope
	rank     int // as the caller gave it
	tag      Tag
	buf      datatype.Buffer

	order      uint64
	prev, next *op
	waiter     *waiter
	batch      *Batch // that the op is the whole or a part of
	status     Status
	err        error

	remote        opID   // the other side of a rendezvous
	key           uint64 // of its exposed buffer
	size          int    // of the matched message
	length, moved int    // the bytes to move, and those that have
	extra         *opExtra
}

// opExtra holds what few ops need.
type opExtra struct {
	done    chan struct{}
	message *message // of an mprobe
	name    string   // of a task
	region  *Region  // of an await
	word    *atomic.Uint64
	want    uint64

	provide  func(Status) datatype.Buffer // of a receive that has no buffer yet
	guarded  bool                         // see guard.go
	checksum uint64
}

func (o *op) extras() *opExtra {
	if o.extra == nil {
		o.extra = o.dev.ops.newExtra()
	}
	return o.extra
}

func (o *op) id() opID { return opID(o.gen<<32 | uint64(o.place)) }

type opPool struct {
	all    []*op
	free   []*op
	extras []*opExtra
}

func (p *opPool) newExtra() *opExtra {
	if last := len(p.extras) - 1; last >= 0 {
		e := p.extras[last]
		p.extras = p.extras[:last]
		return e
	}
	return new(opExtra)
}

// newOp returns a running op, which holds c until it completes.
func (c *Comm) newOp(kind opKind, rank int, tag Tag) *op {
	d := c.dev
	last := len(d.ops.free) - 1
	if last < 0 {
		d.growOps()
		last = len(d.ops.free) - 1
	}
	o := d.ops.free[last]
	d.ops.free = d.ops.free[:last]
	o.kind, o.state, o.comm, o.rank, o.tag = kind, opRunning, c, rank, tag
	c.pending++
	return o
}

func (d *Device) growOps() {
	o := &op{dev: d, gen: 1, place: uint32(len(d.ops.all))}
	o.transfer.Done = o.transferDone
	d.ops.all, d.ops.free = append(d.ops.all, o), append(d.ops.free, o)
}

// dependOn ties the op's fate to a peer's.
func (o *op) dependOn(p *peer) {
	o.peer = p
	p.pending++
}

// complete ends an op that is in no list, and whose buffer nobody else has.
func (o *op) complete(err error) {
	o.state = opDone
	if err != nil {
		o.err = o.describe(err)
	}
	if o.peer != nil {
		o.peer.pending--
	}
	if o.waiter != nil {
		o.dev.wake(o.waiter)
	}
	if o.extra != nil && o.extra.done != nil {
		close(o.extra.done)
	}
	o.comm.finished()
	if o.batch != nil && o.kind != opBatch {
		o.batch.partEnded(o.err)
	}
}

// collect returns the result of a completed op, and recycles it.
func (o *op) collect() (Status, error) {
	pool := &o.dev.ops
	if o.kind == opBatch && o.batch != nil {
		o.batch.collect()
	}
	if o.extra != nil {
		if o.extra.guarded {
			o.checkGuard()
		}
		*o.extra = opExtra{}
		pool.extras = append(pool.extras, o.extra)
	}
	status, err := o.status, o.err
	o.opData, o.transfer.Buf = opData{}, nil
	if o.gen++; uint32(o.gen) == 0 { // an opID is never 0
		o.gen++
	}
	pool.free = append(pool.free, o)
	return status, err
}

// findOp returns the unfinished op that a peer's packet names, or nil if it has ended.
func (p *peer) findOp(id opID) *op {
	if all := p.dev.ops.all; int(uint32(id)) < len(all) {
		if o := all[uint32(id)]; o.id() == id && o.peer == p && o.state > opDone {
			return o
		}
	}
	return nil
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

// abort ends an op early. One whose buffer a transport has ends when that lets go.
// The other side is not told: whatever causes an abort reaches it too.
func (o *op) abort(err error) {
	switch o.state {
	case opFree, opDone:
		return
	case opPosted:
		o.comm.matcher.unpost(o)
	case opClaimed:
		o.dev.discard(o.extra.message, o.comm)
	case opOffered:
		if o.exposed && o.peer.link != nil {
			o.peer.link.Stop(&o.transfer)
		}
	case opMoving:
		if o.err == nil {
			o.err = err
			o.peer.link.Stop(&o.transfer)
			o.dev.rouse()
		}
		return
	case opRunning:
		if o.kind == opTask || o.kind == opBatch {
			return // its own operations fail, and then it ends
		}
		if o.kind == opAwait && o.reached() {
			err = nil
		}
	case opQueued, opStreaming, opStranded: // the peer's queues skip an op that has ended
	}
	o.complete(err)
}

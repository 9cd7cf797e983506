package ch4

import (
	"iter"
	"slices"

	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/datatype"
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
	opSettling          // a send whose last packet, number order, still depends on this process
	opStranded          // the peer stopped the transfer; the reason will follow
)

// An opID names an op to a peer: isOpID | generation<<32 | place in the pool.
type opID uint64

const isOpID = 1 << 63

// An op is an operation in flight. Ops are recycled, and never change devices.
type op struct {
	dev   *Device
	gen   uint64
	place uint32

	kind      opKind
	state     opState
	suspected bool
	tested    bool  // since the watchdog last ran
	listed    int32 // its place in comm.pending
	age       uint8
	unusual   bool // it has more to clear than a small message that went well

	comm     *Comm
	peer     *peer // nil for an unmatched wildcard
	waiter   *progress.Waiter
	rank     int // as the caller gave it
	tag      Tag
	buf      datatype.Buffer
	status   Status
	envelope envelope // from here on, while it is posted
	order    uint64
	prev     *op
	next     *op

	unusualData
	transfer netmod.Transfer
}

type unusualData struct {
	err   error
	batch *Batch // that the op is the whole or a part of
	extra *opExtra

	sent          datatype.Signature // the matched message's
	size          int                // likewise
	length, moved int                // the bytes to move, and those that have
	remote        opID               // the other side of a rendezvous
	key           uint64             // of its exposed buffer
	exposed       bool               // the sender's buffer can be moved without packets
	restream      bool               // the receiver asked for packets while the transport still had the buffer
}

// opExtra holds what few ops need.
type opExtra struct {
	done    chan struct{}
	handler func()      // see handler.go
	message *message    // of an mprobe
	name    string      // of a task
	counter counterWait // of an await

	provide  func(Status) datatype.Buffer // of a receive that has no buffer yet
	guarded  bool                         // see guard.go
	checksum uint64
}

func (o *op) extras() *opExtra {
	if o.extra == nil {
		o.extra, o.unusual = o.dev.ops.newExtra(), true
	}
	return o.extra
}

func (o *op) id() opID { return opID(isOpID | o.gen<<32 | uint64(o.place)) }

type opPool struct {
	all    []*op
	free   *op // linked by next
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
	return c.enlist(c.takeOp(kind, rank, tag))
}

func (c *Comm) enlist(o *op) *op {
	o.listed = int32(len(c.pending))
	c.pending = append(c.pending, o)
	return o
}

func (c *Comm) takeOp(kind opKind, rank int, tag Tag) *op {
	pool := &c.dev.ops
	if pool.free == nil {
		c.dev.growOps()
	}
	o := pool.free
	pool.free = o.next
	o.kind, o.state, o.comm, o.rank, o.tag = kind, opRunning, c, rank, tag
	return o
}

func (d *Device) growOps() {
	o := &op{dev: d, gen: 1, place: uint32(len(d.ops.all))}
	o.transfer.Done = o.transferDone
	d.ops.all, d.ops.free = append(d.ops.all, o), o
}

// dependOn ties the op's fate to a peer's.
func (o *op) dependOn(p *peer) {
	o.peer = p
	p.pending++
}

// complete ends an op that is in no list, and whose buffer nobody else has.
func (o *op) complete(err error) {
	o.state = opDone
	if err != nil && !o.isUnwanted(err) {
		o.err, o.unusual = o.describe(err), true
	}
	if o.peer != nil {
		o.peer.pending--
	}
	if o.waiter != nil {
		o.dev.engine.Wake(o.waiter)
	}
	if o.comm.finished(o); o.unusual {
		o.notifyOthers()
	}
}

func (o *op) notifyOthers() {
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

// collect returns the result of a completed op, and recycles it.
func (o *op) collect() (status Status, err error) {
	status = o.status
	if o.unusual {
		err = o.clearUnusual()
	}
	o.state, o.age, o.suspected, o.tested, o.status = opFree, 0, false, false, Status{}
	o.comm, o.peer, o.waiter, o.buf = nil, nil, nil, datatype.Buffer{}
	o.gen++
	pool := &o.dev.ops
	o.next, pool.free = pool.free, o
	return status, err
}

func (o *op) clearUnusual() (err error) {
	if o.kind == opBatch && o.batch != nil {
		o.batch.collect()
	}
	if o.extra != nil {
		if o.extra.guarded {
			o.checkGuard()
		}
		*o.extra = opExtra{}
		o.dev.ops.extras = append(o.dev.ops.extras, o.extra)
	}
	err = o.err
	o.unusual, o.unusualData, o.transfer.Buf = false, unusualData{}, nil
	return err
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
	case opSettling:
		if o.settled() || HasLeft(err) { // then nothing is lost that would have been received
			err = nil
		}
	case opQueued, opStreaming, opStranded: // the peer's queues skip an op that has ended
	}
	o.complete(err)
}

package am

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/op"
)

// An Origin sends this process's requests to one target.
//
// Each request is a transfer: encode builds its first message, start begins all its sends and
// receives, and finish waits for them. A call that must complete at once finishes its own transfer.
// Any other leaves it pending, until a flush or a full queue drains it. Nothing polls in between, so
// a burst of short accesses shares packets.
//
// Lock draining before mu.
type Origin struct {
	comm *ch4.Comm
	rank int     // of the target
	own  *Memory // this process's part
	// interrupted revokes the window if an error is the context's or a revocation, and returns it.
	interrupted func(context.Context, error) error

	near     Near          // zero unless all ranks are on one host
	probed   [1]byte       // what a get fetches that only asks whether the target polls; the inbox guards it
	burst    atomic.Uint64 // accesses since the last Wait; see countInBurst
	drainJob func()        // drainForRequest, bound once so that starting it allocates nothing
	tried    *transfer     // between TryLock and Granted

	busy   atomic.Bool           // there is something to flush, wait for or report; changed under mu
	broken atomic.Pointer[error] // the first failure of a message, which every later flush reports

	mu        sync.Mutex // keeps the messages of one request together
	replies   uint32
	writes    int  // puts and accumulates since the last flush
	unflushed bool // one of them has gone without asking for a reply
	eachAlone bool // the last flush was for a single write
	pending   []*transfer

	draining sync.Mutex
	spare    []*transfer
	failure  error // of the drained transfers, until Wait reports it
}

type transfer struct {
	header
	request  []byte // room for a long header, and then the body
	messages []message
	ack      [1]byte
	task     ch4.Task // of an access that has a request
}

type message struct {
	request ch4.Request
	want    int // the bytes of a reply that is not a refusal
}

var transfers = sync.Pool{New: func() any { return new(transfer) }}

// NewOrigin returns the origin for one rank of c. It applies accesses to this process's own rank
// directly to own.
func NewOrigin(
	c *ch4.Comm, rank int, own *Memory, interrupted func(context.Context, error) error,
) *Origin {
	o := &Origin{comm: c, rank: rank, own: own, interrupted: interrupted}
	o.drainJob = o.drainForRequest
	return o
}

// Reachable returns an error if the target is known to have gone, or the window to be revoked.
func (o *Origin) Reachable() error { return o.comm.Reaches(o.rank) }

func newTransfer(h header) *transfer {
	t := transfers.Get().(*transfer)
	t.header, t.task = h, ch4.Task{}
	t.request = slices.Grow(t.request[:0], longHeader)[:longHeader]
	return t
}

// encode builds the first message of an access, apart from its header.
func encode(a *access.Access, at access.Place) (t *transfer, err error) {
	t = newTransfer(header{opcode: a.Kind, offset: at.Offset, size: at.Size, piece: at.Size})
	if at.Layout != nil {
		t.request = at.Layout.Append(t.request)
	}
	layoutEnd := len(t.request)
	if a.Kind == access.Accumulate || a.Kind == access.GetAccumulate {
		if at.Size > tune.RMAPieceBytes && at.Layout == nil && a.IsContiguous() {
			t.piece = max(tune.RMAPieceBytes/a.PackedUnit(), 1) * a.PackedUnit()
		}
		// Replace and NoOp only move data, and no piece splits an element, so bytes do for any type.
		t.code, t.kernel = a.Op.Code, uint16(datatype.Uint8)
		if t.code != op.Replace && t.code != op.NoOp {
			t.kernel, err = kernelID(a.Op)
			if a.Element != nil {
				t.request = a.Element.Append(t.request)
			}
		}
	}
	end := len(t.request)
	if n := end - longHeader; n > maxDescription {
		return nil, fault.Type.Errorf("the target's datatype takes %d bytes to describe; the limit is %d",
			n, maxDescription)
	}
	t.layoutBytes = uint32(layoutEnd - longHeader)
	t.elementBytes = uint32(end - layoutEnd)
	if t.operandBytes() > 0 && t.fitsOperands() {
		t.request = slices.Grow(t.request, t.operandBytes())[:end+t.size]
		a.Src.Pack(t.request[end:], 0)
	}
	if a.Kind == access.CompareAndSwap {
		t.request = append(t.request, mem.Bytes(a.Compare, t.size)...)
	}
	return t, err
}

// usesBuffers reports whether a transfer still needs the program's buffers after its start.
func (t *transfer) usesBuffers() bool { return t.opcode.Fetches() || !t.fitsOperands() }

// Issue starts an access at a place that has been checked. With access.OnRequest it returns a
// request, unless the access is complete at the origin already.
func (o *Origin) Issue(
	ctx context.Context, a access.Access, at access.Place,
) (request ch4.Request, _ error) {
	if o.rank == o.comm.Rank() {
		memory, found := o.own.find(at)
		if !found {
			return request, refusedBy(o.rank)
		}
		o.own.apply(&a, memory)
		return request, nil
	}
	if o.near.Inbox != nil {
		if done, err := o.tryNear(ctx, &a, &at); done || err != nil {
			return request, err
		}
	}
	t, err := encode(&a, at)
	if err != nil {
		return request, err
	}
	o.mu.Lock()
	o.start(t, a.Src, a.Dst)
	if a.Done == access.OnReturn && t.usesBuffers() {
		o.mu.Unlock()
		err = o.finish(ctx, t)
		if o.near.Inbox != nil && o.draining.TryLock() { // or a loop of fetches would never return to the inbox
			o.rest()
			o.draining.Unlock()
		}
		return request, err
	}
	o.pending = append(o.pending, t)
	full := len(o.pending) >= tune.RMAMaxPending
	if a.Done == access.OnRequest && (full || t.usesBuffers()) {
		t.task, request = o.comm.StartTask(a.Kind.String())
		full = false
		go o.drainJob()
	}
	o.mu.Unlock()
	if full {
		err = o.Wait(ctx)
	}
	return request, err
}

// start begins all the messages of a transfer. The caller holds mu.
func (o *Origin) start(t *transfer, src, dst datatype.Buffer) {
	if !o.busy.Load() {
		o.busy.Store(true)
	}
	if !t.opcode.Fetches() {
		o.writes++
	}
	switch {
	case t.opcode.Fetches():
		for from := 0; from < t.size; from += t.piece {
			o.expect(t, t.pieceOf(dst, from))
		}
	case o.eachAlone && o.writes == 1 && !t.usesBuffers() && !o.own.Dynamic:
		// This write will probably be flushed alone too. If it asks for a reply, that flush needs no
		// message. A dynamic window may refuse a write, which only a flush must report.
		o.expect(t, datatype.Bytes(t.ack[:]))
	default:
		o.unflushed = true
	}
	request := t.put(t.request)
	switch {
	case !t.fitsDescription():
		t.add(o.comm.Isend(datatype.Bytes(request[:longHeader]), o.rank, tagRequest), 0)
		t.add(o.comm.Isend(datatype.Bytes(request[longHeader:]), o.rank, tagPayload), 0)
	case t.reply == 0 && !t.usesBuffers(): // a flush will follow, so the device may hold it back until then
		t.add(o.comm.IsendAhead(datatype.Bytes(request), o.rank, tagRequest), 0)
	default:
		t.add(o.comm.Isend(datatype.Bytes(request), o.rank, tagRequest), 0)
	}
	for from := 0; !t.fitsOperands() && from < t.size; from += t.piece {
		t.add(o.comm.Isend(t.pieceOf(src, from), o.rank, tagPayload), 0)
	}
}

func (t *transfer) add(r ch4.Request, want int) {
	t.messages = append(t.messages, message{r, want})
}

// expect posts the receive of a reply.
func (o *Origin) expect(t *transfer, b datatype.Buffer) {
	if t.reply == 0 {
		o.replies++
		t.reply = firstReplyTag + o.replies%replyTags
	}
	t.add(o.comm.Irecv(b, o.rank, t.replyTag()), b.Size)
}

// finish waits for the messages of a transfer, and recycles it.
func (o *Origin) finish(ctx context.Context, t *transfer) (err error) {
	for i := range t.messages {
		m := &t.messages[i]
		status, failure := m.request.Finish(ctx)
		if failure != nil {
			o.breakWith(ctx, failure)
		} else if status.Bytes < m.want {
			failure = refusedBy(o.rank)
		}
		err = cmp.Or(err, failure)
	}
	t.messages = t.messages[:0]
	if t.task != (ch4.Task{}) {
		result := err
		if err != nil && ctx.Err() != nil { // that is the context of a flush, not the request's
			result = cmp.Or(o.comm.Revoked(), err)
		}
		t.task.End(ch4.Status{Source: ch4.ProcNull, Tag: ch4.AnyTag}, result)
		if errors.Is(err, fault.Range) { // the request has reported the refusal
			err = nil
		}
	}
	if cap(t.request) <= 2*maxRequest {
		transfers.Put(t)
	}
	return err
}

func refusedBy(rank int) error {
	return fault.Range.Errorf("rank %d has no such memory attached, or does not know the operation",
		rank)
}

// breakWith records a failure for later calls. They must not report this call's context, so they get
// the revocation that its end has caused.
func (o *Origin) breakWith(ctx context.Context, err error) {
	err = o.interrupted(ctx, err)
	o.broken.CompareAndSwap(nil, new(cmp.Or(o.comm.Revoked(), err)))
	o.mu.Lock()
	defer o.mu.Unlock()
	o.busy.Store(true)
}

// ask starts a request that is not an access. The caller holds mu.
func (o *Origin) ask(opcode access.Kind) *transfer {
	t := newTransfer(header{opcode: opcode, size: 1, piece: 1})
	o.start(t, datatype.Buffer{}, datatype.Bytes(t.ack[:]))
	return t
}

func (o *Origin) askForLock(opcode access.Kind) *transfer {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ask(opcode)
}

// Lock takes the target's window lock.
func (o *Origin) Lock(ctx context.Context, exclusive bool) error {
	if exclusive {
		return o.finish(ctx, o.askForLock(opLockExclusive))
	}
	return o.finish(ctx, o.askForLock(opLockShared))
}

// TryLock asks for a shared lock that needs no wait. A call of Granted must follow.
func (o *Origin) TryLock() { o.tried = o.askForLock(opTryLockShared) }

// Granted waits for the answer to TryLock.
func (o *Origin) Granted(ctx context.Context) bool { return o.finish(ctx, o.tried) == nil }

// Unlock starts to complete the accesses at the target and to release its lock.
func (o *Origin) Unlock() { o.complete(opUnlock) }

// Flush starts to complete the accesses at the target.
func (o *Origin) Flush() {
	if o.busy.Load() {
		o.complete(opFlush)
	}
}

func (o *Origin) complete(opcode access.Kind) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writes > 0 {
		o.eachAlone = o.writes == 1 && opcode == opFlush
		o.writes = 0
	}
	if o.unflushed || opcode == opUnlock {
		o.pending = append(o.pending, o.ask(opcode))
		o.unflushed = false
	}
}

// Wait returns when all accesses, flushes and unlocks that have been started are complete at the origin.
func (o *Origin) Wait(ctx context.Context) (err error) {
	mem.StoreRelease64(&o.burst, 0)
	if !o.busy.Load() {
		return nil
	}
	if !o.draining.TryLock() {
		// The goroutine that is draining may wait for longer than ctx allows. A revocation ends its wait.
		stop := context.AfterFunc(ctx, func() { o.breakWith(ctx, ctx.Err()) })
		o.draining.Lock()
		if !stop() {
			err = o.interrupted(ctx, ctx.Err())
		}
	}
	defer o.draining.Unlock()
	o.drain(ctx)
	err = cmp.Or(err, o.failure)
	o.failure = nil
	if broken := o.broken.Load(); broken != nil && (err == nil || errors.Is(err, fault.Range)) {
		return *broken
	}
	o.rest()
	return err
}

// rest clears busy if it may. The caller holds draining.
func (o *Origin) rest() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.pending) == 0 && o.writes == 0 && o.failure == nil && o.broken.Load() == nil {
		o.busy.Store(false)
	}
}

// drainForRequest ends a request even if the program never flushes.
func (o *Origin) drainForRequest() {
	o.draining.Lock()
	defer o.draining.Unlock()
	o.drain(context.Background())
}

// drain finishes the pending transfers. The caller holds draining.
func (o *Origin) drain(ctx context.Context) {
	o.mu.Lock()
	batch := o.pending
	o.pending = o.spare
	o.mu.Unlock()
	for _, t := range batch {
		o.failure = cmp.Or(o.failure, o.finish(ctx, t))
	}
	clear(batch)
	o.spare = batch[:0]
}

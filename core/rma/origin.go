package rma

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// maxPending is how many accesses to one rank may be in flight before the next waits.
const maxPending = 128

// A link is the origin's side of the requests to one rank. Lock draining before mu.
type link struct {
	w    *Window
	rank int

	mu      sync.Mutex // keeps the messages of one request together
	replies uint32
	writes  int  // since the last flush
	dirty   bool // one of them has gone without asking for a reply
	lone    bool // the last flush was for one write
	pending []*transfer

	draining sync.Mutex
	spare    []*transfer

	broken atomic.Pointer[error] // the first failure of a transfer, which every later flush reports
}

// A transfer is the messages of one request.
type transfer struct {
	request []byte
	steps   []step
	ack     [1]byte
	ended   chan struct{} // if a goroutine of its own finishes it
}

type step struct {
	request ch4.Request
	want    int // the bytes of a reply
}

var transfers = sync.Pool{New: func() any { return new(transfer) }}

func (w *Window) linkTo(rank int) *link {
	slot := &w.targets[rank].link
	if slot.Load() == nil {
		slot.CompareAndSwap(nil, &link{w: w, rank: rank})
	}
	return slot.Load()
}

func newTransfer(h *header) *transfer {
	t := transfers.Get().(*transfer)
	t.request = slices.Grow(t.request[:0], headerBytes)[:h.length()]
	return t
}

// encode builds the first message of an access.
func encode(at place, a *Access) (*transfer, header, error) {
	h := header{verb: verb(a.Kind), hasLayout: at.layout != nil, offset: at.offset, size: at.size, piece: at.size}
	if a.Kind == Accumulate || a.Kind == GetAccumulate {
		kernel, err := kernelID(a.Op)
		if err != nil {
			return nil, h, err
		}
		h.code, h.kernel, h.unit, h.hasElement = a.Op.Code, kernel, uint32(a.Op.Size), a.Element != nil
		if unit := a.packedUnit(); at.layout == nil && a.Src.Layout == nil && a.Dst.Layout == nil {
			h.piece = min(at.size, max(pieceBytes/unit, 1)*unit)
		}
	}
	t := newTransfer(&h)
	if h.hasLayout {
		t.request = at.layout.Append(t.request)
	}
	if h.hasElement {
		t.request = a.Element.Append(t.request)
	}
	described := len(t.request) - h.length()
	if described > maxDescription {
		return nil, h, fault.Type.Errorf("the target's datatype takes %d bytes to describe, and the limit is %d", described, maxDescription)
	}
	h.description = uint32(described)
	if h.operandBytes() > 0 && h.fitsOperands() {
		end := len(t.request)
		t.request = slices.Grow(t.request, h.operandBytes())[:end+h.size]
		if a.Src.Pack(t.request[end:], 0); a.Kind == CompareAndSwap {
			t.request = append(t.request, unsafe.Slice((*byte)(a.Compare), h.size)...)
		}
	}
	return t, h, nil
}

// borrows reports whether an access needs its buffers after it has been issued.
func (h *header) borrows() bool { return Kind(h.verb).fetches() || !h.fitsOperands() }

// issue starts all the messages of a request. Each reply has its receive before the request
// goes, so the server never waits for this rank's program. The caller holds mu.
func (l *link) issue(t *transfer, h *header, src, dst datatype.Buffer) {
	c := l.w.comm
	send := func(b datatype.Buffer, tag ch4.Tag) {
		t.steps = append(t.steps, step{request: c.Isend(b, l.rank, tag)})
	}
	expect := func(b datatype.Buffer) {
		if h.reply == 0 {
			l.replies++
			h.reply = firstReplyTag + l.replies%replyTags
		}
		t.steps = append(t.steps, step{c.Irecv(b, l.rank, h.replyTag()), b.Size})
	}
	if Kind(h.verb).fetches() {
		for at := 0; at < h.size; at += h.piece {
			expect(within(dst, at, min(h.piece, h.size-at)))
		}
	} else if l.writes++; l.flushesEach() && !h.borrows() {
		expect(datatype.Bytes(t.ack[:]))
	} else {
		l.dirty = true
	}
	switch h.put(t.request); {
	case h.fitsDescription() && !h.borrows() && h.reply == 0: // its flush cannot be far behind
		t.steps = append(t.steps, step{request: c.IsendAhead(datatype.Bytes(t.request), l.rank, tagRequest)})
	case h.fitsDescription():
		send(datatype.Bytes(t.request), tagRequest)
	default:
		send(datatype.Bytes(t.request[:headerBytes]), tagRequest)
		send(datatype.Bytes(t.request[headerBytes:]), tagSequel)
	}
	for at := 0; h.verb < verbLockShared && !h.fitsOperands() && at < h.size; at += h.piece {
		send(within(src, at, min(h.piece, h.size-at)), tagSequel)
	}
}

// flushesEach reports whether the write being issued will probably be flushed alone. It then
// asks for a reply, and its flush needs no message. A dynamic window may refuse a write,
// which only a flush must report.
func (l *link) flushesEach() bool { return l.lone && l.writes == 1 && l.w.flavor != Dynamic }

// ask issues a request whose reply is one byte. The caller holds mu.
func (l *link) ask(v verb) *transfer {
	h := header{verb: v, size: 1, piece: 1}
	t := newTransfer(&h)
	l.issue(t, &h, datatype.Buffer{}, datatype.Bytes(t.ack[:]))
	return t
}

// finish waits for the messages of a transfer, and recycles it.
func (l *link) finish(ctx context.Context, t *transfer) (err error) {
	for i := range t.steps {
		s := &t.steps[i]
		status, failure := s.request.Finish(ctx)
		if failure != nil {
			l.breakWith(ctx, failure)
		} else if status.Bytes < s.want {
			failure = refusedBy(l.rank)
		}
		err = cmp.Or(err, failure)
	}
	if t.steps = t.steps[:0]; cap(t.request) <= 2*maxRequest {
		transfers.Put(t)
	}
	return err
}

func (l *link) breakWith(ctx context.Context, err error) {
	err = l.w.interrupted(ctx, err)
	if l.w.epochs.has(outOfStep) {
		err = l.w.comm.Revoked() // a later call must not report this one's context
	}
	l.broken.CompareAndSwap(nil, &err)
}

func (l *link) do(ctx context.Context, at place, a *Access, deferred bool) error {
	t, h, err := encode(at, a)
	if err != nil {
		return err
	}
	if deferred || !h.borrows() {
		return l.queue(ctx, t, &h, a)
	}
	l.mu.Lock()
	l.issue(t, &h, a.Src, a.Dst)
	l.mu.Unlock()
	return l.finish(ctx, t)
}

// queue leaves a transfer for a drain. Since nothing polls meanwhile, a burst of short
// ones shares packets.
func (l *link) queue(ctx context.Context, t *transfer, h *header, a *Access) error {
	l.mu.Lock()
	l.issue(t, h, a.Src, a.Dst)
	l.pending = append(l.pending, t)
	full := len(l.pending) >= maxPending
	l.mu.Unlock()
	if full {
		return l.drain(ctx)
	}
	return nil
}

func (l *link) begin(name string, at place, a *Access) (ch4.Request, error) {
	t, h, err := encode(at, a)
	if err != nil {
		return ch4.Request{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.issue(t, &h, a.Src, a.Dst); !h.borrows() && len(l.pending) < maxPending {
		l.pending = append(l.pending, t)
		return ch4.Request{}, nil
	}
	task, request := l.w.comm.StartTask(name)
	ended := make(chan struct{})
	if len(l.pending) == cap(l.pending) {
		l.pending = slices.DeleteFunc(l.pending, (*transfer).hasEnded)
		l.pending = slices.Grow(l.pending, len(l.pending))
	}
	l.pending = append(l.pending, &transfer{ended: ended})
	go func() {
		task.End(ch4.Status{Source: ch4.ProcNull, Tag: ch4.AnyTag}, l.finish(context.Background(), t))
		close(ended)
	}()
	return request, nil
}

func (t *transfer) hasEnded() bool {
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}

func (l *link) lock(ctx context.Context, lock grant) error {
	v := verbLockShared
	if lock == exclusive {
		v = verbLockExclusive
	}
	return l.finish(ctx, l.request(v))
}

// request is ask for a caller that does not hold mu.
func (l *link) request(v verb) *transfer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ask(v)
}

// settle sends an unlock, or a flush if there is need, for the next drain to wait on.
func (l *link) settle(v verb) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writes > 0 {
		l.writes, l.lone = 0, l.writes == 1 && v == verbFlush
	}
	if l.dirty || v == verbUnlock {
		l.dirty, l.pending = false, append(l.pending, l.ask(v))
	}
}

// drain finishes the transfers that are pending.
func (l *link) drain(ctx context.Context) (err error) {
	if !l.draining.TryLock() {
		// The goroutine that is draining may wait for longer than this one may.
		stop := context.AfterFunc(ctx, func() { l.breakWith(ctx, ctx.Err()) })
		l.draining.Lock()
		stop()
	}
	defer l.draining.Unlock()
	l.mu.Lock()
	batch := l.pending
	l.pending = l.spare
	l.mu.Unlock()
	for _, t := range batch {
		if t.ended == nil {
			err = cmp.Or(err, l.finish(ctx, t))
			continue
		}
		select {
		case <-t.ended:
		case <-ctx.Done():
			err = cmp.Or(err, l.w.interrupted(ctx, ctx.Err()))
			<-t.ended
		}
	}
	clear(batch)
	l.spare = batch[:0]
	if broken := l.broken.Load(); broken != nil && (err == nil || errors.Is(err, fault.Range)) {
		return *broken
	}
	return err
}

package am

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A Target serves the requests for this rank's part of a window, one at a time.
//
// It is a state machine with no goroutine of its own. Each step starts a message and names the step
// that follows, which whoever polls the device takes when the message has ended:
//
//	listen -> dispatch -> resolve -> nextPiece <-> applyPiece      an access
//	                   -> grantLock                                a lock, an unlock or a flush
//
// Both lead back to listen. Apart from that, a step waits only for a message whose other side has
// been started, so no program can hold the target up. Lock mu before the locks of the Memory.
type Target struct {
	comm *ch4.Comm
	*Memory
	handler func() // run, bound once so that no step allocates
	gates   Gates

	mu      sync.Mutex
	pending ch4.Request
	next    func(*Target) // nil once the target has stopped
	status  ch4.Status    // of the last message
	refused map[int]bool  // the origins whose next flush fails
	lock    lockQueue
	inbox   [maxRequest]byte
	request
}

// An envelope is a header, and who has sent it.
type envelope struct {
	header
	origin int
}

// A request is the one that a target is serving.
type request struct {
	envelope
	description []byte
	operands    []byte // of the current piece

	access   access.Access
	place    access.Place
	memory   datatype.Buffer
	rejected bool    // its payload is received and dropped
	done     int     // packed bytes
	staging  *[]byte // for the operands of a piece at its start, and the results at its end
}

// stagings spares a long access the cost of fresh pages, which is more than that of the access.
var stagings = sync.Pool{New: func() any { return new([]byte) }}

// Serve starts the target for this rank's memory.
func Serve(c *ch4.Comm, own *Memory, gates Gates) *Target {
	t := &Target{comm: c, Memory: own, gates: gates, next: (*Target).listen, refused: map[int]bool{}}
	t.lock.holders = map[int]bool{}
	t.handler = t.run
	t.run()
	return t
}

// Stop returns when the target has finished with the window's memory.
func (t *Target) Stop() {
	t.mu.Lock()
	pending := t.pending
	t.next = nil
	t.mu.Unlock()
	if !pending.Cancel() {
		// The origin has seen this transfer end, or else the window is revoked.
		_, _ = pending.Finish(context.Background())
	}
	t.gates.release(t.comm)
}

// Detach undoes the Attach at an offset, and returns when no access to that memory is under way.
// One can outlive its epoch if the epoch has failed.
func (t *Target) Detach(offset int) error {
	end, err := t.detach(offset)
	if t.gates.Server != nil {
		t.gates.Server.settle()
	}
	for err == nil {
		t.run()
		t.mu.Lock()
		lb, ub := t.place.Bounds()
		overlaps := t.place.Offset+lb < end && t.place.Offset+ub > offset
		pending := t.pending
		busy := overlaps && t.next != nil && !t.rejected
		t.mu.Unlock()
		if !busy {
			break
		}
		<-pending.Done()
	}
	return err
}

// run takes steps until one has to wait.
func (t *Target) run() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.next != nil {
		status, done, err := t.pending.Then(t.handler)
		t.status = status
		switch {
		case !done:
			return
		case err == nil, t.rejected && errors.Is(err, fault.Truncate):
			t.next(t)
		case ch4.IsGone(err): // an origin's death is no reason to fail the others
			if t.asksForLock() { // it has not heard of its grant
				delete(t.lock.holders, t.origin)
			}
			t.grantLock()
		default:
			t.fail(err)
		}
	}
}

func (t *Target) fail(err error) {
	t.comm.RevokeAfter("serving a window", err)
	t.next = nil
	t.gates.shut()
}

func (t *Target) listen() {
	if t.staging != nil {
		stagings.Put(t.staging)
	}
	t.request = request{}
	t.pending = t.comm.Irecv(datatype.Bytes(t.inbox[:]), ch4.AnySource, tagRequest)
	t.next = (*Target).dispatch
}

func (t *Target) receive(b datatype.Buffer, next func(*Target)) {
	t.pending = t.comm.Irecv(b, t.origin, tagPayload)
	t.next = next
}

func (t *Target) respond(b datatype.Buffer, next func(*Target)) {
	t.pending = t.comm.Isend(b, t.origin, t.replyTag())
	t.next = next
}

// The replies that carry no data.
var agreement, refusal = datatype.Bytes([]byte{1}), datatype.Buffer{}

// acknowledge tells the origin whether its writes so far have all been carried out.
func (t *Target) acknowledge(next func(*Target)) {
	answer := agreement
	if t.refused[t.origin] {
		answer = refusal
		delete(t.refused, t.origin)
	}
	t.respond(answer, next)
}

var errGarbled = fault.Arg.Errorf("a one-sided request is garbled")

func (t *Target) dispatch() {
	body, ok := t.parse(t.inbox[:t.status.Bytes])
	t.origin = t.status.Source
	switch {
	case !ok:
		t.fail(errGarbled)
	case t.opcode == opTryLockShared && (len(t.lock.waiters) > 0 || !t.lock.admits(false)):
		t.respond(refusal, (*Target).listen)
	case t.asksForLock():
		t.lock.waiters = append(t.lock.waiters, t.envelope)
		t.grantLock()
	case t.opcode == opUnlock:
		delete(t.lock.holders, t.origin)
		t.acknowledge((*Target).grantLock)
	case t.opcode == opFlush:
		t.acknowledge((*Target).listen)
	case !t.isValid() || t.bodyBytes() != len(body):
		t.fail(errGarbled)
	case t.fitsDescription():
		t.description = body[:t.descriptionBytes()]
		t.operands = body[t.descriptionBytes():]
		t.resolve()
	default:
		t.description = make([]byte, t.descriptionBytes())
		t.receive(datatype.Bytes(t.description), (*Target).resolve)
	}
}

// resolve checks the access against the window. The origin has done so too, but it cannot know
// what is attached to a dynamic window, and a target trusts no offset that it is sent.
func (t *Target) resolve() {
	ok := t.decode()
	if ok {
		t.memory, ok = t.find(t.place)
	}
	t.rejected = !ok
	t.nextPiece()
}

// decode turns the header and the description into an access and its place.
func (r *request) decode() bool {
	a := &r.access
	a.Kind = r.opcode
	r.place = access.Place{Offset: r.offset, Size: r.size}
	var err error
	if r.layoutBytes > 0 {
		r.place.Layout, _, err = datatype.Decode(r.description[:r.layoutBytes])
		if err != nil || r.size > r.place.Layout.Size() {
			return false
		}
	}
	if a.Kind != access.Accumulate && a.Kind != access.GetAccumulate {
		return true
	}
	a.Op = kernelOf(r.code, r.kernel)
	if a.Op != nil && r.elementBytes > 0 {
		a.Element, _, err = datatype.Decode(r.description[r.layoutBytes:])
		element := access.Place{Layout: a.Element}
		if err != nil || !element.Within(0, a.Op.Size) || a.Element.Size() > a.Op.Size {
			return false
		}
	}
	// What is staged must be no more than the memory that it spans, and so than the window.
	lb, ub := r.place.Bounds()
	return r.size <= ub-lb && a.CheckUpdate(r.size) == nil && a.CheckUpdate(r.piece) == nil
}

// stage returns the staging memory. It holds two pieces if both operands and results need one.
func (r *request) stage() []byte {
	size := r.piece
	if r.opcode.Fetches() && !r.fitsOperands() {
		size *= 2
	}
	if r.staging == nil {
		r.staging = stagings.Get().(*[]byte)
		*r.staging = slices.Grow((*r.staging)[:0], size)
	}
	return (*r.staging)[:size]
}

// nextPiece gets the operands of the next piece. Those of a long put go straight into the window.
func (t *Target) nextPiece() {
	switch {
	case t.done == t.size && !t.opcode.Fetches() && t.reply != 0:
		t.acknowledge((*Target).listen)
	case t.done == t.size:
		t.listen()
	case t.fitsOperands():
		t.applyPiece()
	case t.rejected:
		t.receive(datatype.Buffer{}, (*Target).applyPiece)
	case t.opcode == access.Put:
		t.receive(t.memory, (*Target).listen)
	default:
		t.operands = t.stage()[:min(t.piece, t.size-t.done)]
		t.receive(datatype.Bytes(t.operands), (*Target).applyPiece)
	}
}

func (t *Target) applyPiece() {
	a, result := &t.access, refusal
	size := min(t.piece, t.size-t.done)
	switch {
	case t.rejected:
	case a.Kind == access.Get: // the reply is sent straight from the window
		result = t.memory
	default:
		a.Src = datatype.Bytes(t.operands[:min(len(t.operands), size)])
		if a.Kind == access.CompareAndSwap {
			a.Compare = mem.Base(t.operands[size:])
		}
		if a.Kind.Fetches() {
			staging := t.stage()
			result = datatype.Bytes(staging[len(staging)-size:])
			a.Dst = result
		}
		t.apply(a, t.pieceOf(t.memory, t.done))
	}
	t.done += size
	t.next = (*Target).nextPiece
	if a.Kind.Fetches() {
		t.respond(result, (*Target).nextPiece)
	} else if t.rejected {
		t.refused[t.origin] = true
	}
}

package am

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/op"
	"github.com/methane/methane/shmmod"
)

// On one host, a short request can go through the target's inbox in shared memory. Its origin waits
// for the answer, which comes in the same cache line. Unlike a message, the request can be taken back
// if the target is not polling, and then made in another way.
//
//	         origin            target
//	idle  ---------->  posted  ------->  idle, or refused
//	  ^                  | origin              ^
//	  | target           v                     | target, if it had begun
//	missed  <-------  withdrawing  ------------+
//	         origin
//
// The target sets serving before it looks at the state, and a withdrawing origin waits until that is
// clear. A claim in the state itself would cost every request two more trips of its cache line.
//
// A missed inbox tells all origins not to wait for the target, until that polls again. One origin at a
// time holds an inbox, and no other waits for it. So one that dies with it costs the others only speed.
const (
	inboxShut uint64 = iota
	inboxPosted
	inboxWithdrawing
	inboxMissed
	inboxIdle
	_ // the odd states are those that a poll acts on
	inboxRefused
)

// inboxData is the most bytes that an access can move through an inbox. A longer accumulate leaves only
// the address of its operands there, and the target pulls them, up to pulledData at a time.
const inboxData, pulledData = 16 << 10, 128 << 10

func (h *header) isPulled() bool { return h.opcode == access.Accumulate && h.size > inboxData }

// An Inbox lies in shared memory, zeroed at first and aligned to a cache line.
type Inbox struct {
	held    atomic.Uint64 // 1 while an origin has it
	_       [2*mem.CacheLine - 8]byte
	serving atomic.Uint64 // 1 while a goroutine of the target looks at it
	_       [2*mem.CacheLine - 8]byte

	state  atomic.Uint64
	header [shortHeader]byte
	data   [2*inboxData + 2*mem.CacheLine - 8 - shortHeader]byte // the operands, and then the result
}

// buffers returns the places of a request's data.
func (in *Inbox) buffers(h *header) (operands, result []byte) {
	if h.isPulled() {
		return in.data[:mem.SizeOf[shmmod.Exposure]()], nil
	}
	n := h.operandBytes()
	if h.opcode.Fetches() {
		result = in.data[n : n+h.size]
	}
	return in.data[:n], result
}

// An InboxServer answers the requests in this rank's inbox.
type InboxServer struct {
	inbox   *Inbox
	own     *Memory
	stopped atomic.Bool

	// These belong to the goroutine that has set serving.
	access access.Access
	source shmmod.Remote
	pulled []byte
}

// ServeInbox has the polls of c's device serve in, until the [Target] stops.
func ServeInbox(c *ch4.Comm, in *Inbox, own *Memory) *InboxServer {
	s := &InboxServer{inbox: in, own: own}
	if c.OpenInbox(&ch4.Inbox{Word: &in.state, Serve: s.serve}) {
		in.state.Store(inboxIdle)
	}
	return s
}

// settle returns when a request that is being served has ended.
func (s *InboxServer) settle() {
	for s.inbox.serving.Load() != 0 {
		runtime.Gosched()
	}
	mem.Edge()
}

func (s *InboxServer) serve() {
	in := s.inbox
	if !in.serving.CompareAndSwap(0, 1) {
		return
	}
	mem.FenceAfterAtomic()
	switch {
	case s.stopped.Load():
		in.state.Store(inboxShut)
	case in.state.Load() == inboxPosted:
		mem.Edge()
		outcome := s.apply()
		mem.Edge()
		mem.StoreRelease64(&in.state, outcome)
	default:
		in.state.CompareAndSwap(inboxMissed, inboxIdle)
	}
	mem.StoreRelease64(&in.serving, 0)
}

// apply checks a request as the target checks a message, and carries it out.
func (s *InboxServer) apply() (outcome uint64) {
	var h header
	if _, ok := h.parse(s.inbox.header[:]); !ok || !h.isValid() || h.size > inboxData && !h.isPulled() {
		return inboxRefused
	}
	operands, result := s.inbox.buffers(&h)
	if h.isPulled() {
		if h.size > pulledData || !s.pull(*mem.At[shmmod.Exposure](mem.Base(operands)), h.size) {
			return inboxRefused
		}
		operands = s.pulled
	}
	a := &s.access
	a.Kind, a.Op = h.opcode, nil
	a.Src, a.Dst = datatype.Bytes(operands[:min(len(operands), h.size)]), datatype.Bytes(result)
	switch a.Kind {
	case access.CompareAndSwap:
		a.Compare = mem.Base(operands[h.size:])
	case access.Accumulate, access.GetAccumulate:
		a.Op = op.Predefined(h.code, datatype.Kind(h.kernel))
	case access.Put, access.Get:
	}
	memory, found := s.own.find(access.Place{Offset: h.offset, Size: h.size})
	if !found || a.Kind >= access.Accumulate && a.CheckUpdate(h.size) != nil {
		return inboxRefused
	}
	s.own.apply(a, memory)
	return inboxIdle
}

// pull reads an accumulate's operands. It fails if the origin has given up, and so has its buffer back.
func (s *InboxServer) pull(from shmmod.Exposure, size int) bool {
	s.source.Aim(from)
	s.pulled = slices.Grow(s.pulled[:0], size)[:size]
	read := s.source.Copy(s.pulled, 0, false)
	mem.LoadFence()
	return read && s.inbox.state.Load() != inboxShut
}

// suitsInbox reports whether an access is contiguous at the target, and needs no kernel but
// those of package op for scalars.
func suitsInbox(a *access.Access, at access.Place) bool {
	return at.Layout == nil && a.Element == nil &&
		(a.Op == nil || op.Predefined(a.Op.Code, a.Op.Kind) == a.Op)
}

func (in *Inbox) release() {
	mem.Edge()
	mem.StoreRelease64(&in.held, 0)
}

// isAttended reports whether the target has polled since an origin last waited for it in vain.
func (in *Inbox) isAttended() bool {
	state := in.state.Load()
	return state != inboxMissed && state != inboxShut
}

// tryInbox makes an access that suits the inbox, and fits. Unless it is done or fails, nothing has happened.
func (o *Origin) tryInbox(ctx context.Context, a *access.Access, at access.Place) (done bool, err error) {
	in := o.near.Inbox
	if !in.held.CompareAndSwap(0, 1) {
		return false, nil
	}
	defer in.release()
	mem.Edge()
	if in.state.Load() < inboxIdle {
		return false, nil
	}
	h := header{opcode: a.Kind, offset: at.Offset, size: at.Size}
	if a.Kind == access.Accumulate || a.Kind == access.GetAccumulate {
		h.code, h.kernel = a.Op.Code, uint16(a.Op.Kind)
	}
	operands, result := in.buffers(&h)
	if h.isPulled() {
		*mem.At[shmmod.Exposure](mem.Base(operands)) = shmmod.Expose(a.Src.Base)
	} else if len(operands) > 0 {
		a.Src.Pack(operands[:h.size], 0)
	}
	if a.Kind == access.CompareAndSwap {
		copy(operands[h.size:], mem.Bytes(a.Compare, h.size))
	}
	in.header = [shortHeader]byte(mem.BytesOf(&h))
	mem.Edge()
	mem.StoreRelease64(&in.state, inboxPosted)

	o.linger(a.Kind >= access.Accumulate)
	state, err := o.awaitAnswer(ctx)
	runtime.KeepAlive(a.Src.Base)
	mem.Edge()
	if state == inboxIdle && len(result) > 0 {
		a.Dst.Unpack(0, result)
	}
	return state == inboxIdle, err
}

// linger gives the target a moment to answer. An update has no way round the target,
// so it waits longer, and lets the target have this core.
func (o *Origin) linger(isUpdate bool) {
	device, state := o.comm.Device(), &o.near.Inbox.state
	b, tries := device.LastOnCore(), tune.RMAInboxPauses
	if isUpdate {
		b, tries = device.Backoff(), 8*tries
	}
	for ; tries > 0 && b.Wait() && state.Load() == inboxPosted; tries-- {
		if isUpdate && device.Crowded() { // the wait may be long, and the target's own may be for a message
			device.Progress()
		}
		o.near.Server.serveIfAsked()
	}
}

// serveIfAsked is for a rank that waits without polling, since its target may be waiting for it.
func (s *InboxServer) serveIfAsked() {
	if s.inbox.state.Load()&1 != 0 {
		s.serve()
	}
}

// awaitAnswer withdraws the request, unless the target has begun with it.
func (o *Origin) awaitAnswer(ctx context.Context) (outcome uint64, _ error) {
	in := o.near.Inbox
	if in.state.Load() != inboxPosted || !in.state.CompareAndSwap(inboxPosted, inboxWithdrawing) {
		return in.state.Load(), nil
	}
	mem.FenceAfterAtomic()
	hasLeft := func() bool {
		o.near.Server.serveIfAsked()
		return in.serving.Load() == 0
	}
	if err := o.comm.AwaitStep(ctx, o.rank, hasLeft); err != nil {
		in.state.Store(inboxShut)
		mem.FenceAfterAtomic()
		o.breakWith(ctx, err)
		return inboxShut, err
	}
	if in.state.CompareAndSwap(inboxWithdrawing, inboxMissed) {
		return inboxMissed, nil
	}
	return in.state.Load(), nil
}

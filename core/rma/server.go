package rma

import (
	"context"
	"errors"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// A server carries out the requests to this rank's part, one at a time. It has no goroutine:
// each step starts a message and names the step that follows, and whoever polls the device
// takes that when the message has ended. An access goes
//
//	listen, begin, described, then for each piece: feed, carryOut, feed, ...
//
// It waits only for messages whose other side has been started, so no program can hold it up.
type server struct {
	w       *Window
	handler func() // run, bound once

	mu      sync.Mutex
	pending ch4.Request
	next    func(*server) // nil once the server has stopped
	status  ch4.Status    // of the last message
	refused map[int]bool  // origins whose next flush fails
	lockQueue

	// The current request.
	origin      int
	header      header
	access      Access
	place       place
	memory      datatype.Buffer
	accepted    bool
	done        int // bytes of it
	description []byte
	operands    []byte

	inbox             [maxRequest]byte
	received, fetched staging
	blind             op.Op // a Replace or NoOp of the current request's size
}

func (w *Window) startServer() {
	s := &server{w: w, next: (*server).listen, refused: map[int]bool{}}
	s.handler, s.holders, s.granting, w.server = s.run, map[int]bool{}, nobody, s
	s.run()
}

// stop returns when the server has finished with the window's memory.
func (s *server) stop() {
	s.mu.Lock()
	pending := s.pending
	s.next, s.waiters = nil, nil
	s.mu.Unlock()
	if !pending.Cancel() {
		// The origin has seen this transfer end, or else the window is revoked.
		_, _ = pending.Finish(context.Background())
	}
}

// leave returns when no access is under way between two offsets of a dynamic window. One can
// outlive its epoch if that has failed.
func (s *server) leave(start, end int) {
	for {
		s.run()
		s.mu.Lock()
		lb, ub := s.place.bounds()
		pending, busy := s.pending, s.next != nil && s.accepted && s.place.offset+lb < end && s.place.offset+ub > start
		s.mu.Unlock()
		if !busy {
			return
		}
		<-pending.Done()
	}
}

// run takes steps until one has to wait.
func (s *server) run() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.next != nil {
		status, done, err := s.pending.Then(s.handler)
		switch s.status = status; {
		case !done:
			return
		case err == nil, !s.accepted && errors.Is(err, fault.Truncate):
			s.next(s)
		case ch4.IsGone(err): // an origin's death is no reason to fail the others
			delete(s.holders, s.granting) // it went before it had the lock
			s.grant()
		default:
			s.fail(err)
		}
	}
}

func (s *server) fail(err error) {
	s.w.comm.RevokeAfter("serving a window", err)
	s.next = nil
}

func (s *server) listen() {
	s.received.trim()
	s.fetched.trim()
	s.place = place{}
	s.memory, s.access, s.description, s.operands, s.accepted = datatype.Buffer{}, Access{}, nil, nil, true
	s.pending, s.next = s.w.comm.Irecv(datatype.Bytes(s.inbox[:]), ch4.AnySource, tagRequest), (*server).begin
}

func (s *server) receive(b datatype.Buffer, next func(*server)) {
	s.pending, s.next = s.w.comm.Irecv(b, s.origin, tagSequel), next
}

func (s *server) reply(b datatype.Buffer, next func(*server)) {
	s.pending, s.next = s.w.comm.Isend(b, s.origin, s.header.replyTag()), next
}

var acknowledgement = [1]byte{1}

func verdict(ok bool) datatype.Buffer { return datatype.Bytes(acknowledgement[:bit(ok)]) }

// acknowledge tells the origin whether its writes so far have all been carried out.
func (s *server) acknowledge(next func(*server)) {
	s.reply(verdict(!s.refused[s.origin]), next)
	delete(s.refused, s.origin)
}

var errGarbled = fault.Arg.Errorf("a one-sided request is garbled")

func (s *server) begin() {
	body, ok := s.header.parse(s.inbox[:s.status.Bytes])
	if !ok {
		s.fail(errGarbled)
		return
	}
	s.origin, s.operands = s.status.Source, body
	switch h := &s.header; {
	case h.verb == verbTryShared && (len(s.waiters) > 0 || s.exclusive && len(s.holders) > 0):
		s.reply(verdict(false), (*server).listen)
	case h.verb == verbLockShared || h.verb == verbLockExclusive || h.verb == verbTryShared:
		s.waiters = append(s.waiters, waiter{s.origin, h.replyTag(), h.verb == verbLockExclusive})
		s.grant()
	case h.verb == verbUnlock || h.verb == verbFlush:
		if h.verb == verbUnlock {
			delete(s.holders, s.origin)
		}
		s.acknowledge((*server).grant)
	case !h.isSound() || h.bodyBytes() != len(s.operands):
		s.fail(errGarbled)
	case h.fitsDescription():
		s.description, s.operands = s.operands[:h.description], s.operands[h.description:]
		s.described()
	default:
		s.description = make([]byte, h.description)
		s.receive(datatype.Bytes(s.description), (*server).described)
	}
}

func (s *server) described() {
	s.access, s.done = Access{Kind: Kind(s.header.verb)}, 0
	s.memory, s.accepted = s.resolve(&s.header, s.description, &s.access)
	s.feed()
}

func (s *server) piece() datatype.Buffer {
	return within(s.memory, s.done, min(s.header.piece, s.header.size-s.done))
}

// feed gets the operands of the next piece. Those of a long put go straight into the window.
func (s *server) feed() {
	switch {
	case s.done == s.header.size && !s.access.Kind.fetches() && s.header.reply != 0:
		s.acknowledge((*server).listen)
	case s.done == s.header.size:
		s.listen()
	case s.header.fitsOperands():
		s.carryOut()
	case !s.accepted:
		s.receive(datatype.Buffer{}, (*server).carryOut)
	case s.access.Kind == Put:
		s.receive(s.memory, (*server).listen)
	default:
		s.operands = s.received.room(s.piece().Size)
		s.receive(datatype.Bytes(s.operands), (*server).carryOut)
	}
}

func (s *server) carryOut() {
	a, result := &s.access, verdict(false)
	if s.accepted {
		result = s.piece()
	}
	s.done += min(s.header.piece, s.header.size-s.done)
	if s.accepted && a.Kind != Get {
		memory := result
		if a.Src = datatype.Bytes(s.operands[:min(len(s.operands), memory.Size)]); a.Kind == CompareAndSwap {
			a.Compare = datatype.Bytes(s.operands[memory.Size:]).Base
		}
		if a.Kind.fetches() {
			result = datatype.Bytes(s.fetched.room(memory.Size))
			a.Dst = result
		}
		s.w.applyPrivately(memory, a)
	}
	if s.next = (*server).feed; a.Kind.fetches() {
		s.reply(result, (*server).feed)
	} else if !s.accepted {
		s.refused[s.origin] = true
	}
}

// resolve checks what a request names against the window, and completes a.
func (s *server) resolve(h *header, description []byte, a *Access) (_ datatype.Buffer, ok bool) {
	at := place{offset: h.offset, size: h.size}
	var err error
	if h.hasLayout {
		if at.layout, description, err = datatype.Decode(description); err != nil || at.size > at.layout.Size() {
			return datatype.Buffer{}, false
		}
		at = at.anchored()
	}
	if (a.Kind == Accumulate || a.Kind == GetAccumulate) && !s.resolveOp(h, description, at, a) {
		return datatype.Buffer{}, false
	}
	if s.w.flavor == Dynamic {
		s.place = at
		return s.w.attached.find(at)
	}
	t := &s.w.targets[s.w.me]
	if !at.within(0, t.size) {
		return datatype.Buffer{}, false
	}
	return at.buffer(t.base), true
}

func (s *server) resolveOp(h *header, description []byte, at place, a *Access) bool {
	if a.Op = kernelOf(h.code, h.kernel); h.code == op.Replace || h.code == op.NoOp {
		s.blind = op.Op{Code: h.code, Size: int(h.unit)}
		a.Op = &s.blind
	}
	if a.Op == nil {
		return false
	}
	if h.hasElement {
		var err error
		if a.Element, _, err = datatype.Decode(description); err != nil ||
			!(place{layout: a.Element}).within(0, a.Op.Size) || a.Element.Size() > a.Op.Size {
			return false
		}
	}
	// What is staged is no more than the memory that it spans, and so than the window.
	lb, ub := at.bounds()
	return at.size <= ub-lb && a.checkUpdate(h.size) == nil && a.checkUpdate(h.piece) == nil
}

// A staging is memory for operands or results. It keeps a piece's worth. What an access through
// a layout needs beyond that is on loan, since fresh pages would cost more than the access.
type staging struct {
	kept []byte
	loan *[]byte
}

var loans = sync.Pool{New: func() any { return new([]byte) }}

func (s *staging) room(size int) []byte {
	memory := &s.kept
	if size > pieceBytes {
		s.trim()
		s.loan = loans.Get().(*[]byte)
		memory = s.loan
	}
	if size > len(*memory) {
		*memory = make([]byte, size)
	}
	return (*memory)[:size]
}

func (s *staging) trim() {
	if s.loan != nil {
		loans.Put(s.loan)
		s.loan = nil
	}
}

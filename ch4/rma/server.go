package rma

import (
	"context"
	"errors"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/ch4/op"
	"github.com/methane/methane/internal/fault"
)

// patrolEvery is how often the holders of a lock that others wait for are asked after.
const patrolEvery = 100 * time.Millisecond

// A server carries out the requests to this rank's part, one at a time. It waits only for
// messages whose other side has been started, so no program can hold it up.
type server struct {
	w      *Window
	life   context.Context // ends the wait for the next request
	always context.Context // a transfer that an origin has seen end may yet be running here

	inbox            [maxRequest]byte
	operand, fetched []byte
	blind            op.Op        // a Replace or NoOp of the current request's size
	refused          map[int]bool // origins whose next flush fails

	holders   map[int]bool
	exclusive bool
	waiters   []waiter
	patrol    *time.Ticker // runs while there are waiters
}

type waiter struct {
	origin    int
	reply     ch4.Tag
	exclusive bool
}

func (w *Window) startServer() {
	life, end := context.WithCancel(context.Background())
	ended := make(chan struct{})
	w.stop = func() {
		end()
		<-ended
	}
	s := &server{w: w, life: life, always: context.Background(), refused: map[int]bool{}, holders: map[int]bool{}, patrol: time.NewTicker(patrolEvery)}
	s.patrol.Stop()
	go func() {
		defer close(ended)
		defer s.patrol.Stop()
		s.serve()
	}()
}

// serve returns when the window is freed or revoked, or the session is closed.
func (s *server) serve() {
	for {
		status, err := s.next()
		if err == nil {
			err = s.handle(status.Source, s.inbox[:status.Bytes])
		}
		if err == nil || ch4.IsGone(err) { // an origin's death is no reason to fail the others
			continue
		}
		if s.life.Err() == nil {
			s.w.comm.RevokeAfter("serving a window", err)
		}
		return
	}
}

// next sleeps until a request has arrived.
func (s *server) next() (ch4.Status, error) {
	request := s.w.comm.Irecv(datatype.Bytes(s.inbox[:]), ch4.AnySource, tagRequest)
	if status, done, err := request.Test(); done {
		return status, err
	}
	for arrived := request.Done(); ; {
		select {
		case <-arrived:
		case <-s.life.Done():
		case <-s.patrol.C:
			s.checkHolders()
			continue
		}
		return request.Finish(s.life)
	}
}

var errGarbled = fault.Arg.Errorf("a one-sided request is garbled")

func (s *server) handle(origin int, request []byte) error {
	if len(request) < headerBytes {
		return errGarbled
	}
	switch h := parseHeader(request); h.verb {
	case verbLockShared, verbLockExclusive:
		s.waiters = append(s.waiters, waiter{origin, h.replyTag(), h.verb == verbLockExclusive})
		return s.grant()
	case verbUnlock, verbFlush:
		err := s.acknowledge(origin, h.replyTag(), !s.refused[origin])
		if delete(s.refused, origin); h.verb == verbFlush {
			return err
		}
		delete(s.holders, origin)
		return errors.Join(s.grant(), err)
	default:
		return s.access(origin, &h, request[headerBytes:])
	}
}

var acknowledgement = [1]byte{1}

func (s *server) acknowledge(origin int, tag ch4.Tag, ok bool) error {
	return s.w.comm.Send(s.always, datatype.Bytes(acknowledgement[:bit(ok)]), origin, tag)
}

// grant gives the lock to as many waiters as can have it, in their order.
func (s *server) grant() error {
	for len(s.waiters) > 0 {
		next := s.waiters[0]
		if len(s.holders) > 0 && (s.exclusive || next.exclusive) {
			s.patrol.Reset(patrolEvery)
			return nil
		}
		s.waiters = s.waiters[1:]
		if err := s.acknowledge(next.origin, next.reply, true); err == nil {
			s.holders[next.origin], s.exclusive = true, next.exclusive
		} else if !ch4.IsGone(err) {
			return err
		}
	}
	return nil
}

// checkHolders revokes the window if a rank has gone with the lock. Passing the lock on
// would show the next holder whatever was left half done.
func (s *server) checkHolders() {
	if len(s.waiters) == 0 {
		s.patrol.Stop()
		return
	}
	for holder := range s.holders {
		if _, _, err := s.w.comm.TryProbe(holder, tagNever); err != nil {
			s.w.comm.RevokeAfter("lock", err)
		}
	}
}

// access carries out a put, a get or an update. body is what came with the header.
func (s *server) access(origin int, h *header, body []byte) error {
	inline := 0
	if h.fitsDescription() {
		inline = int(h.description)
	}
	if h.fitsOperands() {
		inline += h.operandBytes()
	}
	a := Access{Kind: Kind(h.verb)}
	if !h.isSound() || inline != len(body) {
		return errGarbled
	}
	var description []byte
	if h.fitsDescription() {
		description, body = body[:h.description], body[h.description:]
	} else {
		description = make([]byte, h.description)
		if _, err := s.w.comm.Recv(s.always, datatype.Bytes(description), origin, tagSequel); err != nil {
			return err
		}
	}
	memory, ok := s.resolve(h, description, &a)
	for at := 0; at < h.size; at += h.piece {
		var err error
		if ok {
			err = s.carryOut(origin, h, within(memory, at, min(h.piece, h.size-at)), &a, body)
		} else {
			err = s.refuse(origin, h)
		}
		if err != nil {
			return err
		}
	}
	return nil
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

// refuse drops one piece of a request.
func (s *server) refuse(origin int, h *header) error {
	if !h.fitsOperands() {
		if _, err := s.w.comm.Recv(s.always, datatype.Buffer{}, origin, tagSequel); !errors.Is(err, fault.Truncate) && err != nil {
			return err
		}
	}
	if Kind(h.verb).fetches() {
		return s.acknowledge(origin, h.replyTag(), false)
	}
	s.refused[origin] = true
	return nil
}

// carryOut serves one piece of a request. Puts and gets go straight to and from the window.
func (s *server) carryOut(origin int, h *header, memory datatype.Buffer, a *Access, operands []byte) error {
	c := s.w.comm
	switch {
	case a.Kind == Get:
		return c.Send(s.always, memory, origin, h.replyTag())
	case a.Kind == Put && !h.fitsOperands():
		_, err := c.Recv(s.always, memory, origin, tagSequel)
		return err
	case !h.fitsOperands():
		operands = room(&s.operand, memory.Size)
		if _, err := c.Recv(s.always, datatype.Bytes(operands), origin, tagSequel); err != nil {
			return err
		}
	}
	if a.Src = datatype.Bytes(operands[:min(len(operands), memory.Size)]); a.Kind == CompareAndSwap {
		a.Compare = datatype.Bytes(operands[memory.Size:]).Base
	}
	if !a.Kind.fetches() {
		return s.w.apply(s.always, nil, memory, a)
	}
	a.Dst = datatype.Bytes(room(&s.fetched, memory.Size))
	if err := s.w.apply(s.always, nil, memory, a); err != nil {
		return err
	}
	return c.Send(s.always, a.Dst, origin, h.replyTag())
}

// room returns size bytes, which are kept for the next request if they are few.
func room(kept *[]byte, size int) []byte {
	if size <= cap(*kept) {
		return (*kept)[:size]
	}
	fresh := make([]byte, size)
	if size <= pieceBytes {
		*kept = fresh
	}
	return fresh
}

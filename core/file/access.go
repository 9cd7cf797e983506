package file

import (
	"cmp"
	"context"
	"errors"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// A Position says where in the view an access starts.
type Position uint8

// The positions. A pointer moves past an access when that starts.
const (
	Explicit   Position = iota // at Offset
	Individual                 // at this rank's pointer, which a short read moves back
	Shared                     // at the pointer that all ranks share; if collective, in rank order
)

// An Access describes a read or a write.
type Access struct {
	Write      bool
	Collective bool
	Buf        datatype.Buffer // a whole number of etypes
	At         Position
	Offset     int   // in etypes
	Err        error // a bad argument that the front end has found
}

func (a *Access) name() string {
	if a.Write {
		return "write"
	}
	return "read"
}

// A start is an access that has claimed its place.
type start struct {
	Access
	view   *view
	at     int // in bytes of the view
	atomic bool
}

// claim checks an access and moves its pointer, except for the collective step of an ordered one.
func (f *File) claim(ctx context.Context, a *Access) start {
	s := start{Access: *a}
	if s.Err = cmp.Or(a.Err, f.permits(a.Write)); a.At != Shared {
		s.Err = cmp.Or(s.Err, f.checkSeekable())
	}
	f.mu.Lock()
	s.view, s.at, s.atomic = f.view, f.pointer, f.atomic
	if s.Err == nil && a.Write {
		s.Err = f.unsettled
	}
	if s.Err == nil && a.Buf.Size%s.view.Unit != 0 {
		s.Err = fault.Type.Errorf("%d bytes are not a whole number of etypes of %d", a.Buf.Size, s.view.Unit)
	}
	if s.Err == nil && a.At == Individual && f.pointer <= maxOffset-a.Buf.Size {
		f.pointer += a.Buf.Size
	}
	f.mu.Unlock()
	switch {
	case s.Err != nil:
	case a.At == Explicit:
		s.at, s.Err = s.view.bytes(a.Offset)
	case a.At == Shared && !a.Collective:
		s.at, s.Err = f.updateShared(ctx, op.Sum, a.Buf.Size)
	}
	return s
}

func (s *start) job() (j job, err error) {
	if j = (job{write: s.Write, atomic: s.atomic, buf: s.Buf}); s.Err != nil {
		return j, s.Err
	}
	j.selection, err = s.view.selection(s.at, s.Buf.Size)
	return j, err
}

func (f *File) runAlone(ctx context.Context, s *start) (int, error) {
	j, err := s.job()
	if err != nil {
		return 0, err
	}
	return f.transfer(ctx, &j)
}

func (f *File) runTogether(ctx context.Context, k *coll.Call, s *start) (int, error) {
	if s.At == Shared {
		if err := f.takeTurn(k, s); err != nil {
			return 0, err
		}
	}
	j, err := s.job()
	return f.together(ctx, k, &j, err)
}

// settle moves this rank's pointer back over what was not transferred, unless it has moved since.
func (f *File) settle(s *start, moved int) {
	if s.At != Individual || s.Err != nil || moved == s.Buf.Size {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.view == s.view && f.pointer == s.at+s.Buf.Size {
		moved -= moved % s.Buf.Signature.Size() // part of an element has not been read
		f.pointer = s.at + moved - moved%s.view.Unit
	}
}

// Do reads or writes, and returns the bytes that it has moved. A read that meets the end of
// the file moves fewer, which is no error.
func (f *File) Do(ctx context.Context, a *Access) (moved int, err error) {
	if err := ctx.Err(); err != nil && !a.Collective {
		return 0, err
	}
	if err := f.enter(); err != nil {
		return 0, err
	}
	defer f.leave()
	s := f.claim(ctx, a)
	if a.Collective {
		err = f.comm.Run(ctx, a.name(), func(k *coll.Call) error {
			moved, err = f.runTogether(ctx, k, &s)
			return err
		})
	} else {
		moved, err = f.runAlone(ctx, &s)
	}
	f.settle(&s, moved)
	return moved, err
}

// Begin starts what Do does. The request's status has the Bytes that were moved.
// It also serves the split collectives.
func (f *File) Begin(a *Access) ch4.Request {
	if err := f.enter(); err != nil {
		return f.comm.Fail(a.name(), err)
	}
	s := f.claim(f.life, a)
	task, request := f.comm.StartTask(a.name())
	var moved int
	var collective ch4.Request
	if a.Collective {
		collective = f.comm.Start(a.name(), func(k *coll.Call) (err error) {
			moved, err = f.runTogether(f.life, k, &s)
			return err
		})
	}
	go func() {
		_, err := collective.Wait(context.Background())
		if !s.Collective {
			moved, err = f.runAlone(f.life, &s)
		}
		if errors.Is(err, context.Canceled) && f.life.Err() != nil {
			err = context.Cause(f.life)
		}
		f.settle(&s, moved)
		task.End(ch4.Status{Source: ch4.ProcNull, Tag: ch4.AnyTag, Bytes: moved, Signature: s.Buf.Signature}, err)
		f.leave()
	}()
	return request
}

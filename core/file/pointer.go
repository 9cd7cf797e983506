package file

import (
	"cmp"
	"context"
	"io"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// The shared pointer is a word in a window, so the file system holds no trace of it. Like
// the individual one, it counts bytes of the view.

func (f *File) openShared(ctx context.Context, c *coll.Comm) (err error) {
	const word = 8
	spec := rma.Spec{Flavor: rma.Allocated, Unit: word}
	if c.Rank() == 0 {
		spec.Size = word
	}
	if f.shared, err = rma.New(ctx, c, spec); err != nil {
		return err
	}
	return f.shared.Lock(ctx, 0, false, true)
}

func (f *File) closeShared(ctx context.Context) error {
	if revocation := f.comm.Revoked(); revocation != nil {
		f.shared.Abandon(revocation)
		return nil
	}
	return cmp.Or(f.shared.Unlock(ctx, 0), f.shared.Free(ctx))
}

// updateShared applies an operation to the shared pointer, and returns what that was.
func (f *File) updateShared(ctx context.Context, code op.Code, operand int) (int, error) {
	// There is no telling whether the call that revoked the file has moved the pointer, or will.
	if err := f.comm.Revoked(); err != nil {
		return 0, err
	}
	words := []int{operand, 0}
	src, _ := datatype.Slice(words[:1]) // an int holds no pointer
	dst, _ := datatype.Slice(words[1:])
	_, err := f.shared.Issue(ctx, &access.Access{Kind: access.GetAccumulate, Src: src, Dst: dst, Op: op.Predefined(code, datatype.Int64)}, access.OnReturn)
	return words[1], err
}

// takeTurn places an ordered access after those of the lower ranks.
func (f *File) takeTurn(k *coll.Call, s *start) error {
	sizes, err := poll(k, s.Buf.Size, s.Err)
	if err != nil {
		return err
	}
	before, total := 0, 0
	for rank, size := range sizes {
		if total += size; rank < f.comm.Rank() {
			before = total
		}
	}
	first, err := f.fromRoot(k, func() (int, error) { return f.updateShared(k.Context(), op.Sum, total) })
	s.at = first + before
	return err
}

// destination returns the byte of a view that a seek from the current one leads to.
func (f *File) destination(v *view, current, offset, whence int) (int, error) {
	switch whence {
	case io.SeekStart:
		current = 0
	case io.SeekCurrent:
	case io.SeekEnd:
		size, err := f.disk.size()
		if err != nil {
			return 0, err
		}
		current = v.end(size)
	default:
		return 0, fault.Arg.Errorf("whence is %d", whence)
	}
	return v.bytes(current/v.Unit + offset) // an overflow is negative
}

// Seek moves this rank's pointer by etypes, as [io.Seeker] does, and returns where it is.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	if err := f.checkSeekable(); err != nil {
		return 0, err
	}
	if err := f.enter(); err != nil {
		return 0, err
	}
	defer f.leave()
	f.mu.Lock()
	defer f.mu.Unlock()
	at, err := f.destination(f.view, f.pointer, int(offset), whence)
	if err != nil {
		return 0, err
	}
	f.pointer = at
	return int64(at / f.view.Unit), nil
}

// SeekShared is Seek for the shared pointer. It is collective, and all ranks pass the same.
func (f *File) SeekShared(ctx context.Context, offset, whence int) (position int, err error) {
	v := f.currentView()
	err = f.collective(ctx, "seek", func(k *coll.Call) error {
		position, err = atRoot(f, k, [2]int{offset, whence}, "offsets", f.checkSeekable(), func() (int, error) {
			at, err := f.updateShared(ctx, op.NoOp, 0)
			if err == nil {
				at, err = f.destination(v, at, offset, whence)
			}
			if err != nil {
				return 0, err
			}
			_, err = f.updateShared(ctx, op.Replace, at)
			return at, err
		})
		return err
	})
	return position / v.Unit, err
}

// SharedPosition returns where the shared pointer is, in etypes. It is not collective.
func (f *File) SharedPosition(ctx context.Context) (int, error) {
	if err := f.enter(); err != nil {
		return 0, err
	}
	defer f.leave()
	at, err := f.updateShared(ctx, op.NoOp, 0)
	return at / f.currentView().Unit, err
}

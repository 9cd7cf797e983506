package file

import (
	"context"
	"io"
	"slices"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// Both file pointers count bytes of the view, and etypes appear only in arguments and results. So
// ranks agree on the shared pointer even if their etypes differ, as those of Go and C ranks do.

// SetView changes this rank's view, and puts both pointers at its start. It is collective. With
// atShared, Disp is where the shared pointer is once all ranks have called it
// (MPI_DISPLACEMENT_CURRENT). bad is a wrong argument that the front end has found.
func (f *File) SetView(ctx context.Context, spec view.Spec, atShared bool, bad error) error {
	var made *view.View
	if bad == nil {
		made, bad = view.New(spec)
	}
	return f.collective(ctx, "set view", func(k *coll.Call) error {
		gaps, err := allgather(f, k, bad == nil && made.HasGaps(), bad)
		if err == nil {
			f.disk.AllowSieving(k.Context(), slices.Contains(gaps, true))
		}
		was, err := f.moveShared(k, err, op.Replace, 0)
		if err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if atShared {
			disp, _ := f.view.Locate(was) // a pointer beyond the longest file has no place
			made = made.Shifted(disp)
		}
		f.view, f.pointer = made, 0
		return nil
	})
}

// moveShared is [File.atRoot] for an update of the shared pointer. It returns what that was.
func (f *File) moveShared(k *coll.Call, earlier error, code op.Code, operand int) (int, error) {
	return f.atRoot(k, earlier, func() (int, error) {
		return f.shared.updatePointer(k.Context(), code, operand)
	})
}

// View returns this rank's view.
func (f *File) View() *view.View {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.view
}

// ByteOffset returns where in the file an offset of the view is.
func (f *File) ByteOffset(offset int) (int, error) {
	v := f.View()
	at, err := v.Bytes(offset)
	if err != nil {
		return v.Disp, err
	}
	return v.Locate(at)
}

// destination returns the byte of a view that a seek from the current one leads to.
func (f *File) destination(v *view.View, current, offset, whence int) (int, error) {
	switch whence {
	case io.SeekStart:
		current = 0
	case io.SeekCurrent:
	case io.SeekEnd:
		size, err := f.disk.Size()
		if err != nil {
			return 0, err
		}
		current = v.End(size)
	default:
		return 0, fault.Arg.Errorf("whence is %d", whence)
	}
	return v.Bytes(current/v.Unit + offset) // an overflow is negative
}

// SeekIndividual moves this rank's pointer by etypes, with the whence of [io.Seeker], and returns where it is.
func (f *File) SeekIndividual(offset, whence int) (int, error) {
	if err := f.mode.checkSeekable(); err != nil {
		return 0, err
	}
	return f.local(func() (int, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		at, err := f.destination(f.view, f.pointer, offset, whence)
		if err == nil {
			f.pointer = at
		}
		return at / f.view.Unit, err
	})
}

// SeekShared is the same for the shared pointer. It is collective, and all ranks seek the same byte.
func (f *File) SeekShared(ctx context.Context, offset, whence int) (position int, err error) {
	v := f.View()
	err = f.collective(ctx, "seek", func(k *coll.Call) error {
		agreed := agreeOn(f, k, [2]int{offset * v.Unit, whence}, "offsets", f.mode.checkSeekable())
		position, err = f.atRoot(k, agreed, func() (int, error) {
			at, err := f.shared.updatePointer(ctx, op.NoOp, 0)
			if err == nil {
				at, err = f.destination(v, at, offset, whence)
			}
			if err == nil {
				_, err = f.shared.updatePointer(ctx, op.Replace, at)
			}
			return at, err
		})
		return err
	})
	return position / v.Unit, err
}

// SharedPosition returns where the shared pointer is, in etypes. It is not collective.
func (f *File) SharedPosition(ctx context.Context) (int, error) {
	at, err := f.local(func() (int, error) { return f.shared.updatePointer(ctx, op.NoOp, 0) })
	return at / f.View().Unit, err
}

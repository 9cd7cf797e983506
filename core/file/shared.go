package file

import (
	"cmp"
	"context"
	"sync"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/file/disk"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// sharedState is what the ranks of a file have in common. It lies in a window, so the file system
// holds no trace of it.
//
// The shared pointer is a word at pointerRank, and counts bytes of the view. The window lock of
// lockRank stands for the whole file in atomic mode, where the ranks do not see each other's fcntl
// locks. The two ranks differ because every rank keeps an epoch open at pointerRank.
type sharedState struct {
	window *rma.Window
	mu     disk.Mutex // held with the window lock, which does not tell goroutines apart
}

const pointerRank, lockRank = 0, 1

// open is collective over c. The window's communicator serves the file too.
func (s *sharedState) open(ctx context.Context, c *coll.Comm) (err error) {
	spec := rma.Spec{Name: "file", Flavor: rma.Allocated, Unit: 1}
	if c.Rank() == pointerRank {
		spec.Size = mem.SizeOf[int]()
	}
	s.mu = make(disk.Mutex, 1)
	s.window, err = rma.New(ctx, c, spec)
	if err != nil {
		return err
	}
	// This only opens an epoch. It takes no lock, so it cannot wait or fail.
	return s.window.Lock(context.Background(), pointerRank, false, true)
}

// close is collective. After a revocation it waits for nobody.
func (s *sharedState) close(ctx context.Context) error {
	return cmp.Or(s.window.Unlock(ctx, pointerRank), s.window.Free(ctx))
}

// An update holds the words that the window reads and writes, which cannot be on a stack.
type update struct{ operand, old int }

var updates = sync.Pool{New: func() any { return new(update) }}

// updatePointer applies an operation to the shared pointer, and returns what that was.
func (s *sharedState) updatePointer(ctx context.Context, code op.Code, operand int) (int, error) {
	// There is no telling whether the call that revoked the file has moved the pointer, or will.
	if err := s.window.Comm().Revoked(); err != nil {
		return 0, err
	}
	u := updates.Get().(*update)
	u.operand = operand
	_, err := s.window.Issue(ctx, &access.Access{
		Kind: access.GetAccumulate,
		Rank: pointerRank,
		Op:   op.Predefined(code, datatype.Int64),
		Src:  datatype.Bytes(mem.BytesOf(&u.operand)),
		Dst:  datatype.Bytes(mem.BytesOf(&u.old)),
	})
	if err != nil {
		return 0, err
	}
	defer updates.Put(u)
	return u.old, nil
}

// transferLocked carries out a job with the lock on the whole file.
func (s *sharedState) transferLocked(ctx context.Context, d *disk.Disk, j *disk.Job) (int, error) {
	if err := s.mu.Lock(ctx); err != nil {
		return 0, err
	}
	defer s.mu.Unlock()
	if s.window.Comm().Local().Size == 1 {
		return d.Transfer(ctx, j)
	}
	if err := s.window.Lock(ctx, lockRank, j.Write, false); err != nil {
		return 0, err
	}
	moved, err := d.Transfer(ctx, j)
	return moved, cmp.Or(err, s.window.Unlock(ctx, lockRank))
}

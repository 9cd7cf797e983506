package file

import (
	"cmp"
	"context"

	"github.com/methane/methane/core/coll"
)

// In atomic mode an access locks its span of the file. Where the ranks do not all see each
// other's locks, it also takes the window's lock on atomicRank, which stands for the whole file.
// That cannot be rank 0, which every rank keeps locked for the shared pointer.
const atomicRank = 1

// SetAtomic says whether accesses that overlap must appear to happen one after the other.
// It is collective.
func (f *File) SetAtomic(ctx context.Context, atomic bool) error {
	return f.collective(ctx, "set atomicity", func(k *coll.Call) error {
		if err := agreeOn(k, atomic, "atomicities", nil); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.atomic = atomic
		return nil
	})
}

// Atomic returns what SetAtomic has set.
func (f *File) Atomic() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.atomic
}

// transfer carries out a job alone, and returns the bytes that it has moved.
func (f *File) transfer(ctx context.Context, j *job) (int, error) {
	if j.size == 0 {
		return 0, nil
	}
	if j.write && f.disk.unannounced.Load() {
		f.disk.guard(ctx, false)
	}
	if !j.atomic || f.locksAreShared || !f.disk.writable {
		return f.disk.transfer(ctx, j)
	}
	if err := f.atomicTurn.take(ctx); err != nil {
		return 0, err
	}
	defer f.atomicTurn.release()
	if f.comm.Local().Size == 1 {
		return f.disk.transfer(ctx, j)
	}
	if err := f.shared.Lock(ctx, atomicRank, j.write, false); err != nil {
		return 0, err
	}
	moved, err := f.disk.transfer(ctx, j)
	return moved, cmp.Or(err, f.shared.Unlock(ctx, atomicRank))
}

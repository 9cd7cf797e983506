package disk

import (
	"context"
	"slices"
	"sync"

	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/tune"
)

// An independent access goes through the file a block at a time. Where the pieces in a block lie
// close together, it uses data sieving: one system call for their whole span, gaps included. A write
// does that as a read, a change and a write under a lock, if lock.go finds it safe.

// A Job is an access whose place in the file is known.
type Job struct {
	Write, Atomic bool
	Buf           datatype.Buffer
	view.Selection
}

// Grow returns size elements of a slice that is kept for reuse. Their contents are stale.
func Grow[T any](kept *[]T, size int) []T {
	*kept = slices.Grow((*kept)[:0], size)
	return (*kept)[:size]
}

// Stage returns size packed bytes of the job's buffer, from an offset on. They are the buffer itself
// if that is contiguous, and otherwise lie in kept. A read passes them to Unstage afterwards.
func (j *Job) Stage(kept *[]byte, from, size int) []byte {
	if j.Buf.Layout == nil {
		return j.Buf.Bytes()[from : from+size]
	}
	packed := Grow(kept, size)
	if j.Write {
		j.Buf.Pack(packed, from)
	}
	return packed
}

// Unstage puts what a read has moved into the job's buffer.
func (j *Job) Unstage(from int, packed []byte) {
	if j.Buf.Layout != nil && !j.Write {
		j.Buf.Unpack(from, packed)
	}
}

// A sieve is the staging memory of one access.
type sieve struct {
	packed, block []byte
	strips        []view.Strip
}

var sieves = sync.Pool{New: func() any { return new(sieve) }}

// Transfer carries out a job that is not empty, and returns the bytes that it has moved.
func (d *Disk) Transfer(ctx context.Context, j *Job) (int, error) {
	if j.Write && d.unflagged.Load() {
		d.AllowSieving(ctx, false)
	}
	// An atomic access locks its whole span, and so does a write whose pieces are not in order.
	if j.Atomic && d.hasLocks || j.Write && !j.Ordered && d.lockWrites.Load() {
		start, end := j.Bounds()
		return d.withRange(ctx, j.Write, start, end, func() (int, error) {
			return d.transferBlocks(ctx, j, true)
		})
	}
	return d.transferBlocks(ctx, j, false)
}

func (d *Disk) transferBlocks(ctx context.Context, j *Job, isLocked bool) (moved int, err error) {
	if j.IsRun() && j.Buf.Layout == nil && (isLocked || !j.Write || !d.lockWrites.Load()) {
		return d.move(j.Write, j.Buf.Bytes(), j.Offset(0))
	}
	s := sieves.Get().(*sieve)
	defer sieves.Put(s)
	for n, size := 0, 0; moved < j.Size && n == size && err == nil; moved += n {
		if err := ctx.Err(); err != nil {
			return moved, err
		}
		s.strips, size = j.Cut(s.strips, moved, j.Offset(moved))
		packed := j.Stage(&s.packed, moved, size)
		switch {
		case j.Ordered && j.Write:
			n, err = d.WriteStrips(ctx, s.strips, packed, &s.block, isLocked)
		case j.Ordered && isDense(s.strips, size):
			start, end := span(s.strips)
			n, err = d.ReadAt(Grow(&s.block, end-start), start)
			n = view.Copy(view.Gather, s.block[:n], start, s.strips, packed)
		default:
			n, err = d.moveEach(ctx, j.Write, s.strips, packed)
		}
		j.Unstage(moved, packed[:n])
	}
	return moved, err
}

func (d *Disk) move(write bool, p []byte, offset int) (int, error) {
	if write {
		return d.writeAt(p, offset)
	}
	return d.ReadAt(p, offset)
}

// moveEach makes a system call for each piece.
func (d *Disk) moveEach(
	ctx context.Context, write bool, strips []view.Strip, packed []byte,
) (moved int, _ error) {
	for _, s := range strips {
		for i := range s.Count {
			if err := ctx.Err(); err != nil { // over a network, a block of small pieces takes minutes
				return moved, err
			}
			n, err := d.move(write, packed[moved:][:s.Length], s.Offset+i*s.Stride)
			moved += n
			if err != nil || n < s.Length {
				return moved, err
			}
		}
	}
	return moved, nil
}

// The strips of the functions below are in order, not empty, and within a block's length.

func span(strips []view.Strip) (start, end int) {
	return strips[0].Offset, strips[len(strips)-1].End()
}

// isDense reports whether strips of so many bytes are better moved with their gaps.
func isDense(strips []view.Strip, size int) bool {
	pieces := 0
	for _, s := range strips {
		pieces += s.Count
	}
	start, end := span(strips)
	return pieces >= tune.FileMinPieces && end-start-size <= pieces*tune.FileSieveGapBytes
}

// WriteStrips writes packed bytes to their strips, and may use kept for sieving. Unless the caller
// has locked their span already, it does so if writes have to.
func (d *Disk) WriteStrips(
	ctx context.Context, strips []view.Strip, packed []byte, kept *[]byte, isLocked bool,
) (int, error) {
	start, end := span(strips)
	if !isLocked && d.lockWrites.Load() {
		return d.withRange(ctx, true, start, end, func() (int, error) {
			return d.WriteStrips(ctx, strips, packed, kept, true)
		})
	}
	if !isLocked || !isDense(strips, len(packed)) || !d.beginSieving() {
		return d.moveEach(ctx, true, strips, packed)
	}
	defer d.endSieving()
	block := Grow(kept, end-start)
	n, err := d.ReadAt(block, start)
	if err != nil {
		return 0, err
	}
	clear(block[n:])
	view.Copy(view.Scatter, block, start, strips, packed)
	if _, err := d.writeAt(block, start); err != nil {
		return 0, err
	}
	return len(packed), nil
}

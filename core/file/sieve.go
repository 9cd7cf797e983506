package file

import (
	"context"
	"slices"
	"sync"

	"github.com/methane/methane/datatype"
)

const (
	// blockBytes is how much of the file is staged at a time.
	blockBytes = 1 << 20
	// maxGap is the mean gap between pieces that costs as much to copy as a system call does.
	maxGap = 8 << 10
)

// A workspace is the staging memory of one access.
type workspace struct {
	packed []byte // the caller's data, if that is not contiguous
	window []byte // a span of the file
	strips []strip
	aggregation
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// room returns size elements of a slice that is kept for the purpose.
func room[T any](kept *[]T, size int) []T {
	*kept = slices.Grow((*kept)[:0], size)
	return (*kept)[:size]
}

// stage returns size packed bytes of a buffer, from an offset on. After a read into
// them, they are passed to unstage.
func (w *workspace) stage(j *job, from, size int) []byte {
	if j.buf.Layout == nil {
		return j.buf.Bytes()[from : from+size]
	}
	packed := room(&w.packed, size)
	if j.write {
		j.buf.Pack(packed, from)
	}
	return packed
}

func unstage(j *job, from int, packed []byte) {
	if j.buf.Layout != nil && !j.write {
		j.buf.Unpack(from, packed)
	}
}

// A job is an access whose place in the file is known.
type job struct {
	write, atomic bool
	buf           datatype.Buffer
	selection
}

// transfer carries out a job that is not empty, and returns the bytes that it has moved.
func (d *disk) transfer(ctx context.Context, j *job) (moved int, err error) {
	if (!j.atomic || !d.hasLocks) && (j.ordered || !j.write || !d.guarded.Load()) {
		return d.transferBlocks(ctx, j, false)
	}
	start, end := j.bounds()
	err = d.locked(ctx, j.write, start, end, func() error {
		moved, err = d.transferBlocks(ctx, j, true)
		return err
	})
	return moved, err
}

func (d *disk) transferBlocks(ctx context.Context, j *job, isLocked bool) (moved int, err error) {
	if j.layout == nil && j.buf.Layout == nil && (isLocked || !j.write || !d.guarded.Load()) {
		return d.move(j.write, j.buf.Bytes(), j.origin)
	}
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	for n, size := 0, 0; moved < j.size && n == size && err == nil; moved += n {
		if err := ctx.Err(); err != nil {
			return moved, err
		}
		w.strips, size = j.cut(w.strips, moved, min(j.offset(moved), maxOffset-blockBytes)+blockBytes)
		packed := w.stage(j, moved, size)
		switch {
		case !j.ordered:
			n, err = d.moveEach(ctx, j.write, w.strips, packed)
		case j.write:
			n, err = d.writeStrips(ctx, w, w.strips, packed, isLocked)
		default:
			n, err = d.readStrips(ctx, w, w.strips, packed)
		}
		unstage(j, moved, packed[:n])
	}
	return moved, err
}

func (d *disk) move(write bool, p []byte, offset int) (int, error) {
	if write {
		return d.writeAt(p, offset)
	}
	return d.readAt(p, offset)
}

// moveEach makes a system call for each run.
func (d *disk) moveEach(ctx context.Context, write bool, strips []strip, packed []byte) (moved int, _ error) {
	for _, s := range strips {
		for i := range s.Count {
			if err := ctx.Err(); err != nil { // over a network, a block of small pieces takes minutes
				return moved, err
			}
			n, err := d.move(write, packed[moved:][:s.Length], s.Offset+i*s.Stride)
			if moved += n; err != nil || n < s.Length {
				return moved, err
			}
		}
	}
	return moved, nil
}

// The strips of the functions below are ordered, not empty, and within a block's length.

func span(strips []strip) (start, end int) { return strips[0].Offset, strips[len(strips)-1].End() }

// isDense reports whether strips of so many bytes are better moved with their gaps.
func isDense(strips []strip, size int) bool {
	runs := 0
	for _, s := range strips {
		runs += s.Count
	}
	start, end := span(strips)
	return runs >= 4 && end-start-size <= runs*maxGap
}

func (d *disk) readStrips(ctx context.Context, w *workspace, strips []strip, packed []byte) (int, error) {
	if !isDense(strips, len(packed)) {
		return d.moveEach(ctx, false, strips, packed)
	}
	start, end := span(strips)
	window := room(&w.window, end-start)
	n, err := d.readAt(window, start)
	return shuffle(gathering, window[:n], start, strips, packed), err
}

func (d *disk) writeStrips(ctx context.Context, w *workspace, strips []strip, packed []byte, isLocked bool) (moved int, err error) {
	start, end := span(strips)
	if !isLocked && d.guarded.Load() {
		err = d.locked(ctx, true, start, end, func() error {
			moved, err = d.writeStrips(ctx, w, strips, packed, true)
			return err
		})
		return moved, err
	}
	if !isLocked || !isDense(strips, len(packed)) || !d.beginRewrite() {
		return d.moveEach(ctx, true, strips, packed)
	}
	defer d.endRewrite()
	window := room(&w.window, end-start)
	n, err := d.readAt(window, start)
	if err != nil {
		return 0, err
	}
	clear(window[n:])
	shuffle(scattering, window, start, strips, packed)
	if _, err := d.writeAt(window, start); err != nil {
		return 0, err
	}
	return len(packed), nil
}

type direction bool

const (
	gathering  direction = false // from the window
	scattering direction = true  // to the window
)

// vectorRuns is the number of runs that pays for describing them to the packing kernels.
const vectorRuns = 48

// shuffle copies between packed bytes and their places in a window, which holds the file
// from start on. It stops at the window's end, and returns how many it has copied.
func shuffle(dir direction, window []byte, start int, strips []strip, packed []byte) (moved int) {
	for _, s := range strips {
		if s.Offset -= start; s.Count >= vectorRuns && s.End() <= len(window) {
			layout, _ := datatype.Basic(s.Length, 1).Hvector(s.Count, 1, s.Stride) // which fits the window
			if base := datatype.Bytes(window[s.Offset:]).Base; dir == scattering {
				layout.Unpack(base, 0, packed[moved:])
			} else {
				layout.Pack(packed[moved:], base, 0)
			}
			moved += s.Size()
			continue
		}
		for i := range s.Count {
			at := min(s.Offset+i*s.Stride, len(window))
			run := window[at:min(at+s.Length, len(window))]
			if dir == scattering {
				copy(run, packed[moved:])
			} else {
				copy(packed[moved:], run)
			}
			if moved += len(run); len(run) < s.Length {
				return moved
			}
		}
	}
	return moved
}

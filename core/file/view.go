package file

import (
	"context"
	"math/bits"
	"slices"
	"sort"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// A View is the bytes of a file that one rank sees, as if they were all of it: those that
// copies of Filetype select, one extent after another from Disp on.
type View struct {
	Disp     int              // in bytes
	Unit     int              // the bytes in the etype, which offsets and pointers count
	Filetype *datatype.Layout // nil selects every byte
	// AtShared moves Disp on to where the shared pointer is once all ranks have called
	// SetView (MPI_DISPLACEMENT_CURRENT).
	AtShared bool
}

// A view is a checked View. It is immutable.
type view struct {
	View
	start   int              // of the first tile
	tile    *datatype.Layout // nil if there are no gaps
	runs    int              // in a tile
	ordered bool             // each byte lies beyond the one before
}

func newView(v View) (*view, error) {
	made := &view{View: v, start: v.Disp, ordered: true}
	tile := v.Filetype
	switch {
	case v.Disp < 0 || v.Disp > maxOffset/2:
		return nil, fault.Arg.Errorf("the displacement is %d", v.Disp)
	case v.Unit <= 0:
		return nil, fault.Type.Errorf("the etype has %d bytes", v.Unit)
	case tile == nil:
		return made, nil
	case tile.Size()%v.Unit != 0:
		return nil, fault.Type.Errorf("the filetype's %d bytes are not a whole number of etypes of %d", tile.Size(), v.Unit)
	}
	lb, ub := tile.TrueBounds()
	if lb < -v.Disp || ub > maxOffset/2 || tile.Size() > 0 && tile.Extent() < 0 {
		return nil, fault.Type.Errorf("the filetype reaches outside the file")
	}
	if _, isRun := tile.Run(); isRun && tile.Size() > 0 && tile.Extent() == tile.Size() {
		made.start += lb
		return made, nil
	}
	made.tile, made.ordered = tile, ub-lb <= tile.Extent()
	end := lb
	for s := range tile.Strips(0) {
		made.ordered = made.ordered && s.Offset >= end && (s.Count == 1 || s.Stride >= s.Length)
		made.runs, end = made.runs+s.Count, s.End()
	}
	return made, nil
}

// SetView changes this rank's view, and puts both pointers at its start. It is collective,
// and only Unit must be the same on all ranks. bad is a wrong argument that the front end
// has found.
func (f *File) SetView(ctx context.Context, v View, bad error) error {
	var made *view
	if bad == nil {
		made, bad = newView(v)
	}
	return f.collective(ctx, "set view", func(k *coll.Call) error {
		gaps, err := poll(k, bad == nil && made.tile != nil, bad)
		if err != nil {
			return err
		}
		f.disk.guard(k.Context(), slices.Contains(gaps, true))
		was, err := f.fromRoot(k, func() (int, error) { return f.updateShared(k.Context(), op.Replace, 0) })
		if err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		if v.AtShared {
			disp, _ := f.view.locate(was) // a pointer beyond the longest file has no place
			made.Disp, made.start = made.Disp+disp, made.start+disp
		}
		f.view, f.pointer = made, 0
		return nil
	})
}

func (f *File) currentView() *view {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.view
}

// View returns this rank's view.
func (f *File) View() View { return f.currentView().View }

// ByteOffset returns where in the file an offset of the view is.
func (f *File) ByteOffset(offset int) (int, error) {
	v := f.currentView()
	at, err := v.bytes(offset)
	if err != nil {
		return v.Disp, err
	}
	return v.locate(at)
}

func (v *view) isEmpty() bool { return v.tile != nil && v.tile.Size() == 0 }

// product returns x*y, unless that is negative or beyond every file.
func product(x, y int) (int, error) {
	high, low := bits.Mul64(uint64(x), uint64(y))
	if high != 0 || low > maxOffset {
		return 0, errOffset
	}
	return int(low), nil
}

var errOffset = fault.Arg.Errorf("the offset is negative, or beyond the longest file")

// bytes turns an offset into bytes of the view.
func (v *view) bytes(offset int) (int, error) { return product(offset, v.Unit) }

// locate returns where in the file a byte of the view is.
func (v *view) locate(at int) (int, error) {
	if v.isEmpty() {
		return v.Disp, nil
	}
	s, err := v.selection(at, 1)
	if err != nil {
		return 0, err
	}
	return s.offset(0), nil
}

// end returns the first etype of the view that starts beyond a file of the given size, in bytes.
func (v *view) end(fileSize int) int {
	return v.Unit * sort.Search(fileSize/v.Unit+1, func(i int) bool {
		offset, err := v.locate(i * v.Unit)
		return err != nil || v.isEmpty() || offset >= fileSize
	})
}

// A selection is the bytes of the file that one access touches.
type selection struct {
	origin     int
	layout     *datatype.Layout // nil if they are one run from origin
	skip, size int              // which of the layout's packed bytes
	runs       int              // roughly
	ordered    bool
}

// selection returns size bytes of the view, from one of its bytes on.
func (v *view) selection(at, size int) (selection, error) {
	s := selection{size: size, runs: min(size, 1), ordered: v.ordered}
	switch {
	case at < 0 || at > maxOffset-size:
		return s, errOffset
	case size == 0:
		return s, nil
	case v.isEmpty():
		return s, fault.Type.Errorf("the view selects nothing")
	case v.tile == nil:
		if s.origin = v.start + at; v.start > maxOffset-size-at {
			return s, errOffset
		}
		return s, nil
	}
	each := v.tile.Size()
	s.skip, s.runs = at%each, 1+size/max(each/v.runs, 1)
	passed, err := product(at/each, v.tile.Extent())
	if err != nil {
		return s, err
	}
	if s.layout, err = v.tile.Contiguous((s.skip+size-1)/each + 1); err != nil {
		return s, err
	}
	if _, ub := s.layout.TrueBounds(); ub > maxOffset-v.start || passed > maxOffset-v.start-max(ub, 0) {
		return s, errOffset
	}
	s.origin = v.start + passed
	return s, nil
}

// offset returns where in the file one of the selected bytes is.
func (s *selection) offset(at int) int {
	if s.layout != nil {
		for strip := range s.layout.Strips(s.skip + at) {
			return s.origin + strip.Offset
		}
	}
	return s.origin + at
}

// bounds returns a span of the file that holds a selection that is not empty.
func (s *selection) bounds() (start, end int) {
	if s.ordered || s.layout == nil {
		return s.offset(0), s.offset(s.size-1) + 1
	}
	lb, ub := s.layout.TrueBounds()
	return s.origin + lb, s.origin + ub
}

// A strip here counts from the start of the file.
type strip = datatype.Strip

// cut returns the strips of the selected bytes from one of them on, reusing the given
// slice. It takes a block's worth at most and, if they are ordered, none from limit on.
func (s *selection) cut(strips []strip, from, limit int) (_ []strip, size int) {
	strips, room := strips[:0], min(s.size-from, blockBytes)
	take := func(next strip) (more bool) {
		n := min(next.Size(), room-size)
		if s.ordered && next.End() > limit {
			reach, whole := max(limit-next.Offset, 0), 0
			if next.Count > 1 {
				whole = reach / next.Stride
			}
			n = min(n, whole*next.Length+min(reach-whole*next.Stride, next.Length))
		}
		whole := n / next.Length
		strips = appendStrip(strips, strip{Offset: next.Offset, Length: next.Length, Count: whole, Stride: next.Stride})
		strips = appendStrip(strips, strip{Offset: next.Offset + whole*next.Stride, Length: n % next.Length, Count: 1})
		size += n
		return n == next.Size() && size < room
	}
	switch {
	case room == 0:
	case s.layout == nil:
		take(strip{Offset: s.origin + from, Length: room, Count: 1})
	default:
		for next := range s.layout.Strips(s.skip + from) {
			if next.Offset += s.origin; !take(next) {
				break
			}
		}
	}
	return strips, size
}

// appendStrip drops an empty strip, and joins two runs that touch.
func appendStrip(strips []strip, next strip) []strip {
	if next.Size() == 0 {
		return strips
	}
	if n := len(strips); n > 0 && next.Count == 1 && strips[n-1].Count == 1 && strips[n-1].End() == next.Offset {
		strips[n-1].Length += next.Length
		return strips
	}
	return append(strips, next)
}

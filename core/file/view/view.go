// Package view maps the bytes that a rank sees to their places in the file. It makes no system call.
//
// A [View] is what MPI_File_set_view has set. A [Selection] is the part of it that one access touches,
// and is cut, a block at a time, into strips: evenly spaced runs of bytes of the file.
package view

import (
	"math"
	"math/bits"
	"sort"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// MaxOffset is the end of the longest file. The bytes beyond it are left for locks that serve as flags.
const MaxOffset = math.MaxInt64 - 1<<40 - 3

// A Spec describes the bytes of a file that one rank sees, as if they were all of it: those that
// copies of Filetype select, one extent after another from Disp on.
type Spec struct {
	Disp     int              // in bytes
	Unit     int              // the bytes in the etype, which offsets and pointers count
	Filetype *datatype.Layout // nil selects every byte
}

// A View is a checked Spec. It is immutable.
type View struct {
	Spec
	start   int              // of the first tile
	tile    *datatype.Layout // the filetype, or nil if there are no gaps
	runs    int              // in a tile
	ordered bool             // each byte lies beyond the one before
}

// New checks a Spec.
func New(v Spec) (*View, error) {
	made := &View{Spec: v, start: v.Disp, ordered: true}
	tile := v.Filetype
	switch {
	case v.Disp < 0 || v.Disp > MaxOffset/2:
		return nil, fault.Arg.Errorf("the displacement is %d", v.Disp)
	case v.Unit <= 0:
		return nil, fault.Type.Errorf("the etype has %d bytes", v.Unit)
	case tile == nil:
		return made, nil
	case tile.Size()%v.Unit != 0:
		return nil, fault.Type.Errorf("the filetype's %d bytes are not a whole number of etypes of %d",
			tile.Size(), v.Unit)
	}
	lb, ub := tile.TrueBounds()
	if lb < -v.Disp || ub > MaxOffset/2 || tile.Size() > 0 && tile.Extent() < 0 {
		return nil, fault.Type.Errorf("the filetype reaches outside the file")
	}
	if _, isRun := tile.Run(); isRun && tile.Size() > 0 && tile.Extent() == tile.Size() {
		made.start += lb
		return made, nil
	}
	made.tile = tile
	made.ordered = ub-lb <= tile.Extent()
	end := lb
	for s := range tile.Strips(0) {
		made.ordered = made.ordered && s.Offset >= end && (s.Count == 1 || s.Stride >= s.Length)
		made.runs += s.Count
		end = s.End()
	}
	return made, nil
}

// HasGaps reports whether the view skips any bytes of the file.
func (v *View) HasGaps() bool { return v.tile != nil }

func (v *View) isEmpty() bool { return v.tile != nil && v.tile.Size() == 0 }

// product returns x*y, unless that is negative or beyond every file.
func product(x, y int) (int, error) {
	high, low := bits.Mul64(uint64(x), uint64(y))
	if high != 0 || low > MaxOffset {
		return 0, errOffset
	}
	return int(low), nil
}

var errOffset = fault.Arg.Errorf("the offset is negative, or beyond the longest file")

// Bytes turns an offset into bytes of the view.
func (v *View) Bytes(offset int) (int, error) { return product(offset, v.Unit) }

// Locate returns where in the file a byte of the view is.
func (v *View) Locate(at int) (int, error) {
	if v.isEmpty() {
		return v.Disp, nil
	}
	s, err := v.Select(at, 1)
	if err != nil {
		return 0, err
	}
	return s.Offset(0), nil
}

// End returns the first etype of the view that starts beyond a file of the given size, in bytes.
func (v *View) End(fileSize int) int {
	return v.Unit * sort.Search(fileSize/v.Unit+1, func(i int) bool {
		offset, err := v.Locate(i * v.Unit)
		return err != nil || v.isEmpty() || offset >= fileSize
	})
}

// Shifted returns the same view, so many bytes further into the file.
func (v View) Shifted(by int) *View {
	v.Disp += by
	v.start += by
	return &v
}

package view_test

import (
	"slices"
	"testing"

	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/internal/tune"
)

// The strips of successive blocks must hold each selected byte once, in order, even where a piece
// straddles two blocks.
func TestCutsCoverASelection(t *testing.T) {
	const piece, period, disp, skip = 1000, 3001, 7, 123
	block := tune.FileBlockBytes
	v := testkit.Must(view.New(view.Spec{Disp: disp, Unit: 1, Filetype: testkit.Must(datatype.Basic(piece, 1).Resized(0, period))}))
	s, file := testkit.Must(v.Select(skip, block)), testkit.Pattern(5*block, 1)
	var got []byte
	for start := 0; len(got) < s.Size; start += block {
		strips, size := s.Cut(nil, len(got), start)
		packed := make([]byte, size)
		if moved := view.Copy(view.Gather, file[start:start+block], start, strips, packed); moved != size {
			t.Fatalf("only %d of %d bytes lie in the block at %d", moved, size, start)
		}
		got = append(got, packed...)
	}
	want := make([]byte, s.Size)
	for i := range want {
		want[i] = file[disp+(skip+i)/piece*period+(skip+i)%piece]
	}
	if !slices.Equal(got, want) {
		t.Error("the strips hold other bytes than the view selects")
	}
}

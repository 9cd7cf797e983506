package twophase

import "testing"

func TestChoose(t *testing.T) {
	const mb = 1 << 20
	// Each of the ranks has a share of a mebibyte, in so many pieces.
	interleaved := func(ranks, share, pieces int) (extents []Extent) {
		for rank := range ranks {
			extents = append(extents, Extent{start: rank, end: mb + rank, size: share, pieces: pieces, ordered: true})
		}
		return extents
	}
	for name, c := range map[string]struct {
		extents             []Extent
		readsOneCache, pays bool
	}{
		"small pieces":               {interleaved(2, mb/2, 1000), false, true},
		"a rank with nothing":        {append(interleaved(2, mb/2, 1000), Extent{}), false, true},
		"long pieces":                {interleaved(2, mb/2, 4), false, false},
		"mostly gaps":                {interleaved(2, mb/100, 1000), false, false},
		"one rank":                   {interleaved(1, mb/2, 1000), false, false},
		"nothing at all":             {make([]Extent, 3), false, false},
		"pieces out of order":        {append(interleaved(2, mb/2, 1000), Extent{end: 8, size: 8, pieces: 1}), false, false},
		"spans that are apart":       {[]Extent{{0, mb, mb / 2, 1000, true}, {mb, 2 * mb, mb / 2, 1000, true}}, false, false},
		"a read with little to skip": {interleaved(2, mb/2, 1000), true, false},
		"a read with much to skip":   {interleaved(4, mb/4, 1000), true, true},
	} {
		start, end, pays := Choose(c.extents, c.readsOneCache)
		if pays != c.pays || pays && (start != 0 || end <= mb) {
			t.Errorf("%s: got %d, %d, %v", name, start, end, pays)
		}
	}
}

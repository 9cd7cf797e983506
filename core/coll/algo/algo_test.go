package algo

import (
	"testing"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

func TestFingerprintsMatchUnlessAKnownFieldDiffers(t *testing.T) {
	float := datatype.Signature(datatype.Float64)
	mine := NewFingerprint(3, op.Sum, 2, 80, float).After(5)
	for name, test := range map[string]struct {
		theirs               Fingerprint
		matches, contradicts bool
	}{
		"the same":        {mine, true, false},
		"any type":        {mine.WithType(0), true, false},
		"unknown history": {mine.After(0), true, false},
		"type":            {mine.WithType(uint16(datatype.Int64)), false, false},
		"length":          {mine.WithLength(LongLength + 80), false, false},
		"skipped":         {Skipped, false, false},
		"history":         {mine.After(6), false, true},
		"kind":            {NewFingerprint(4, op.Sum, 2, 80, float), false, true},
		"operation":       {NewFingerprint(3, op.Max, 2, 80, float), false, true},
		"root":            {NewFingerprint(3, op.Sum, 1, 80, float), false, true},
	} {
		if mine.Matches(test.theirs) != test.matches || test.theirs.Matches(mine) != test.matches || mine.Contradicts(test.theirs) != test.contradicts {
			t.Errorf("%s: matches %v, contradicts %v", name, mine.Matches(test.theirs), mine.Contradicts(test.theirs))
		}
	}
	if kind, code, root, length := mine.Fields(); kind != 3 || code != op.Sum || root != 2 || length != 80 {
		t.Errorf("the fields are %v, %v, %v, %v", kind, code, root, length)
	}
}

func TestFoldFollowsTheTree(t *testing.T) {
	type text struct {
		n     int
		chars [32]byte
	}
	s := State{Op: op.User(func(acc, in []text) {
		joined := "(" + string(acc[0].chars[:acc[0].n]) + string(in[0].chars[:in[0].n]) + ")"
		acc[0].n = copy(acc[0].chars[:], joined)
	}, false)}
	for ranks, want := range map[int]string{2: "(ab)", 3: "((ab)c)", 4: "((ab)(cd))", 5: "(((ab)c)(de))", 7: "(((ab)(cd))((ef)g))"} {
		var operands [][]byte
		for rank := range ranks {
			operands = append(operands, mem.BytesOf(&text{1, [32]byte{byte('a' + rank)}}))
		}
		var result text
		s.Fold(mem.BytesOf(&result), operands, nil)
		if got := string(result.chars[:result.n]); got != want {
			t.Errorf("%d ranks: got %s, want %s", ranks, got, want)
		}
	}
}

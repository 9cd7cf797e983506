package datatype

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// selected lists the bytes of l from a packed offset on, by way of its strips.
func selected(l *Layout, from int) (bytes []int) {
	for s := range l.Strips(from) {
		for i := range s.Size() {
			bytes = append(bytes, s.Offset+i/s.Length*s.Stride+i%s.Length)
		}
	}
	return bytes
}

func TestRandomLayoutsSurviveTheWireAndYieldTheirStrips(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(5, 6)), t}
	for range 500 {
		l, m := g.layout(3)
		decoded, rest, err := Decode(append(l.Append(nil), 7))
		if err != nil || !slices.Equal(rest, []byte{7}) {
			t.Fatalf("%s: %v, with %v left", m.recipe, err, rest)
		}
		from := g.between(0, len(m.bytes))
		if got := selected(decoded, from); !slices.Equal(got, m.bytes[from:]) {
			t.Fatalf("%s from %d: got %v, want %v", m.recipe, from, got, m.bytes[from:])
		}
		anchored, first := l.Anchored()
		for i, at := range selected(anchored, 0) {
			if first != m.bytes[0] || first+at != m.bytes[i] {
				t.Fatalf("%s: byte %d is anchored at %d+%d", m.recipe, i, first, at)
			}
		}
	}
}

func TestDamagedDescriptionsAreRefusedOrKeepTheirBounds(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(7, 8)), t}
	for range 2000 {
		l, m := g.layout(2)
		wire := l.Append(nil)
		if _, _, err := Decode(wire[:g.IntN(len(wire))]); err == nil {
			t.Fatalf("%s: half a description was accepted", m.recipe)
		}
		wire[g.IntN(len(wire))] = byte(g.IntN(256))
		checkBounds(t, wire)
	}
}

func FuzzDescription(f *testing.F) {
	for _, wire := range [][]byte{
		appendInts(nil, 4, runForm, 8),
		appendInts(nil, 0, vectorForm, 3, -16, 0, runForm, 8),
		appendInts(nil, 0, tableForm, 2, 0, runForm, 4, 40, 8),
		appendInts(nil, 0, listForm, 2, 0, runForm, 1, 8, vectorForm, 1<<40, 1<<40, 0, runForm, 2),
	} {
		f.Add(wire)
	}
	f.Fuzz(checkBounds)
}

// checkBounds fails if a description is accepted, and selects bytes outside the bounds that it claims.
func checkBounds(t *testing.T, wire []byte) {
	l, _, err := Decode(wire)
	if err != nil || l.Size() > 1<<12 {
		return
	}
	lb, ub := l.TrueBounds()
	if bytes := selected(l, 0); len(bytes) != l.Size() || len(bytes) > 0 && (slices.Min(bytes) < lb || slices.Max(bytes) >= ub) {
		t.Fatalf("%v selects %v, outside %d to %d", wire, bytes, lb, ub)
	}
}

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
		damaged, _, err := Decode(wire)
		if err != nil || damaged.Size() > 1<<12 {
			continue
		}
		lb, ub := damaged.TrueBounds()
		if bytes := selected(damaged, 0); len(bytes) != damaged.Size() || len(bytes) > 0 && (slices.Min(bytes) < lb || slices.Max(bytes) >= ub) {
			t.Fatalf("%v selects %v, outside %d to %d", wire, bytes, lb, ub)
		}
	}
}

package datatype

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/methane/methane/internal/fault"
)

type (
	celsius  float64
	particle struct {
		Position [3]float64
		ID       int32
	}
)

func TestTypesMatchByTheirFlattenedFields(t *testing.T) {
	// Types match within a group, and not between groups.
	groups := [][]*Element{
		{Of[int](), Of[int64](), Of[time.Duration]()},
		{Of[uint](), Of[uint64](), Of[uintptr]()},
		{Of[int32]()},
		{Of[int8]()},
		{Of[bool]()},
		{Of[float64](), Of[celsius]()},
		{Of[complex128]()},
		{Of[[2]float64]()},
		{Of[[3]float64](), Of[struct{ X, Y, Z celsius }]()},
		{Of[[3]int64]()},
		{Of[[6000]float32](), Of[[1000][6]float32](), Of[[3][2000]float32]()},
		{Of[particle](), Of[struct {
			X    float64
			Rest struct {
				Y, Z float64
				N    int32
			}
		}]()},
		{Of[struct {
			ID       int32
			Position [3]float64
		}]()},
		// The next two have the same kinds and size, at different offsets.
		{Of[struct {
			A, B, C int8
			D       int32
		}]()},
		{Of[struct {
			A    int8
			_    [0]int16
			B, C int8
			D    int32
		}]()},
		{Of[struct{}](), Of[[0]int]()},
	}
	for i, group := range groups {
		for j, other := range groups {
			for _, a := range group {
				for _, b := range other {
					if a.Signature.Matches(b.Signature) != (i == j) {
						t.Errorf("groups %d and %d: %v against %v", i, j, a.Signature, b.Signature)
					}
				}
			}
		}
		if s, b := group[0].Signature, Of[byte]().Signature; !s.Matches(b) || !b.Matches(s) {
			t.Errorf("%v does not match byte", s)
		}
	}
}

func TestElementsDescribeThemselves(t *testing.T) {
	for _, c := range []struct {
		*Element
		kind          Kind
		name          string
		size, divisor int
	}{
		{Of[byte](), Uint8, "byte", 1, 1},
		{Of[int16](), Int16, "int16", 2, 2},
		{Of[celsius](), Float64, "float64", 8, 8},
		{Of[particle](), Composite, "struct of 32 bytes", 32, 32},
		{Of[[1 << 30]int64](), Composite, "struct of 8589934592 bytes", 8 << 30, 8 << 30},
		{Of[struct{}](), Composite, "struct of 0 bytes", 0, 1},
	} {
		if c.Err != nil || c.Kind != c.kind || c.Size != c.size || c.Signature.String() != c.name ||
			c.Signature.Size() != c.divisor || c.Count(3*c.size) != 3*min(c.size, 1) {
			t.Errorf("%s: got %+v", c.name, *c.Element)
		}
	}
}

// Programs built apart must agree on signatures, so the digest cannot change.
func TestSignaturesAreStable(t *testing.T) {
	if got := uint64(Of[particle]().Signature); got != 0xba7fd35000000020 {
		t.Errorf("got %#x", got)
	}
}

func TestPointersAreRefusedByName(t *testing.T) {
	type cell struct{ Name string }
	type grid struct {
		N     int
		Cells [4]cell
	}
	for want, e := range map[string]*Element{
		"field Cells[0].Name (string)": Of[grid](),
		"element [0] (*int)":           Of[[2]*int](),
		"[]int holds":                  Of[[]int](),
		"interface {} holds":           Of[any](),
		"map[int]int holds":            Of[map[int]int](),
		"chan int holds":               Of[chan int](),
		"func() holds":                 Of[func()](),
		"unsafe.Pointer holds":         Of[unsafe.Pointer](),
		"field loc (*time.Location)":   Of[time.Time](),
	} {
		if !errors.Is(e.Err, fault.Type) || !strings.Contains(e.Err.Error(), want) || !strings.Contains(e.Err.Error(), "package obj") {
			t.Errorf("got %v, want a type error with %q", e.Err, want)
		}
	}
}

func TestFirstUsesAtOnceShareOneElement(t *testing.T) {
	type fresh struct{ A, B int16 }
	var got [8]*Element
	var wg sync.WaitGroup
	for i := range got {
		wg.Go(func() { got[i] = Of[fresh]() })
	}
	wg.Wait()
	for _, e := range got {
		if e != Of[fresh]() {
			t.Error("the type was described twice")
		}
	}
}

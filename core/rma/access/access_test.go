package access_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/op"
)

func TestLocate(t *testing.T) {
	word, sum := datatype.Basic(8, 8), op.Predefined(op.Sum, datatype.Int64)
	second := testkit.Must(word.Hindexed([]int{1}, []int{8}))
	bytes := func(n int) datatype.Buffer { return datatype.Bytes(make([]byte, n)) }
	for name, c := range map[string]struct {
		access       access.Access
		offset, size int
		class        error
	}{
		"a put":                   {access.Access{Src: bytes(16), Disp: 3}, 12, 16, nil},
		"a put with room":         {access.Access{Src: bytes(8), Layout: word, Count: 5}, 0, 8, nil},
		"a get of less":           {access.Access{Kind: access.Get, Dst: bytes(24), Layout: word, Count: 2}, 0, 16, nil},
		"a run after a gap":       {access.Access{Src: bytes(8), Disp: 1, Layout: second, Count: 1}, 12, 8, nil},
		"a put of too much":       {access: access.Access{Src: bytes(16), Layout: word, Count: 1}, class: fault.Truncate},
		"a get of too much":       {access: access.Access{Kind: access.Get, Dst: bytes(8), Layout: word, Count: 2}, class: fault.Truncate},
		"a negative displacement": {access: access.Access{Disp: -1}, class: fault.Range},
		"an overflow":             {access: access.Access{Disp: math.MaxInt/4 + 1}, class: fault.Range},
		"half an element":         {access: access.Access{Kind: access.Accumulate, Src: bytes(4), Op: sum}, class: fault.Type},
		"no operation":            {access: access.Access{Kind: access.Accumulate, Src: bytes(8)}, class: fault.Arg},
	} {
		at, err := c.access.Locate(4)
		if !errors.Is(err, c.class) || err == nil && at != (access.Place{Offset: c.offset, Size: c.size}) {
			t.Errorf("%s: got %+v, %v", name, at, err)
		}
	}
}

func TestAnUpdateMayStartInTheMiddleOfTheOriginsBuffers(t *testing.T) {
	for code, want := range map[op.Code][]int64{op.Sum: {12, 23}, op.Replace: {2, 3}, op.NoOp: {10, 20}} {
		memory, got := []int64{10, 20}, make([]int64, 3)
		a := access.Access{
			Kind: access.GetAccumulate, Op: op.Predefined(code, datatype.Int64),
			Src: testkit.Must(datatype.Strided([]int64{1, 0, 2, 0, 3}, 3, 1, 2)), Dst: testkit.Must(datatype.Slice(got)),
		}
		a.Update(testkit.Must(datatype.Slice(memory)), 8)
		if !slices.Equal(memory, want) || !slices.Equal(got, []int64{0, 10, 20}) {
			t.Errorf("%v left %v, and fetched %v", code, memory, got)
		}
	}
}

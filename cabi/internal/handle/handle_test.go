package handle

import (
	"math"
	"testing"

	"github.com/methane/methane/cabi/internal/abi"
)

func TestOnlyALiveHandleNamesAnObject(t *testing.T) {
	table := new(Table[int])
	var previous abi.Handle
	for i := range 3 * generations {
		h, err := table.Add(&i, new(abi.Handle))
		if err != nil || table.Get(h) != &i || h > math.MaxInt32 || Predefined(h) {
			t.Fatalf("round %d: handle %#x, error %v", i, h, err)
		}
		for _, bad := range []abi.Handle{0, previous, h + 1, h | 1<<40, ^abi.Handle(0)} {
			if table.Get(bad) != nil {
				t.Fatalf("%#x names an object while %#x is live", bad, h)
			}
		}
		table.Remove(h)
		table.Remove(h)
		previous = h
	}
	if table.issued != 1 || table.free == nil || table.free.next != nil {
		t.Errorf("%d slots issued, want one that is reused and now free once", table.issued)
	}
}

func TestRecyclingAllocatesNothing(t *testing.T) {
	table := new(Table[[4]int])
	if n := testing.AllocsPerRun(100, func() {
		h, _, _ := table.New()
		table.Recycle(h)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

package front

import (
	"errors"
	"fmt"
	"testing"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/testkit"
)

// cMemory stands for a C program's buffers. It is global, so that no stack's growth moves it.
var cMemory [3][16]int64

// Both ranks are in this process, so the count covers the target as well as the origin.
func TestOneSidedCallsDoNotAllocate(t *testing.T) {
	if testkit.Race {
		t.Skip("the race detector makes pools drop what they hold")
	}
	t.Setenv("METHANE_SHM", "1")
	address := func(i int) abi.Address { return abi.Address(mem.AddressOf(cMemory[i][:])) }
	out, in := data{address(0), 16, abi.TypeLong}, data{address(1), 16, abi.TypeLong}
	long, sum, peer := datatypes.Get(abi.TypeLong), ops.Get(abi.OpSum), target{1, 0, 16, abi.TypeLong}
	for _, flavor := range []rma.Flavor{rma.Allocated, rma.User} {
		testkit.Untyped(t, 2, func(c *coll.Comm) (err error) {
			own := make([]int64, 16)
			w := &window{Window: testkit.Must(rma.New(t.Context(), c, rma.Spec{Flavor: flavor, Base: mem.Base(own), Size: 128, Unit: 8}))}
			if c.Rank() == 1 {
				return w.Free(testkit.Context(t))
			}
			err = w.LockAll(forever, false)
			allocations := testing.AllocsPerRun(200, func() {
				err = errors.Join(err,
					put(out, peer, w), w.Flush(forever, 1, true), get(in, peer, w), w.Flush(forever, 1, false),
					put(data{out.base, 128, abi.TypeByte}, peer, w), w.Flush(forever, 1, true), // types that differ take no fast path
					accumulate(out, peer, sum, w), getAccumulate(out, in, peer, sum, w), w.FlushAll(forever, true),
					fetchAndOp(address(0), address(1), long, 1, 9, sum, w), w.Flush(forever, 1, true),
					compareAndSwap(address(0), address(2), address(1), long, 1, 9, w), w.Flush(forever, 1, true),
				)
			})
			if allocations != 0 {
				err = errors.Join(err, fmt.Errorf("%v allocations with flavor %d", allocations, flavor))
			}
			return errors.Join(err, w.UnlockAll(forever), w.Free(testkit.Context(t)))
		})
	}
}

package front

import (
	"cmp"
	"errors"
	"strconv"
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/core/rma/am"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A window is an MPI_Win.
type window struct {
	*rma.Window
	object
	hinted
	origin origin

	// The standard's attributes. C reads all but the first in place.
	base                abi.Address
	size                int
	unit, flavor, model int32
}

var windows = handle.Table[window]{Observer: publishWindow}

func publishWindow(h abi.Handle, w *window) {
	published.Tables.Windows.Delete(int(h))
	if w != nil {
		if view, mapped := w.View(); mapped {
			published.Tables.Windows.Set(int(h), view)
		}
	}
}

var windowHints = []string{
	"no_locks", "false",
	"accumulate_ordering", "rar,raw,war,waw",
	"accumulate_ops", "same_op_no_op",
	"mpi_accumulate_granularity", "0",
	"same_size", "false",
	"same_disp_unit", "false",
	spreadKey, "false",
	memoryKindsKey, "mpi,system",
}

const spreadKey = "alloc_shared_noncontig"

func (c *call) win(h abi.Handle) *window {
	w := windows.Get(h)
	if w == nil {
		if w = lookup(c, &windows, h, abi.ErrWin); w == nil {
			return nil
		}
	}
	c.blame(&w.object)
	return w
}

// registerKernels tells other ranks how to ask for the reductions of long double, which only C has.
var registerKernels = sync.OnceFunc(func() {
	for i, h := range []abi.Handle{abi.TypeLongDouble, abi.TypeCLongDoubleComplex, abi.TypeLongDoubleInt} {
		for kernel := range datatypes.Get(h).KernelsInC() {
			am.Register(uint8(i), kernel)
		}
	}
})

var flavors = map[int32]rma.Flavor{
	abi.WinFlavorCreate:   rma.User,
	abi.WinFlavorAllocate: rma.Allocated,
	abi.WinFlavorShared:   rma.Shared,
	abi.WinFlavorDynamic:  rma.Dynamic,
}

// newWindow returns the window's base too. That is given only for MPI_Win_create.
func newWindow(
	flavor int32, base abi.Address, size, unit int, hints *info, c *comm,
) (_ abi.Address, h abi.Handle, err error) {
	if unit <= 0 {
		return 0, 0, abi.ErrDisp.Errorf("a unit of %d bytes", unit)
	}
	registerKernels()
	spec := rma.Spec{Flavor: flavors[flavor], Size: size, Unit: unit}
	if !base.Special() {
		spec.Base = base.Pointer()
	}
	spread, _ := hints.get(spreadKey)
	spec.Spread, _ = strconv.ParseBool(spread) // a hint that cannot be read is ignored
	w := &window{origin: c.origin, size: size, unit: int32(unit), flavor: flavor, model: abi.WinUnified}
	if w.Window, err = rma.New(forever, c.takeTurn(), spec); err != nil {
		return 0, 0, err
	}
	own, _, _, _ := w.Part(c.Rank()) // a dynamic window has none
	w.base = cmp.Or(base, abi.Address(mem.Address(own)))
	w.kind, w.owner, w.known = winKind, w, windowHints
	w.takeHints(hints)
	h, err = windows.Add(w, &w.handle)
	return w.base, h, err
}

func checkBase(base abi.Address, size int) error {
	if base.Special() && size > 0 {
		return abi.ErrBase.Errorf("%d bytes at a null pointer", size)
	}
	return nil
}

func winCreate(base abi.Address, size, unit int, hints *info, c *comm) (h abi.Handle, err error) {
	if err = checkBase(base, size); err == nil {
		_, h, err = newWindow(abi.WinFlavorCreate, base, size, unit, hints, c)
	}
	return h, err
}

func winCreateDynamic(hints *info, c *comm) (abi.Handle, error) {
	_, h, err := newWindow(abi.WinFlavorDynamic, 0, 0, 1, hints, c)
	return h, err
}

func winSharedQuery(w *window, rank int) (size, unit int, _ abi.Address, _ error) {
	if rank == abi.ProcNull {
		rank = w.firstWithMemory()
	}
	base, size, unit, err := w.Part(rank)
	if base == nil || size == 0 {
		return 0, unit, 0, err
	}
	return size, unit, abi.Address(mem.Address(base)), err
}

// firstWithMemory returns the lowest rank whose part is not empty, or else 0.
func (w *window) firstWithMemory() int {
	for rank := range w.Comm().Local().Size {
		if _, size, _, _ := w.Part(rank); size > 0 {
			return rank
		}
	}
	return 0
}

func winAttach(w *window, base abi.Address, size int) error {
	if base.Special() {
		return checkBase(base, size)
	}
	return recast(w.Attach(base.Pointer(), size, int(base)), fault.Range, abi.ErrRmaAttach)
}

func winDetach(w *window, base abi.Address) error {
	if base.Special() {
		return nil
	}
	return w.Detach(int(base))
}

func winFree(w *window) error {
	if err := w.prepareToFree(abi.ErrWin); err != nil {
		return err
	}
	err := w.Free(forever)
	if !errors.Is(err, fault.Epoch) {
		windows.Remove(w.handle)
	}
	return err
}

// attribute returns one of the standard's.
func (w *window) attribute(id int) (_ abi.Address, standard bool) {
	switch id {
	case abi.WinBase:
		return w.base, true
	case abi.WinSize:
		return addressOf(&w.size), true
	case abi.WinDispUnit:
		return addressOf(&w.unit), true
	case abi.WinCreateFlavor:
		return addressOf(&w.flavor), true
	case abi.WinModel:
		return addressOf(&w.model), true
	}
	return 0, false
}

func checkAssertions(given int) error {
	const all = abi.ModeNocheck | abi.ModeNoprecede | abi.ModeNoput | abi.ModeNostore | abi.ModeNosucceed
	if given&^all != 0 {
		return abi.ErrAssert.Errorf("%#x", given)
	}
	return nil
}

func (c *call) assertions(i int) int {
	c.fail(checkAssertions(c.int(i)))
	return c.int(i)
}

// winFence joins the other ranks even if its assertions are bad, and then takes them for none.
func winFence(assertions int, w *window) error {
	bad := checkAssertions(assertions)
	return cmp.Or(bad, w.Fence(forever, bad == nil && assertions&abi.ModeNosucceed != 0))
}

var rankLists = sync.Pool{New: func() any { return new([]int) }}

// withRanks lends use the ranks that g's members have in the window.
func (w *window) withRanks(g *group, use func([]int) error) (err error) {
	ranks := rankLists.Get().(*[]int)
	defer rankLists.Put(ranks)
	if *ranks, err = g.appendRanksIn((*ranks)[:0], w.Comm()); err != nil {
		return err
	}
	return use(*ranks)
}

func winPost(g *group, w *window) error { return w.withRanks(g, w.Post) }

func winStart(g *group, w *window) error {
	return w.withRanks(g, func(targets []int) error { return w.Start(forever, targets) })
}

func winLock(kind, rank, assertions int, w *window) error {
	if kind != abi.LockShared && kind != abi.LockExclusive {
		return abi.ErrLocktype.Errorf("%d", kind)
	}
	return w.Lock(forever, rank, kind == abi.LockExclusive, assertions&abi.ModeNocheck != 0)
}

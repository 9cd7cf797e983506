package front

import (
	"cmp"
	"errors"
	"strconv"
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/core/rma/am"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A window is an MPI_Win.
type window struct {
	*rma.Window
	errorScope
	named
	hinted
	attrs attributes
	group group

	// The standard's attributes. C reads all but the first in place.
	base                abi.Address
	size                int
	unit, flavor, model int32
}

var windows handle.Table[window]

var windowHints = []string{
	"no_locks", "false", "accumulate_ordering", "rar,raw,war,waw", "accumulate_ops", "same_op_no_op",
	"mpi_accumulate_granularity", "0", "same_size", "false", "same_disp_unit", "false", spreadKey, "false",
	memoryKindsKey, "mpi,system",
}

const spreadKey = "alloc_shared_noncontig"

func (c *call) win(h abi.Handle) *window {
	w := windows.Get(h)
	if w == nil {
		c.fail(badHandle(h, abi.ErrWin))
		return nil
	}
	c.blame(&w.errorScope)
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

func (c *comm) newWindow(flavor int32, spec rma.Spec, hints *info) (base abi.Address, _ abi.Handle, err error) {
	switch {
	case spec.Size < 0:
		return 0, 0, abi.ErrSize.Errorf("%d bytes", spec.Size)
	case spec.Unit <= 0:
		return 0, 0, abi.ErrDisp.Errorf("a unit of %d bytes", spec.Unit)
	case c.IsInter():
		return 0, 0, c.needIntra()
	}
	registerKernels()
	spread, _ := hints.get(spreadKey)
	spec.Spread, _ = strconv.ParseBool(spread) // a hint that cannot be read is ignored
	w := &window{size: spec.Size, unit: int32(spec.Unit), flavor: flavor, model: abi.WinUnified}
	w.Window, err = rma.New(forever, c.takeTurn(), spec)
	if err != nil {
		return 0, 0, err
	}
	own, _, _, _ := w.Part(c.Rank()) // a dynamic window has none
	w.base, w.kind, w.known = abi.Address(mem.Address(own)), winKind, windowHints
	w.group = group{members: *w.Comm().Members(), origin: origin{&c.subgroups, c.session}}
	w.takeHints(hints)
	w.owner = w
	w.handle, err = windows.Add(w)
	return w.base, w.handle, err
}

func winCreate(base abi.Address, size, unit int, hints *info, c *comm) (abi.Handle, error) {
	spec := rma.Spec{Flavor: rma.User, Size: size, Unit: unit}
	if !base.Special() {
		spec.Base = base.Pointer()
	} else if size > 0 {
		return 0, abi.ErrBase.Errorf("%d bytes at a null pointer", size)
	}
	_, h, err := c.newWindow(abi.WinFlavorCreate, spec, hints)
	if err == nil {
		windows.Get(h).base = base
	}
	return h, err
}

func winAllocate(size, unit int, hints *info, c *comm) (abi.Address, abi.Handle, error) {
	return c.newWindow(abi.WinFlavorAllocate, rma.Spec{Flavor: rma.Allocated, Size: size, Unit: unit}, hints)
}

func winAllocateShared(size, unit int, hints *info, c *comm) (abi.Address, abi.Handle, error) {
	return c.newWindow(abi.WinFlavorShared, rma.Spec{Flavor: rma.Shared, Size: size, Unit: unit}, hints)
}

func winCreateDynamic(hints *info, c *comm) (abi.Handle, error) {
	_, h, err := c.newWindow(abi.WinFlavorDynamic, rma.Spec{Flavor: rma.Dynamic, Unit: 1}, hints)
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
	for rank := range w.group.members.Size() {
		if _, size, _, _ := w.Part(rank); size > 0 {
			return rank
		}
	}
	return 0
}

func winAttach(w *window, base abi.Address, size int) error {
	switch {
	case size < 0:
		return abi.ErrSize.Errorf("%d bytes", size)
	case base.Special() && size > 0:
		return abi.ErrBase.Errorf("%d bytes at a null pointer", size)
	case base.Special():
		return nil
	}
	return recast(w.Attach(base.Pointer(), size, int(base)), fault.Range, abi.ErrRmaAttach)
}

func winDetach(w *window, base abi.Address) error {
	if base.Special() {
		return nil
	}
	return w.Detach(int(base))
}

func winGetGroup(w *window) (abi.Handle, error) { return w.group.with(w.group.members) }

func winFree(w *window) error {
	if err := w.attrs.clear(w.handle); err != nil {
		return err
	}
	err := w.Free(forever)
	if !errors.Is(err, fault.Epoch) {
		windows.Remove(w.handle)
	}
	return err
}

func (w *window) attributes() (*attributes, objectKind, abi.Handle) {
	return &w.attrs, winKind, w.handle
}

func (w *window) builtin(id int) (_ abi.Address, set, known bool) {
	value, known := map[int]abi.Address{
		abi.WinBase: w.base, abi.WinSize: addressOf(&w.size), abi.WinDispUnit: addressOf(&w.unit),
		abi.WinCreateFlavor: addressOf(&w.flavor), abi.WinModel: addressOf(&w.model),
	}[id]
	return value, true, known
}

func checkAssertions(given int) error {
	const all = abi.ModeNocheck | abi.ModeNoprecede | abi.ModeNoput | abi.ModeNostore | abi.ModeNosucceed
	if given&^all != 0 {
		return abi.ErrAssert.Errorf("%#x", given)
	}
	return nil
}

// winFence joins the other ranks even if its assertions are bad, and then takes them for none.
func winFence(assertions int, w *window) error {
	bad := checkAssertions(assertions)
	return cmp.Or(bad, w.Fence(forever, bad == nil && assertions&abi.ModeNosucceed != 0))
}

func (w *window) partners(g *group, assertions int) ([]int, error) {
	ranks, err := g.ranksIn(w.Comm())
	return ranks, cmp.Or(err, checkAssertions(assertions))
}

func winPost(g *group, assertions int, w *window) error {
	origins, err := w.partners(g, assertions)
	if err != nil {
		return err
	}
	return w.Post(origins)
}

func winStart(g *group, assertions int, w *window) error {
	targets, err := w.partners(g, assertions)
	if err != nil {
		return err
	}
	return w.Start(forever, targets)
}

func winLock(kind, rank, assertions int, w *window) error {
	if kind != abi.LockShared && kind != abi.LockExclusive {
		return abi.ErrLocktype.Errorf("%d", kind)
	}
	if err := checkAssertions(assertions); err != nil {
		return err
	}
	return w.Lock(forever, deviceRank(rank), kind == abi.LockExclusive, assertions&abi.ModeNocheck != 0)
}

func winLockAll(assertions int, w *window) error {
	if err := checkAssertions(assertions); err != nil {
		return err
	}
	return w.LockAll(forever, assertions&abi.ModeNocheck != 0)
}

func winComplete(w *window) error             { return w.Complete(forever) }
func winWait(w *window) error                 { return w.Wait(forever) }
func winTest(w *window) (bool, error)         { return w.Test() }
func winUnlock(rank int, w *window) error     { return w.Unlock(forever, deviceRank(rank)) }
func winUnlockAll(w *window) error            { return w.UnlockAll(forever) }
func winFlush(rank int, w *window) error      { return w.Flush(forever, deviceRank(rank), true) }
func winFlushLocal(rank int, w *window) error { return w.Flush(forever, deviceRank(rank), false) }
func winFlushAll(w *window) error             { return w.FlushAll(forever, true) }
func winFlushLocalAll(w *window) error        { return w.FlushAll(forever, false) }

func winSync(w *window) error {
	w.Sync()
	return nil
}

package mem

// LoadFence orders all earlier loads before all later loads and stores.
func LoadFence()

// FenceAfterAtomic makes a [Fence] of the atomic store or update before it, which later plain
// loads and stores could otherwise overtake.
func FenceAfterAtomic() { Fence() }

// HasNonTemporal reports whether [CopyNonTemporal] differs from copy on this processor.
const HasNonTemporal = false

// CopyNonTemporal is a plain copy here.
func CopyNonTemporal(dst, src []byte) { copy(dst, src) }

// StoreFence has nothing to order here.
func StoreFence() {}

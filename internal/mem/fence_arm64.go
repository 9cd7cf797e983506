package mem

// LoadFence orders all earlier loads before all later loads and stores.
func LoadFence()

// FenceAfterAtomic makes a [Fence] of the atomic store or update before it, which later plain
// loads and stores could otherwise overtake.
func FenceAfterAtomic() { Fence() }

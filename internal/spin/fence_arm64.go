package spin

// LoadFence orders all earlier loads before all later loads and stores.
func LoadFence()

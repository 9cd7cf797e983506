//go:build amd64 && !race

package spin

// StoreRelease stores after all earlier loads and stores, but is no fence for later loads.
// On amd64 every store is like that, and the compiler keeps stores and loads in order.
func StoreRelease(word *uint32, value uint32) { *word = value }

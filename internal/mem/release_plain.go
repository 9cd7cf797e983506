//go:build amd64 && !race

package mem

import "sync/atomic"

// StoreRelease stores after all earlier loads and stores, but is no fence for later loads.
// On amd64 every store is like that, and the compiler keeps stores and loads in order.
func StoreRelease(word *uint32, value uint32) { *word = value }

// StoreRelease64 is StoreRelease for a counter, which is nothing but its value.
func StoreRelease64(word *atomic.Uint64, value uint64) { *(*uint64)(Pointer(word)) = value }

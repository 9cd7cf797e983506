//go:build !amd64 || race

package mem

import "sync/atomic"

// StoreRelease stores after all earlier loads and stores.
func StoreRelease(word *uint32, value uint32) { atomic.StoreUint32(word, value) }

// StoreRelease64 is StoreRelease for a counter.
func StoreRelease64(word *atomic.Uint64, value uint64) { word.Store(value) }

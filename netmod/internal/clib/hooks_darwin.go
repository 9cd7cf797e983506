//go:build cgo

package clib

import "unsafe"

// DelayedWrites is always 0, as there are no hooks on macOS. So every frame is acknowledged.
func DelayedWrites() uint64 { return 0 }

func hook(unsafe.Pointer) {}

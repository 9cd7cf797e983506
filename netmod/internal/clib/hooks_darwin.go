package clib

import "unsafe"

// DelayedWrites is always 0, as there are no hooks on macOS. So every frame is acknowledged.
func DelayedWrites() uint64 { return 0 }

// HookSockets does nothing. See hooks_linux.go.
func HookSockets(unsafe.Pointer) {}

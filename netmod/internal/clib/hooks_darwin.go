//go:build cgo

package clib

import "github.com/methane/methane/internal/mem"

// DelayedWrites is always 0, as there are no hooks on macOS. So every frame is acknowledged.
func DelayedWrites() uint64 { return 0 }

func hook(mem.Pointer) {}

//go:build !amd64

package datatype

import "github.com/methane/methane/internal/mem"

// moveVectorFast leaves every block to the portable loops.
func moveVectorFast(direction, mem.Pointer, int, mem.Pointer, int, int) (done int) { return 0 }

//go:build !amd64

package datatype

import "unsafe"

// moveVectorFast leaves every block to the portable loops.
func moveVectorFast(direction, unsafe.Pointer, int, unsafe.Pointer, int, int) (done int) { return 0 }

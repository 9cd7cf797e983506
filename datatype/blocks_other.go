//go:build !amd64

package datatype

import "unsafe"

// moveVectorFast leaves every block to the portable loops.
func moveVectorFast(direction, unsafe.Pointer, int, unsafe.Pointer, int, int) (done int) { return 0 }

func canBypass([]byte) bool { return false }

func packPastCache(Buffer, []byte, int) (done int) { return 0 }

// Stream is copy, for a part of a result that is too long for the caches.
func Stream(dst, src []byte) { copy(dst, src) }

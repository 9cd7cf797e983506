package datatype

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

//go:generate go run -C ../internal/asmgen ./strided -pkg datatype -out ../../datatype/avx2_amd64.s -stubs ../../datatype/avx2_amd64.go

// lineBytes is the number of packed bytes that the kernels move at a time.
const lineBytes = 64

// moveVectorFast moves the leading blocks that a kernel can take, and returns
// their number. The calls are direct so that the pointers do not escape.
func moveVectorFast(dir direction, memory unsafe.Pointer, stride int, packed unsafe.Pointer, size, n int) (done int) {
	lines := n * size / lineBytes
	if lines == 0 || !cpu.X86.HasAVX2 {
		return 0
	}
	m, p := (*byte)(memory), (*byte)(packed)
	switch size {
	case 4:
		switch {
		case dir == unpacking:
			scatter4AVX2(m, p, stride, lines)
		case stride == 2*size:
			gatherAlternate4AVX2(m, p, stride, lines)
		default:
			gather4AVX2(m, p, stride, lines)
		}
		return lines * (lineBytes / 4)
	case 8:
		switch {
		case dir == unpacking:
			scatter8AVX2(m, p, stride, lines)
		case stride == 2*size:
			gatherAlternate8AVX2(m, p, stride, lines)
		default:
			gather8AVX2(m, p, stride, lines)
		}
		return lines * (lineBytes / 8)
	case 16:
		if dir == unpacking {
			scatter16AVX2(m, p, stride, lines)
		} else {
			gather16AVX2(m, p, stride, lines)
		}
		return lines * (lineBytes / 16)
	default:
		return 0
	}
}

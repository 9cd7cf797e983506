package datatype

import (
	"golang.org/x/sys/cpu"

	"github.com/methane/methane/internal/mem"
)

//go:generate go run -C ../internal/asmgen ./strided -pkg datatype -out ../../datatype/avx2_amd64.s -stubs ../../datatype/avx2_amd64.go

// moveVectorFast moves the leading blocks that a kernel can take, and returns
// their number. A kernel moves a cache line of packed bytes at a time. The calls
// are direct so that the pointers do not escape.
func moveVectorFast(dir direction, memory mem.Pointer, stride int, packed mem.Pointer, size, n int) (done int) {
	lines := n * size / mem.CacheLine
	if lines == 0 || !cpu.X86.HasAVX2 {
		return 0
	}
	m, p := mem.At[byte](memory), mem.At[byte](packed)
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
		return lines * (mem.CacheLine / 4)
	case 8:
		switch {
		case dir == unpacking:
			scatter8AVX2(m, p, stride, lines)
		case stride == 2*size:
			gatherAlternate8AVX2(m, p, stride, lines)
		default:
			gather8AVX2(m, p, stride, lines)
		}
		return lines * (mem.CacheLine / 8)
	case 16:
		if dir == unpacking {
			scatter16AVX2(m, p, stride, lines)
		} else {
			gather16AVX2(m, p, stride, lines)
		}
		return lines * (mem.CacheLine / 16)
	default:
		return 0
	}
}

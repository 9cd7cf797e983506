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

func canBypass(dst []byte) bool {
	return cpu.X86.HasAVX2 && uintptr(unsafe.Pointer(unsafe.SliceData(dst)))%lineBytes == 0
}

// packPastCache fills the whole lines of a dst that canBypass has accepted, and returns their size.
func packPastCache(b Buffer, dst []byte, offset int) (done int) {
	const stageBytes = 1 << 10 // short, so that one's stores drain while the next is gathered
	var room [stageBytes + lineBytes]byte
	stage := room[-uintptr(unsafe.Pointer(&room))%lineBytes:][:stageBytes]
	for whole := len(dst) &^ (lineBytes - 1); done < whole; {
		chunk := stage[:min(len(stage), whole-done)]
		b.Pack(chunk, offset+done)
		copyPastCacheAVX2(&dst[done], &chunk[0], len(chunk)/lineBytes)
		done += len(chunk)
	}
	storeFence()
	return done
}

// Stream is copy, for a part of a result that is too long for the caches. It spares the read
// of each line that an ordinary store begins with. Other cores see the bytes after the caller's
// next atomic write, which orders these stores as it does any others.
func Stream(dst, src []byte) {
	head := int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst))) % lineBytes)
	lines := (min(len(dst), len(src)) - head) / lineBytes
	if !cpu.X86.HasAVX2 || lines <= 0 {
		copy(dst, src)
		return
	}
	copy(dst[:head], src)
	copyPastCacheAVX2(&dst[head], &src[head], lines)
	copy(dst[head+lines*lineBytes:], src[head+lines*lineBytes:])
}

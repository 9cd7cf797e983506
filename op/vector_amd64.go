package op

import (
	"golang.org/x/sys/cpu"

	"github.com/methane/methane/datatype"
)

//go:generate go run -C ../internal/asmgen ./reduce -pkg op -out ../../op/avx2_amd64.s -stubs ../../op/avx2_amd64.go

// everyInteger lists kernels that do not depend on sign, by kind.
func everyInteger(k8, k16, k32, k64 vectorKernel, floats ...vectorKernel) []vectorKernel {
	return append([]vectorKernel{k8, k16, k32, k64, k8, k16, k32, k64}, floats...)
}

// avx2 holds the kernels by code and kind.
var avx2 = [NoOp + 1][]vectorKernel{
	Sum:  everyInteger(sum8AVX2, sum16AVX2, sum32AVX2, sum64AVX2, sumFloat32AVX2, sumFloat64AVX2),
	Prod: everyInteger(product8AVX2, product16AVX2, product32AVX2, product64AVX2, productFloat32AVX2, productFloat64AVX2),
	Max: {
		maxUint8AVX2, maxUint16AVX2, maxUint32AVX2, maxUint64AVX2,
		maxInt8AVX2, maxInt16AVX2, maxInt32AVX2, maxInt64AVX2, maxFloat32AVX2, maxFloat64AVX2,
	},
	Min: {
		minUint8AVX2, minUint16AVX2, minUint32AVX2, minUint64AVX2,
		minInt8AVX2, minInt16AVX2, minInt32AVX2, minInt64AVX2, minFloat32AVX2, minFloat64AVX2,
	},
	BitAnd: everyInteger(bitAndAVX2, bitAndAVX2, bitAndAVX2, bitAndAVX2),
	BitOr:  everyInteger(bitOrAVX2, bitOrAVX2, bitOrAVX2, bitOrAVX2),
	BitXor: everyInteger(bitXorAVX2, bitXorAVX2, bitXorAVX2, bitXorAVX2),
	And:    everyInteger(and8AVX2, and16AVX2, and32AVX2, and64AVX2),
	Or:     everyInteger(or8AVX2, or16AVX2, or32AVX2, or64AVX2),
	Xor:    everyInteger(xor8AVX2, xor16AVX2, xor32AVX2, xor64AVX2),
}

// vectorFor returns the kernel that this processor can run, or nil.
func vectorFor(code Code, kind datatype.Kind) vectorKernel {
	if !cpu.X86.HasAVX2 || int(kind) >= len(avx2[code]) {
		return nil
	}
	return avx2[code][kind]
}

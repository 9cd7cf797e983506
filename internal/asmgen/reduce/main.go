// Command reduce writes the AVX2 kernels of package op. Run it with go generate there.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	vectorBytes = 32
	unroll      = 4
)

// A step emits a = a ∘ b for one vector. It may use b more than once.
type step func(a reg.VecVirtual, b Mem)

// A recipe emits a kernel's constants and returns its step.
type recipe func() step

// An instruction takes its operands in Go's order: second source, first source, destination.
type instruction = func(second, first, dst Op)

// variadic adapts an instruction to the form that avo gives most, for AVX-512's sake.
func variadic(f instruction) func(...Op) {
	return func(operands ...Op) { f(operands[0], operands[1], operands[2]) }
}

func main() {
	ConstraintExpr("amd64")
	integers()
	floats()
	Generate()
}

func integers() {
	kernel("bitAnd", single(variadic(VPAND)))
	kernel("bitOr", single(variadic(VPOR)))
	kernel("bitXor", single(variadic(VPXOR)))
	for _, w := range []struct {
		bits                                int
		add, sub, equal                     func(...Op)
		product, max, min, maxUint, minUint recipe
	}{
		{8, VPADDB, VPSUBB, VPCMPEQB, product8,
			single(VPMAXSB), single(VPMINSB), single(VPMAXUB), single(VPMINUB)},
		{16, VPADDW, VPSUBW, VPCMPEQW, single(VPMULLW),
			single(VPMAXSW), single(VPMINSW), single(VPMAXUW), single(VPMINUW)},
		{32, VPADDD, VPSUBD, VPCMPEQD, single(VPMULLD),
			single(VPMAXSD), single(VPMINSD), single(VPMAXUD), single(VPMINUD)},
		{64, VPADDQ, VPSUBQ, VPCMPEQQ, product64,
			extreme64(greatest, signed), extreme64(least, signed),
			extreme64(greatest, unsigned), extreme64(least, unsigned)},
	} {
		name := func(prefix string) string { return fmt.Sprint(prefix, w.bits) }
		kernel(name("sum"), single(w.add))
		kernel(name("product"), w.product)
		kernel(name("maxInt"), w.max)
		kernel(name("minInt"), w.min)
		kernel(name("maxUint"), w.maxUint)
		kernel(name("minUint"), w.minUint)
		kernel(name("and"), logical(w.equal, w.sub, VPOR, VPANDN))
		kernel(name("or"), logical(w.equal, w.sub, VPAND, VPANDN))
		kernel(name("xor"), logical(w.equal, w.sub, VPXOR, VPAND))
	}
}

func floats() {
	for _, w := range []struct {
		bits                 int
		add, mul, min, shift func(...Op)
	}{
		{32, VADDPS, VMULPS, VMINPS, VPSLLD},
		{64, VADDPD, VMULPD, VMINPD, VPSLLQ},
	} {
		kernel(fmt.Sprint("sumFloat", w.bits), single(w.add))
		kernel(fmt.Sprint("productFloat", w.bits), single(w.mul))
		kernel(fmt.Sprint("minFloat", w.bits), func() step {
			return func(a reg.VecVirtual, b Mem) { floatMin(w.min, a, b) }
		})
		// Go computes max(a, b) as -min(-a, -b).
		kernel(fmt.Sprint("maxFloat", w.bits), func() step {
			sign := allOnes()
			w.shift(U8(w.bits-1), sign, sign)
			return func(a reg.VecVirtual, b Mem) {
				negated := YMM()
				VPXOR(sign, a, a)
				VPXOR(b, sign, negated)
				floatMin(w.min, a, negated)
				VPXOR(sign, a, a)
			}
		})
	}
}

// kernel emits the loops around a recipe.
func kernel(name string, prepare recipe) {
	TEXT(name+"AVX2", NOSPLIT, "func(dst, a, b *byte, bytes int)")
	Pragma("noescape")
	dst, a, b := Load(Param("dst"), GP64()), Load(Param("a"), GP64()), Load(Param("b"), GP64())
	left := Load(Param("bytes"), GP64())
	combine := prepare()
	for _, vectors := range []int{unroll, 1} {
		loop, test, stride := fmt.Sprint("loop", vectors), fmt.Sprint("test", vectors), U32(vectors*vectorBytes)
		JMP(LabelRef(test))
		Label(loop)
		// All loads come first, so that none waits on a store that only seems to alias it.
		results := make([]reg.VecVirtual, vectors)
		for i := range results {
			results[i] = YMM()
			VMOVDQU(Mem{Base: a, Disp: i * vectorBytes}, results[i])
			combine(results[i], Mem{Base: b, Disp: i * vectorBytes})
		}
		for i, result := range results {
			VMOVDQU(result, Mem{Base: dst, Disp: i * vectorBytes})
		}
		for _, pointer := range []reg.Register{dst, a, b} {
			ADDQ(stride, pointer)
		}
		SUBQ(stride, left)
		Label(test)
		CMPQ(left, stride)
		JGE(LabelRef(loop))
	}
	VZEROUPPER()
	RET()
}

// single makes a the first source, whose payload survives when two NaNs meet.
func single(emit func(...Op)) recipe {
	return func() step {
		return func(a reg.VecVirtual, b Mem) { emit(b, a, a) }
	}
}

// floatMin emits the sequence that Go compiles min to. The instruction returns
// its second source for NaNs and zeros, so both orders are taken and merged.
func floatMin(minimum func(...Op), a reg.VecVirtual, b Op) {
	t := YMM()
	minimum(b, a, t)
	minimum(a, t, a)
	VPOR(t, a, a)
}

// logical merges the masks of which operands are zero, and selects 1 by the result.
func logical(equal, sub func(...Op), merge, choose instruction) recipe {
	return func() step {
		zero, one := zeros(), allOnes()
		sub(one, zero, one)
		return func(a reg.VecVirtual, b Mem) {
			bZero := YMM()
			equal(a, zero, a)
			equal(b, zero, bZero)
			merge(bZero, a, a)
			choose(one, a, a)
		}
	}
}

// product8 multiplies the even and odd bytes as words.
func product8() step {
	high := allOnes()
	VPSLLW(U8(8), high, high)
	return func(a reg.VecVirtual, b Mem) {
		even, odd := YMM(), YMM()
		VPMULLW(b, a, even)
		VPANDN(even, high, even)
		VPAND(b, high, odd)
		VPSRLW(U8(8), a, a)
		VPMULLW(odd, a, a)
		VPOR(even, a, a)
	}
}

// product64 multiplies by 32-bit halves.
func product64() step {
	return func(a reg.VecVirtual, b Mem) {
		aHigh, bHigh := YMM(), YMM()
		VMOVDQU(b, bHigh)
		VPSRLQ(U8(32), bHigh, bHigh)
		VPSRLQ(U8(32), a, aHigh)
		VPMULUDQ(b, aHigh, aHigh)
		VPMULUDQ(a, bHigh, bHigh)
		VPADDQ(bHigh, aHigh, aHigh)
		VPSLLQ(U8(32), aHigh, aHigh)
		VPMULUDQ(b, a, a)
		VPADDQ(aHigh, a, a)
	}
}

type (
	extreme    bool
	signedness bool
)

const (
	greatest, least  extreme    = true, false
	signed, unsigned signedness = true, false
)

// extreme64 compares and blends, since AVX2 has no 64-bit maximum. Only a mask's
// top bit counts, and operands whose top bits differ compare the other way unsigned.
func extreme64(want extreme, sign signedness) recipe {
	return func() step {
		return func(a reg.VecVirtual, b Mem) {
			other, takeOther := YMM(), YMM()
			VMOVDQU(b, other)
			if want == greatest {
				VPCMPGTQ(a, other, takeOther)
			} else {
				VPCMPGTQ(other, a, takeOther)
			}
			if sign == unsigned {
				VPXOR(a, takeOther, takeOther)
				VPXOR(other, takeOther, takeOther)
			}
			VBLENDVPD(takeOther, other, a, a)
		}
	}
}

func zeros() reg.VecVirtual {
	v := YMM()
	VPXOR(v, v, v)
	return v
}

func allOnes() reg.VecVirtual {
	v := zeros()
	VPCMPEQB(v, v, v)
	return v
}

package op

import "unsafe"

// The kernels here define every result. They serve short operands, the ends of
// long ones, and processors that have no vector kernel.

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

type float interface{ ~float32 | ~float64 }

// Real is the types that Max, Min, MaxLoc and MinLoc can compare.
type Real interface{ integer | float }

// at returns element i of the array at p. Combine's caller vouches for the
// array, whose elements hold no pointers and so may lie at any address.
func at[T any](p unsafe.Pointer, i int) *T {
	var element T
	return (*T)(unsafe.Add(p, i*int(unsafe.Sizeof(element))))
}

func copyBytes(dst, src unsafe.Pointer, n int) {
	copy(unsafe.Slice((*byte)(dst), n), unsafe.Slice((*byte)(src), n))
}

// each applies f to every pair of elements. The compiler inlines both.
func each[T any](dst, a, b unsafe.Pointer, n int, f func(x, y T) T) {
	var element T
	size := int(unsafe.Sizeof(element))
	for i := 0; i < n*size; i += size {
		*(*T)(unsafe.Add(dst, i)) = f(*(*T)(unsafe.Add(a, i)), *(*T)(unsafe.Add(b, i)))
	}
}

func sum[T integer](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x + y })
}

func product[T integer | complex64 | complex128](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x * y })
}

func floatSum[T float](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x + unlessNaN(x, y) })
}

func floatProduct[T float](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x * unlessNaN(x, y) })
}

// unlessNaN returns y, or x if that is a NaN. Of two NaNs the processor keeps
// its first operand's payload, and the compiler is free to swap them.
func unlessNaN[T float](x, y T) T {
	if x != x {
		return x
	}
	return y
}

func maximum[T Real](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return max(x, y) })
}

func minimum[T Real](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return min(x, y) })
}

func bitAnd[T integer](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x & y })
}

func bitOr[T integer](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x | y })
}

func bitXor[T integer](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return x ^ y })
}

func logicalAnd[T integer](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return truth(x) & truth(y) })
}

func logicalOr[T integer](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return truth(x | y) })
}

func logicalXor[T integer](dst, a, b unsafe.Pointer, n int) {
	each(dst, a, b, n, func(x, y T) T { return truth(x) ^ truth(y) })
}

func truth[T integer](x T) T {
	if x != 0 {
		return 1
	}
	return 0
}

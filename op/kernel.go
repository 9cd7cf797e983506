package op

import "unsafe"

// The Go loops here define every result. Each takes over where its vector
// kernel stops, and does all the work for short operands or when there is none.
//
// The caller of Combine guarantees that each operand has n elements. Those hold no pointers, and so
// may lie at any address. The loops use unsafe itself, since the helpers of package mem would put
// them over the compiler's budget for inlining.

type integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

type float interface{ ~float32 | ~float64 }

// Real is the types that Max, Min, MaxLoc and MinLoc can compare.
type Real interface{ integer | float }

// at returns element i of the array at p.
func at[T any](p unsafe.Pointer, i int) *T {
	var element T
	return (*T)(unsafe.Add(p, i*int(unsafe.Sizeof(element))))
}

// A vectorKernel combines as many whole vectors as there are in bytes.
type vectorKernel func(dst, a, b *byte, bytes int)

const vectorBytes = 32

// each applies f to n elements, less the bytes already done.
//
// It, vectorPart and f are inlined into each kernel's closure, so a short reduction
// makes no further call. The compiler would not do that in a closure that it
// had copied, hence the noinline marks below.
func each[T any](dst, a, b unsafe.Pointer, n, done int, f func(x, y T) T) {
	size := int(unsafe.Sizeof(*new(T)))
	for bytes := n * size; done < bytes; done += size {
		*(*T)(unsafe.Add(dst, done)) = f(*(*T)(unsafe.Add(a, done)), *(*T)(unsafe.Add(b, done)))
	}
}

// vectorPart applies vector to the whole vectors among n elements, and returns their bytes.
func vectorPart[T any](vector vectorKernel, dst, a, b unsafe.Pointer, n int) (done int) {
	bytes := n * int(unsafe.Sizeof(*new(T)))
	if bytes < vectorBytes || vector == nil {
		return 0
	}
	vector((*byte)(dst), (*byte)(a), (*byte)(b), bytes)
	return bytes &^ (vectorBytes - 1)
}

//go:noinline
func sum[T Real](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return x + unlessNaN(x, y) })
	}
}

//go:noinline
func product[T integer | complex64 | complex128](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return x * y })
	}
}

//go:noinline
func floatProduct[T float](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return x * unlessNaN(x, y) })
	}
}

// unlessNaN returns y, or x if that is a NaN. Of two NaNs the processor keeps
// its first operand's payload, and the compiler is free to swap them.
// For integers, the compiler drops the test.
func unlessNaN[T Real](x, y T) T {
	if x != x {
		return x
	}
	return y
}

//go:noinline
func maximum[T Real](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return max(x, y) })
	}
}

//go:noinline
func minimum[T Real](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return min(x, y) })
	}
}

//go:noinline
func bitAnd[T integer](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return x & y })
	}
}

//go:noinline
func bitOr[T integer](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return x | y })
	}
}

//go:noinline
func bitXor[T integer](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return x ^ y })
	}
}

//go:noinline
func logicalAnd[T integer](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return truth(x) & truth(y) })
	}
}

//go:noinline
func logicalOr[T integer](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return truth(x | y) })
	}
}

//go:noinline
func logicalXor[T integer](vector vectorKernel) kernel {
	return func(dst, a, b unsafe.Pointer, n int) {
		each(dst, a, b, n, vectorPart[T](vector, dst, a, b, n), func(x, y T) T { return truth(x) ^ truth(y) })
	}
}

func truth[T integer](x T) T {
	if x != 0 {
		return 1
	}
	return 0
}

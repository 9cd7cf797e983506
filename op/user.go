package op

import (
	"sync"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// scratchBytes is how much User's operations stage at a time. It fits the first-level cache.
const scratchBytes = 8 << 10

// User returns the operation for which f sets acc[i] = acc[i] ∘ in[i], where
// acc comes from the lower ranks. f may be given the elements in several parts,
// and must neither change in nor keep either slice.
func User[T any](f func(acc, in []T), commutes bool) *Op {
	element := datatype.Of[T]()
	chunk := max(element.Count(scratchBytes), 1)
	scratches := sync.Pool{New: func() any { return new(make([]T, chunk)) }}
	combine := func(dst, a, b mem.Pointer, n int) {
		if n == 0 || element.Size == 0 {
			return
		}
		out, lower := mem.Slice[T](dst, n), mem.Slice[T](a, n)
		if dst != b {
			if dst != a {
				copy(out, lower)
			}
			f(out, mem.Slice[T](b, n))
			return
		}
		// Swapping the operands would save the copies, but could change the
		// result's bits even when f commutes.
		scratch := scratches.Get().(*[]T)
		for i := 0; i < n; i += chunk {
			acc := (*scratch)[:copy(*scratch, lower[i:])]
			f(acc, out[i:i+len(acc)])
			copy(out[i:], acc)
		}
		scratches.Put(scratch)
	}
	return &Op{
		Name:     UserDefined.String(),
		Kind:     element.Kind,
		Size:     element.Size,
		Commutes: commutes,
		Combine:  combine,
	}
}

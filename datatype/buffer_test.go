package datatype

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/methane/methane/internal/fault"
)

func counting(n int) []int32 {
	s := make([]int32, n)
	for i := range s {
		s[i] = int32(i)
	}
	return s
}

func TestViewsSelectTheirElements(t *testing.T) {
	s := counting(12)
	for i, c := range []struct {
		view       Buffer
		want       []int32
		contiguous bool
	}{
		{must(Slice([]int32(nil))), nil, true},
		{must(Strided(s, 3, 2, 5)), []int32{0, 1, 5, 6, 10, 11}, false},
		{must(Strided(s, 2, 2, 2)), []int32{0, 1, 2, 3}, true},
		{must(Strided(s, 1, 2, math.MaxInt)), []int32{0, 1}, true},
		{must(Strided(s[:0], 0, 2, 5)), nil, true},
		{must(Subarray(s, []int{3, 4}, []int{1, 1}, []int{2, 2})), []int32{5, 6, 9, 10}, false},
		{must(Subarray(s, []int{3, 4}, []int{2, 0}, []int{1, 4})), []int32{8, 9, 10, 11}, true},
		{must(Subarray(s, []int{3, 4}, []int{3, 0}, []int{0, 4})), nil, true},
		{must(Indexed(s, []int{11, 0, 4, 4})), []int32{11, 0, 4, 4}, false},
		{must(Indexed(s, []int{3, 4, 5})), []int32{3, 4, 5}, true},
		{must(Indexed(s, nil)), nil, true},
		{must(Basic(4, 4).Buffer(unsafe.Pointer(&s[2]), 2, Int32.Signature())), []int32{2, 3}, true},
		{must(must(Basic(4, 4).Resized(0, -8)).Buffer(unsafe.Pointer(&s[5]), 3, Int32.Signature())), []int32{5, 3, 1}, false},
	} {
		got := make([]int32, c.view.Size/4)
		Copy(must(Slice(got)), c.view)
		if !slices.Equal(got, c.want) || (c.view.Layout == nil) != c.contiguous || c.view.Signature != Int32.Signature() {
			t.Errorf("case %d: got %v from %+v, want %v", i, got, c.view, c.want)
		}
	}
}

func TestViewsOutsideTheirSliceAreErrors(t *testing.T) {
	s := counting(12)
	for class, errs := range map[fault.Class][]error{
		fault.Arg: {
			errorOf(Strided(s, 3, 3, 5)),
			errorOf(Strided(s, 2, 1, -1)),
			errorOf(Strided(s[:0], 1, 1, 1)),
			errorOf(Strided(make([]struct{}, 3), 2, 1, 3)),
			errorOf(Subarray(s, []int{4, 4}, []int{0, 0}, []int{1, 1})),
			errorOf(Subarray(s, []int{3, 4}, []int{0, 3}, []int{1, 2})),
			errorOf(Subarray(s, []int{3, 4}, []int{0}, []int{1, 2})),
			errorOf(Indexed(s, []int{0, 12})),
			errorOf(Indexed(s, []int{-1})),
		},
		fault.Count: {errorOf(Strided(s, -1, 1, 1)), errorOf(Strided(s, 5, 1, 1<<62))},
		fault.Type:  {errorOf(Slice([]string{""})), errorOf(Strided([]*int{nil}, 1, 1, 1))},
	} {
		for i, err := range errs {
			if !errors.Is(err, class) {
				t.Errorf("case %d of %q: got %v", i, class, err)
			}
		}
	}
}

func TestElementsOfNoSizeMakeEmptyBuffers(t *testing.T) {
	s := make([]struct{}, 6)
	for i, b := range []Buffer{
		must(Slice(s)),
		must(Strided(s, 3, 1, 2)),
		must(Indexed(s, []int{5, 1, 2})),
		must(Subarray(s, []int{2, 3}, []int{0, 1}, []int{2, 1})),
	} {
		if b.Size != 0 || b.Layout != nil {
			t.Errorf("case %d: got %+v", i, b)
		}
	}
}

func TestCopyStopsAtTheSmallerBuffer(t *testing.T) {
	for _, n := range [][2]int{{3000, 2500}, {2500, 3000}} {
		for dstStride := 1; dstStride <= 2; dstStride++ {
			for _, srcStride := range []int{1, 3} {
				got, want := make([]int32, 6000), make([]int32, 6000)
				for i := range min(n[0], n[1]) {
					want[i*dstStride] = int32(i * srcStride)
				}
				Copy(must(Strided(got, n[0], 1, dstStride)), must(Strided(counting(9000), n[1], 1, srcStride)))
				if !slices.Equal(got, want) {
					t.Errorf("counts %v, strides %d and %d: wrong elements", n, dstStride, srcStride)
				}
			}
		}
	}
}

func TestMovingDataAllocatesNothing(t *testing.T) {
	s, particles, basic := counting(4000), make([]particle, 4), Basic(4, 4)
	strided, indexed := must(Strided(s, 1000, 1, 2)), must(Indexed(s, rand.Perm(1000)))
	allocs := testing.AllocsPerRun(10, func() {
		var local [100]byte
		for _, b := range []Buffer{must(Slice(particles)), strided, indexed, must(basic.Buffer(strided.Base, 9, Any))} {
			b.Pack(local[:], 3)
			b.Unpack(3, local[:])
			Copy(strided, b)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func BenchmarkOf(b *testing.B) {
	for b.Loop() {
		Of[particle]()
	}
}

func BenchmarkSlice(b *testing.B) {
	s := make([]float64, 8)
	for b.Loop() {
		_, _ = Slice(s)
	}
}

func BenchmarkTransfer(b *testing.B) {
	padded := must(Struct([]Field{{0, 1, Basic(4, 4)}, {8, 1, Basic(8, 8)}}))
	for _, size := range []int{256, 8 << 10, 1 << 20} {
		vector := func(block, stride int) *Layout { return must(Basic(block, 1).Vector(size/block, 1, stride)) }
		for _, c := range []struct {
			name string
			*Layout
		}{
			{"run", vector(8, 1)},
			{"4of8", vector(4, 2)}, {"4of12", vector(4, 3)},
			{"8of16", vector(8, 2)}, {"8of24", vector(8, 3)},
			{"16of32", vector(16, 2)}, {"24of48", vector(24, 2)},
			{"indexed", must(Basic(8, 8).IndexedBlock(1, rand.Perm(size/8)))},
			{"struct", must(padded.Contiguous(size / 12))},
		} {
			packed := noise(0, c.Size())
			view := must(c.Buffer(unsafe.Pointer(&noise(0, c.Extent())[0]), 1, Any))
			b.Run(fmt.Sprintf("pack/%s/%d", c.name, size), func(b *testing.B) {
				b.SetBytes(int64(view.Size))
				for b.Loop() {
					view.Pack(packed, 0)
				}
			})
			b.Run(fmt.Sprintf("unpack/%s/%d", c.name, size), func(b *testing.B) {
				b.SetBytes(int64(view.Size))
				for b.Loop() {
					view.Unpack(0, packed)
				}
			})
		}
	}
}

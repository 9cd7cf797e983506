package op

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/methane/methane/datatype"
)

func address[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

// operands returns n bytes of words, about half of them special as integers or floats.
func operands(r *rand.Rand, kind datatype.Kind, n int) []byte {
	word := kind.Size()
	if kind == datatype.Complex64 || kind == datatype.Complex128 {
		word /= 2
	}
	sign, infinity, quiet := uint64(1)<<(8*word-1), math.Float64bits(math.Inf(1)), uint64(1)<<51
	if word == 4 {
		infinity, quiet = 0x7f800000, 1<<22
	}
	var b []byte
	for len(b) < n {
		bits := r.Uint64()
		if r.IntN(2) == 0 {
			payload := 1 + r.Uint64N(quiet-1)
			bits = bits&sign | []uint64{0, 0, 1, sign - 1, infinity, infinity - 1, infinity | payload, infinity | quiet | payload}[r.IntN(8)]
		}
		if kind == datatype.Bool {
			bits &= 1
		}
		b = binary.LittleEndian.AppendUint64(b, bits)[:len(b)+word]
	}
	return b
}

// checkKernel holds an operation to f on single elements, and to its own
// results for single elements at every length, alignment and aliasing.
func checkKernel[T any](t *testing.T, code Code, f func(x, y T) T) {
	kind := datatype.Of[T]().Kind
	o := Predefined(code, kind)
	if o == nil || o.Code != code || o.Kind != kind || o.Size != kind.Size() {
		t.Fatalf("%v of %v is %+v", code, kind, o)
	}
	r := rand.New(rand.NewPCG(uint64(code), uint64(kind)))
	for n := range 300/o.Size + 40 {
		a, b, want := operands(r, kind, n*o.Size), operands(r, kind, n*o.Size), make([]byte, n*o.Size)
		for i := range n {
			x, y, z := at[T](address(a), i), at[T](address(b), i), at[T](address(want), i)
			o.Combine(unsafe.Pointer(z), unsafe.Pointer(x), unsafe.Pointer(y), 1)
			plain := f(*x, *y)
			// Go leaves open which NaN comes of arithmetic on two; all print alike.
			if !bytes.Equal(unsafe.Slice((*byte)(unsafe.Pointer(&plain)), o.Size), want[i*o.Size:][:o.Size]) &&
				(code > Prod || fmt.Sprint(plain) != fmt.Sprint(*z)) {
				t.Fatalf("%v of %v: %v and %v gave %v, want %v", code, kind, *x, *y, *z, plain)
			}
		}
		for target, name := range []string{"a", "b", "neither"} {
			const guard = 40
			var arrays [3][]byte
			for i, content := range [][]byte{a, b, make([]byte, len(a))} {
				skew := r.IntN(32)
				arrays[i] = slices.Concat(make([]byte, skew), content, bytes.Repeat([]byte{byte(5 + i)}, guard))[skew:]
			}
			want := slices.Concat(want, arrays[target][len(a):])
			o.Combine(address(arrays[target]), address(arrays[0]), address(arrays[1]), n)
			if !bytes.Equal(arrays[target], want) {
				t.Fatalf("%v of %d %v over %s:\n got %x\nwant %x", code, n, kind, name, arrays[target], want)
			}
		}
	}
}

func checkAny[T any](t *testing.T) {
	checkKernel(t, Replace, func(_, y T) T { return y })
	checkKernel(t, NoOp, func(x, _ T) T { return x })
}

func checkNumber[T Real | complex64 | complex128](t *testing.T) {
	checkAny[T](t)
	checkKernel(t, Sum, func(x, y T) T { return x + y })
	checkKernel(t, Prod, func(x, y T) T { return x * y })
}

func checkReal[T Real](t *testing.T) {
	checkNumber[T](t)
	checkKernel(t, Max, func(x, y T) T { return max(x, y) })
	checkKernel(t, Min, func(x, y T) T { return min(x, y) })
}

func checkInteger[T integer](t *testing.T) {
	checkReal[T](t)
	number := map[bool]T{true: 1}
	checkKernel(t, BitAnd, func(x, y T) T { return x & y })
	checkKernel(t, BitOr, func(x, y T) T { return x | y })
	checkKernel(t, BitXor, func(x, y T) T { return x ^ y })
	checkKernel(t, And, func(x, y T) T { return number[x != 0 && y != 0] })
	checkKernel(t, Or, func(x, y T) T { return number[x != 0 || y != 0] })
	checkKernel(t, Xor, func(x, y T) T { return number[(x != 0) != (y != 0)] })
}

func TestKernelsGiveTheBitsOfPlainGo(t *testing.T) {
	for _, check := range []func(*testing.T){
		checkInteger[uint8], checkInteger[uint16], checkInteger[uint32], checkInteger[uint64],
		checkInteger[int8], checkInteger[int16], checkInteger[int32], checkInteger[int64],
		checkReal[float32], checkReal[float64], checkNumber[complex64], checkNumber[complex128], checkAny[bool],
	} {
		check(t)
	}
	checkKernel(t, And, func(x, y bool) bool { return x && y })
	checkKernel(t, Or, func(x, y bool) bool { return x || y })
	checkKernel(t, Xor, func(x, y bool) bool { return x != y })
}

func TestTheLowerRanksNaNSurvivesArithmetic(t *testing.T) {
	const lower, upper = 0x7ff8000000000001, 0xfff8000000000002
	for _, code := range []Code{Sum, Prod} {
		a, b := slices.Repeat([]uint64{lower}, 7), slices.Repeat([]uint64{upper}, 7)
		Predefined(code, datatype.Float64).Combine(address(b), address(a), address(b), len(a))
		if !slices.Equal(a, b) {
			t.Errorf("%v gave %x", code, b)
		}
	}
}

func TestUndefinedOperationsAreNil(t *testing.T) {
	for i, o := range []*Op{
		Predefined(Max, datatype.Complex128),
		Predefined(BitOr, datatype.Float32),
		Predefined(And, datatype.Float64),
		Predefined(Sum, datatype.Bool),
		Predefined(Sum, datatype.Composite),
		Predefined(UserDefined, datatype.Int32),
		Predefined(MinLoc, datatype.Int32),
		Predefined(200, 200),
		Located[int](Sum),
		Paired(MinLoc, datatype.Bool, datatype.Int32),
		Paired(MinLoc, datatype.Int32, datatype.Float64),
	} {
		if o != nil {
			t.Errorf("case %d: got %+v", i, o)
		}
	}
}

func TestLocationsPreferNaNThenTheLowestIndex(t *testing.T) {
	type celsius float32
	type loc = pair[celsius, int]
	nan := celsius(math.NaN())
	a := []loc{{1, 5}, {2, 7}, {nan, 9}, {nan, 4}}
	b := []loc{{2, 3}, {2, 6}, {0, 1}, {nan, 2}}
	for code, want := range map[Code][]loc{
		MinLoc: {{1, 5}, {2, 6}, {nan, 9}, {nan, 2}},
		MaxLoc: {{2, 3}, {2, 6}, {nan, 9}, {nan, 2}},
	} {
		o := Located[celsius](code)
		over, under := slices.Clone(a), slices.Clone(a)
		o.Combine(address(over), address(over), address(b), len(a))
		o.Combine(address(under), address(b), address(under), len(a))
		if fmt.Sprint(over, under) != fmt.Sprint(want, want) || o.Size != int(unsafe.Sizeof(loc{})) {
			t.Errorf("%v gave %v and %v, want %v", code, over, under, want)
		}
	}
}

func checkPair[V, I Real](t *testing.T, size int) {
	o := Paired(MaxLoc, datatype.Of[V]().Kind, datatype.Of[I]().Kind)
	a, b := []pair[V, I]{{1, 1}, {5, 3}, {7, 0}}, []pair[V, I]{{2, 9}, {5, 2}, {6, 4}}
	o.Combine(address(a), address(a), address(b), len(a))
	if want := []pair[V, I]{{2, 9}, {5, 2}, {7, 0}}; !slices.Equal(a, want) || o.Size != size {
		t.Errorf("%T of %d bytes: got %v, want %v", a, o.Size, a, want)
	}
}

func TestPairsHaveTheLayoutsOfC(t *testing.T) {
	checkPair[int16, int32](t, 8)
	checkPair[int32, int32](t, 8)
	checkPair[int64, int32](t, 16)
	checkPair[float32, int32](t, 8)
	checkPair[float64, int32](t, 16)
	checkPair[float32, float32](t, 8)
	checkPair[float64, float64](t, 16)
}

func subtract(acc, in []int) {
	for i := range acc {
		acc[i] -= in[i]
	}
}

func TestUserOperationsKeepTheirOperandsInOrder(t *testing.T) {
	o := User(subtract, false)
	for _, n := range []int{0, 1, scratchBytes / 8, scratchBytes/4 + 3} {
		for target := range 3 {
			arrays := [3][]int{rand.Perm(n), rand.Perm(n), make([]int, n)}
			want := [3][]int{slices.Clone(arrays[0]), slices.Clone(arrays[1]), make([]int, n)}
			for i := range n {
				want[target][i] = arrays[0][i] - arrays[1][i]
			}
			o.Combine(address(arrays[target]), address(arrays[0]), address(arrays[1]), n)
			if !slices.EqualFunc(arrays[:], want[:], slices.Equal) {
				t.Errorf("%d elements into array %d: wrong result", n, target)
			}
		}
	}
}

func TestUserOperationsTakeElementsOfAnySize(t *testing.T) {
	empty := make([]struct{}, 3)
	User(func(_, _ []struct{}) { t.Error("called with nothing to combine") }, true).
		Combine(address(empty), address(empty), address(empty), len(empty))

	type large [scratchBytes]int
	a, b := []large{{5}, {9}}, []large{{1}, {2}}
	User(func(acc, in []large) { subtract(acc[0][:], in[0][:]) }, false).Combine(address(b), address(a), address(b), 2)
	if b[0][0] != 4 || b[1][0] != 7 {
		t.Errorf("got %d and %d, want 4 and 7", b[0][0], b[1][0])
	}
}

func TestCombiningAllocatesNothing(t *testing.T) {
	a, b, user := make([]int, 5001), make([]int, 5001), User(subtract, false)
	allocs := testing.AllocsPerRun(200, func() {
		Predefined(Sum, datatype.Int64).Combine(address(b), address(a), address(b), len(a))
		Located[int](MinLoc).Combine(address(b), address(a), address(b), len(a)/2)
		user.Combine(address(b), address(a), address(b), len(a))
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func BenchmarkCombine(b *testing.B) {
	for _, o := range []*Op{
		Predefined(Sum, datatype.Float64),
		{Name: "PlainSum", Kind: datatype.Float64, Size: 8, Combine: sum[float64](nil)},
		Predefined(Max, datatype.Float64),
		Predefined(Sum, datatype.Int32),
		Predefined(Prod, datatype.Complex128),
		Located[float64](MinLoc),
		User(subtract, false),
	} {
		for _, n := range []int{1, 7, 1 << 10, 1 << 17} {
			x, y, z := make([]byte, n*o.Size), make([]byte, n*o.Size), make([]byte, n*o.Size)
			copy(x, z) // gives the operands pages of their own
			copy(y, z)
			b.Run(fmt.Sprintf("%s/%v/%d", o.Name, o.Kind, n), func(b *testing.B) {
				b.SetBytes(int64(len(x)))
				for range b.N {
					o.Combine(address(z), address(x), address(y), n)
				}
			})
		}
	}
}

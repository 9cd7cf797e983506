package datatype

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/fault"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func noise(seed byte, n int) []byte {
	b := make([]byte, n)
	must(rand.NewChaCha8([32]byte{seed}).Read(b))
	return b
}

func TestRandomLayoutsAgreeWithTheModel(t *testing.T) {
	seeds := uint64(20000)
	if testing.Short() {
		seeds = 3000
	}
	for seed := range seeds {
		g := generator{rand.New(rand.NewPCG(seed, 1)), t}
		l, m := g.layout(g.between(1, 4))
		if err := errors.Join(checkShape(l, m), checkRuns(g, l, m), checkTransfer(g, l, m)); err != nil {
			t.Fatalf("seed %d: %s:\n%v", seed, m.recipe, err)
		}
	}
}

func (m model) trueBounds() (lb, ub int) {
	if len(m.bytes) == 0 {
		return 0, 0
	}
	return slices.Min(m.bytes), slices.Max(m.bytes) + 1
}

func (m model) overlaps() bool {
	return len(slices.Compact(slices.Sorted(slices.Values(m.bytes)))) < len(m.bytes)
}

func (m model) runs(from int) (runs []span) {
	for i, b := range m.bytes[from:] {
		if i == 0 || runs[len(runs)-1].hi != b {
			runs = append(runs, span{b, b})
		}
		runs[len(runs)-1].hi++
	}
	return runs
}

func checkShape(l *Layout, m model) error {
	type facts struct {
		size, lb, ub, trueLB, trueUB int
		contiguous, overlaps         bool
	}
	got := facts{size: l.Size(), overlaps: l.Overlaps()}
	got.lb, got.ub = l.Bounds()
	got.trueLB, got.trueUB = l.TrueBounds()
	_, got.contiguous = l.Run()
	want := facts{size: len(m.bytes), overlaps: m.overlaps(), contiguous: len(m.runs(0)) <= 1}
	want.lb, want.ub = m.bounds()
	want.trueLB, want.trueUB = m.trueBounds()
	if got != want {
		return fmt.Errorf("got %+v, want %+v", got, want)
	}
	return nil
}

func checkRuns(g generator, l *Layout, m model) error {
	from := g.between(0, len(m.bytes))
	want := m.runs(from)
	for _, limit := range []int{-1, 1} {
		var got []span
		for offset, length := range l.Runs(from) {
			if got = append(got, span{offset, offset + length}); len(got) == limit {
				want = want[:limit]
				break
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("runs from %d are %v, want %v", from, got, want)
		}
	}
	return nil
}

// cuts returns spans that cover n bytes, in random order.
func (g generator) cuts(n int) (cuts []span) {
	longest := []int{3, 40, 700, 2*n + 1}[g.IntN(4)]
	for lo := 0; lo < n; lo = cuts[len(cuts)-1].hi {
		cuts = append(cuts, span{lo, min(n, lo+g.between(1, longest))})
	}
	g.Shuffle(len(cuts), func(i, j int) { cuts[i], cuts[j] = cuts[j], cuts[i] })
	return cuts
}

func checkTransfer(g generator, l *Layout, m model) error {
	const margin = 64
	lb, ub := m.trueBounds()
	origin := margin - min(lb, 0)
	memory := noise(1, origin+max(ub, 0)+margin)
	base := unsafe.Pointer(&memory[origin])

	packed := make([]byte, len(m.bytes))
	for _, cut := range g.cuts(len(packed)) {
		l.Pack(packed[cut.lo:cut.hi], base, cut.lo)
	}
	for i, b := range m.bytes {
		if packed[i] != memory[origin+b] {
			return fmt.Errorf("packed byte %d is wrong", i)
		}
	}

	// A byte selected twice gets the same value both times.
	want := slices.Clone(memory)
	for i, b := range m.bytes {
		packed[i] = ^packed[i]
		want[origin+b] = packed[i]
	}
	for _, cut := range g.cuts(len(packed)) {
		l.Unpack(base, cut.lo, packed[cut.lo:cut.hi])
	}
	if !bytes.Equal(memory, want) {
		return errors.New("unpacking missed a byte or wrote a gap")
	}
	return nil
}

func TestStridedKernelsStayInsideTheirBlocks(t *testing.T) {
	page := unix.Getpagesize()
	mapping := must(unix.Mmap(-1, 0, 3*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE))
	defer func() { _ = unix.Munmap(mapping) }()
	memory := mapping[page : 2*page]
	if err := unix.Mprotect(memory, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	for size := 1; size <= 33; size++ {
		for _, stride := range []int{size + 1, 2 * size, 3 * size} {
			for count := 1; count <= 40; count++ {
				l := must(Basic(size, 1).Hvector(count, 1, stride))
				for _, start := range []int{0, page - l.Extent()} {
					copy(memory, noise(2, page))
					var want []byte
					for i := range count {
						want = append(want, memory[start+i*stride:][:size]...)
					}
					got, base := make([]byte, l.Size()), unsafe.Pointer(&memory[start])
					l.Pack(got, base, 0)
					l.Unpack(base, 0, got)
					if !bytes.Equal(got, want) || !bytes.Equal(memory, noise(2, page)) {
						t.Fatalf("%d blocks of %d, %d apart, from %d: wrong bytes", count, size, stride, start)
					}
				}
			}
		}
	}
}

func TestUnpackLeavesGapsToTheirOwner(t *testing.T) {
	const rounds = 2000
	s := make([]int64, 256)
	even := must(Strided(s, len(s)/2, 1, 2))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for packed := range slices.Chunk(noise(3, rounds*even.Size), even.Size) {
			even.Unpack(0, packed)
		}
	}()
	for range rounds {
		for i := 1; i < len(s); i += 2 {
			s[i]++
		}
	}
	<-done
	for i := 1; i < len(s); i += 2 {
		if s[i] != rounds {
			t.Fatalf("gap %d counted to %d, want %d", i, s[i], rounds)
		}
	}
}

func TestHugeRegularLayoutsCostOnlyTheirDescription(t *testing.T) {
	const n = 1 << 28
	column := must(must(Basic(8, 8).Vector(n, 1, n)).Resized(0, 8))
	transposed := must(column.Contiguous(n))
	if transposed.Size() != 8*n*n || transposed.Overlaps() {
		t.Errorf("size %d, overlaps %v", transposed.Size(), transposed.Overlaps())
	}
	if !must(column.Contiguous(n + 1)).Overlaps() {
		t.Error("one column too many does not overlap")
	}
	var got []int
	for offset, length := range transposed.Runs(transposed.Size() - 11) {
		got = append(got, offset, length)
	}
	if want := []int{8*n*(n-1) - 3, 3, 8*n*n - 8, 8}; !slices.Equal(got, want) {
		t.Errorf("the last runs are %v, want %v", got, want)
	}
}

func TestRegularDescriptionsBecomeOneVector(t *testing.T) {
	double := Basic(8, 8)
	for name, l := range map[string]*Layout{
		"indexed":  must(double.IndexedBlock(1, []int{1, 3, 5, 7})),
		"resized":  must(must(double.Resized(0, 16)).Contiguous(4)),
		"nested":   must(must(double.Vector(2, 1, 2)).Hvector(2, 1, 32)),
		"subarray": must(double.Subarray([]int{2, 2, 2}, []int{0, 0, 1}, []int{2, 2, 1}, RowMajor)),
		"halves":   must(Basic(4, 4).IndexedBlock(1, []int{0, 1, 4, 5, 8, 9, 12, 13})),
	} {
		if s := l.data.shape; !s.isVector() || s.count != 4 || s.stride != 16 || s.item != (piece{size: 8}) {
			t.Errorf("%s: got %+v", name, s)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestBadDescriptionsAreErrors(t *testing.T) {
	const most = math.MaxInt
	d, far := Basic(8, 8), must(Basic(1, 1).Hindexed([]int{1}, []int{most - 1}))
	for class, errs := range map[fault.Class][]error{
		fault.Count: {
			errorOf(d.Contiguous(-1)),
			errorOf(d.Vector(1, -1, 1)),
			errorOf(d.Contiguous(most / 4)),
			errorOf(d.Hvector(most/4, 1, 0)),
			errorOf(d.Vector(2, 1, most/4)),
			errorOf(d.Hvector(2, 1, math.MinInt)),
			errorOf(d.IndexedBlock(1, []int{most})),
			errorOf(d.HindexedBlock(1, []int{-most/2 - 9, most / 2})),
			errorOf(d.Resized(most, 1)),
			errorOf(must(far.Resized(0, 4)).Contiguous(2)),
			errorOf(Struct([]Field{{8, 1, far}})),
			errorOf(d.Subarray([]int{1 << 40, 1 << 40}, []int{0, 0}, []int{1, 1}, RowMajor)),
			errorOf(d.Buffer(nil, -1, Any)),
		},
		fault.Arg: {
			errorOf(d.Indexed([]int{1}, nil)),
			errorOf(d.Subarray(nil, nil, nil, RowMajor)),
			errorOf(d.Subarray([]int{4}, []int{most}, []int{2}, RowMajor)),
			errorOf(d.Darray(2, 0, []Axis{{Length: 8, Procs: 3}}, RowMajor)),
			errorOf(d.Darray(2, 0, []Axis{{Length: 8}}, RowMajor)),
			errorOf(d.Darray(2, 0, []Axis{{8, 2, Block, 3}}, RowMajor)),
		},
		fault.Rank: {errorOf(d.Darray(2, 2, []Axis{{8, 2, Block, 0}}, RowMajor))},
	} {
		for i, err := range errs {
			if !errors.Is(err, class) {
				t.Errorf("case %d of %q: got %v", i, class, err)
			}
		}
	}
}

package coll

import (
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/op"
)

// affine is the composition of maps x → ax+b, packed in a word: associative, but far from commutative.
var affine = op.User(func(acc, in []uint64) {
	for i, g := range in {
		f := acc[i]
		acc[i] = uint64(uint32(f>>32)*uint32(g>>32))<<32 | uint64(uint32(f)*uint32(g>>32)+uint32(g))
	}
}, false)

var sum = op.Predefined(op.Sum, datatype.Uint64)

// A trial is one collective, and the serial answer to it.
type trial struct {
	*rank
	c       *Comm
	kind    Kind
	root    int // a member
	n       int
	op      *op.Op
	inPlace bool
	strided bool
	learn   bool
	salt    uint64 // makes the data differ from that of a like trial
}

const untouched = math.MaxUint64

// block returns what one member gives another, in a collective with a block for each.
func (x *trial) block(from, to int) []uint64 {
	if !x.kind.has(srcEach) && x.kind != ReduceScatterv {
		to = 0
	}
	n := x.n
	if x.kind == ReduceScatterv {
		n = x.n * (x.rankOf(to) % 3)
	} else if x.kind.has(varied) {
		n = x.n * ((from + 2*to) % 3)
	}
	if x.kind == Alltoallv && x.inPlace {
		n = x.n * ((from + to) % 3)
	}
	s := make([]uint64, n)
	for i := range s {
		s[i] = (uint64(from)<<40+uint64(to)<<20+uint64(i)+uint64(x.kind)+x.salt)*0x9e3779b97f4a7c15 | 1<<32
	}
	return s
}

func (x *trial) rankOf(member int) int {
	if x.c.Local().Has(member) {
		return member - x.c.Local().Start
	}
	return member - x.c.Remote().Start
}

// each joins the blocks that f returns for the members of a span.
func each(span ch4.Span, f func(member int) []uint64) (list [][]uint64) {
	for i := range span.Size {
		list = append(list, f(span.Start+i))
	}
	return list
}

func (x *trial) reduced(span ch4.Span, operand func(member int) []uint64) [][]uint64 {
	acc := operand(span.Start)
	for _, next := range each(span, operand)[1:] {
		x.op.Combine(buffer(acc).Base, buffer(acc).Base, buffer(next).Base, len(acc))
	}
	return [][]uint64{acc}
}

func (x *trial) isPossible() bool {
	scatters := x.kind == ReduceScatter || x.kind == ReduceScatterv
	return !x.c.IsInter() || !x.kind.has(prefix|neighbor) && (!scatters || x.c.Local().Size == x.c.Remote().Size)
}

// ring returns this rank's neighbours.
func (x *trial) ring() []int {
	size := x.c.Local().Size
	return []int{(x.c.Rank() + size - 1) % size, (x.c.Rank() + 1) % size}
}

// expect returns the blocks that this rank gives, and those that it should get.
func (x *trial) expect() (src, want [][]uint64) {
	me, peers, local := x.c.Me(), x.c.Remote(), x.c.Local()
	toMe := func(from int) []uint64 { return x.block(from, me) }
	if x.kind.has(neighbor) {
		for _, neighbor := range x.ring() {
			src, want = append(src, x.block(me, neighbor)), append(want, toMe(neighbor))
		}
		if !x.kind.has(srcEach) {
			src = src[:1]
		}
		return src, want
	}
	src = [][]uint64{x.block(me, 0)}
	if x.kind == ReduceScatter || x.kind == ReduceScatterv {
		src = each(local, func(to int) []uint64 { return x.block(me, x.rankOf(to)) })
		return src, x.reduced(peers, func(from int) []uint64 { return x.block(from, x.c.Rank()) })
	} else if x.kind.has(srcEach) {
		src = each(peers, func(to int) []uint64 { return x.block(me, to) })
	}
	if x.kind.has(toRoot) && !peers.Has(x.root) || x.kind.has(fromRoot) && me != x.root {
		src = nil
	}
	switch {
	case x.kind == Barrier:
		return nil, nil
	case x.kind.has(toRoot) && me != x.root, x.kind.has(fromRoot) && !peers.Has(x.root), x.kind == Exscan && me == 0:
		return src, nil
	case x.kind.has(fromRoot):
		return src, [][]uint64{toMe(x.root)}
	case x.kind == Scan:
		return src, x.reduced(ch4.Span{Size: me + 1}, toMe)
	case x.kind == Exscan:
		return src, x.reduced(ch4.Span{Size: me}, toMe)
	case x.kind.has(reduces):
		return src, x.reduced(peers, toMe)
	}
	return src, each(peers, toMe)
}

func buffer[T any](s []T) datatype.Buffer {
	b, _ := datatype.Slice(s)
	return b
}

// A store is the memory of some blocks, in which a strided trial uses every other word.
type store struct {
	words   []uint64
	offsets []int
	stride  int
}

func (x *trial) store(list [][]uint64, blank bool) *store {
	s := &store{offsets: []int{0}, stride: 1}
	if x.strided {
		s.stride = 2
	}
	for _, block := range list {
		for _, word := range block {
			if blank {
				word = untouched
			}
			s.words = append(s.words, word)
			if x.strided {
				s.words = append(s.words, untouched)
			}
		}
		s.offsets = append(s.offsets, len(s.words))
	}
	return s
}

func (s *store) run(from, to int) datatype.Buffer {
	words := s.words[s.offsets[from]:s.offsets[to]]
	b, _ := datatype.Strided(words, len(words)/s.stride, 1, s.stride)
	return b
}

func (s *store) all() datatype.Buffer { return s.run(0, len(s.offsets)-1) }

func (s *store) list() (list []datatype.Buffer) {
	for i := range len(s.offsets) - 1 {
		list = append(list, s.run(i, i+1))
	}
	return list
}

func (s *store) Make(offsets []int) ([]byte, error) {
	for i, offset := range offsets {
		if offset != 8*s.offsets[i] {
			return nil, fmt.Errorf("got offsets %v, want 8 × %v", offsets, s.offsets)
		}
	}
	return buffer(s.words).Bytes(), nil
}

func (x *trial) String() string {
	return fmt.Sprintf("%v on %v, root %d, n %d, %s, in place %v, strided %v, learning %v",
		x.kind, x.c.Local(), x.root, x.n, x.op.Name, x.inPlace, x.strided, x.learn)
}

// An attempt is a trial's arguments, and their memory.
type attempt struct {
	Args
	src, dst *store
	isRight  func() bool
}

func (x *trial) run() {
	x.Helper()
	a, err := x.prepare(), error(nil)
	if x.strided || x.root%4 == 1 { // which is as good an occasion as any for the nonblocking form
		request := x.c.Begin(&a.Args)
		_, err = request.Wait(x.ctx)
	} else {
		err = x.c.Do(x.ctx, &a.Args)
	}
	if err != nil || !a.isRight() {
		x.failf("%v: wrong data, or %v", x, err)
	}
}

func (x *trial) prepare() *attempt {
	given, wanted := x.expect()
	src, dst, me := x.store(given, false), x.store(wanted, true), x.c.Rank()
	a := Args{Kind: x.kind, Op: x.op, Root: x.rankOf(x.root), Dst: dst.all(), Src: src.all()}
	if x.c.IsInter() && x.root == x.c.Me() {
		a.Root = Root
	} else if x.c.IsInter() && x.c.Local().Has(x.root) {
		a.Root = ch4.ProcNull
	}
	inPlace := x.inPlace && len(given) > 0 && len(wanted) > 0
	switch {
	case x.kind == Bcast && given != nil, inPlace && len(given) == len(wanted):
		dst = src
	case inPlace && x.kind.has(dstEach):
		datatype.Copy(dst.run(me, me+1), a.Src)
		a.Src = dst.run(me, me+1)
	case inPlace:
		start := src.offsets[me] * (x.root % 2) // a reduce-scatter has two forms
		if !x.kind.has(reduces) {
			start = src.offsets[me]
		}
		dst.words = src.words[start:][:len(dst.words)]
	}
	a.Dst = dst.all()
	if x.kind.has(varied) {
		x.addLists(&a, dst, src)
	}
	if x.kind.has(neighbor) {
		a.Neighbors = &Neighbors{Sources: x.ring(), Dests: x.ring()}
	}
	return &attempt{a, src, dst, func() bool {
		given, wanted := x.expect()
		return (wanted == nil || slices.Equal(dst.words, x.store(wanted, false).words)) &&
			(inPlace || slices.Equal(src.words, x.store(given, false).words))
	}}
}

func (x *trial) addLists(a *Args, dst, src *store) {
	if x.kind.has(srcEach) {
		a.Srcs, a.Src.Size = src.list(), 0
	}
	switch {
	case x.kind == ReduceScatterv && !x.learn:
		for _, b := range src.list() {
			a.Sizes = append(a.Sizes, b.Size)
		}
	case x.kind == ReduceScatterv:
	case x.learn:
		a.Room, a.Dst.Size = dst, 0
	case x.kind.has(dstEach):
		a.Dsts, a.Dst.Size = dst.list(), 0
	}
}

// tryAll runs every kind of collective, with every root and each of the lengths.
func (r *rank) tryAll(c *Comm, lengths []int) {
	count := 0
	for kind := Barrier; kind < NeighborAllgather; kind++ {
		if !(&trial{c: c, kind: kind}).isPossible() {
			continue
		}
		roots := 6 // which gives a collective without one each of the variants
		if kind.has(rooted) {
			roots = c.Members().Size()
		}
		for i, n := range lengths {
			for root := range roots {
				// On many ranks the roots take turns at the lengths, unless there is time to soak.
				if c.Members().Size() > 5 && (root/2+int(kind))%len(lengths) != i && os.Getenv("METHANE_SOAK") == "" {
					continue
				}
				x := trial{rank: r, c: c, kind: kind, root: root % c.Members().Size(), n: n, op: affine}
				if count++; count%5 < 2 {
					x.op = sum
				}
				x.inPlace, x.strided, x.learn = count%2 == 1 && !c.IsInter(), count%3 == 1, count%3 == 2
				x.run()
			}
			count++
		}
	}
}

func rankCounts() []int {
	if hurried() {
		return []int{2, 5}
	}
	return []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17}
}

// forEachTuning runs a job that is large enough for all the rank counts.
func forEachTuning(t *testing.T, f func(r *rank, lengths []int)) {
	for name := range tunings {
		t.Run(name, func(t *testing.T) {
			useTuning(t, name)
			runJob(t, slices.Max(rankCounts()), func(r *rank) { f(r, []int{0, 3, 301}) })
		})
	}
}

func TestEveryAlgorithmAgreesWithTheSerialAnswerOnOneHost(t *testing.T) {
	forEachTuning(t, func(r *rank, lengths []int) {
		for _, size := range rankCounts() {
			if c := r.derive(size, 0); c != nil {
				r.tryAll(c, lengths)
				if size > 1 && (c.operation().local.buffer != nil) != (tune.CollShareAfter < never) {
					r.failf("the shared buffer is %v", c.operation().local.buffer)
				}
				r.must(c.Close())
			}
		}
	})
}

// layouts give the host of each rank.
var layouts = []func(rank int) int{
	func(rank int) int { return int(math.Sqrt(float64(rank))) }, // in blocks of 1, 3, 5 and so on
	func(rank int) int { return rank * rank % 5 },               // interleaved
}

func TestEveryAlgorithmAgreesWithTheSerialAnswerAcrossHosts(t *testing.T) {
	forEachTuning(t, func(r *rank, lengths []int) {
		for i, size := range rankCounts() {
			if hurried() {
				size = 5 // which is uneven in both layouts
			}
			if c := r.derive(size, 0); c != nil {
				c.pretendHosts(layouts[i%len(layouts)])
				r.tryAll(c, lengths)
				r.must(c.Close())
			}
		}
	})
}

func TestEveryAlgorithmAgreesWithTheSerialAnswerBetweenGroups(t *testing.T) {
	forEachTuning(t, func(r *rank, lengths []int) {
		shapes := [][2]int{{2, 2}, {1, 4}, {1, 1}, {3, 3}, {7, 2}}
		if hurried() {
			shapes = shapes[:2]
		}
		for _, groups := range shapes {
			if c := r.derive(groups[0]+groups[1], groups[0]); c != nil {
				r.tryAll(c, lengths)
				r.must(c.Close())
			}
		}
	})
}

func TestLongDataAgreesWithTheSerialAnswer(t *testing.T) {
	useTuning(t, "defaults")
	sizes := []int{2, 3, 5}
	if hurried() {
		sizes = sizes[:1]
	}
	for _, size := range sizes {
		runJob(t, size, func(r *rank) {
			r.tryAll(r.world, []int{20_001})
			spread := r.derive(size, 0)
			spread.pretendHosts(func(rank int) int { return rank / 2 })
			for _, c := range []*Comm{r.world, spread} {
				for _, kind := range []Kind{Bcast, Reduce, Allreduce} {
					(&trial{rank: r, c: c, kind: kind, root: 1, n: 300_001, op: affine}).run()
				}
			}
		})
	}
}

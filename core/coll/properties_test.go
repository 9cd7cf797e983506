package coll

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/shm"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/op"
)

func TestFloatSumsHaveTheSameBitsOnEveryRankInEveryCallByEveryAlgorithm(t *testing.T) {
	var answers sync.Map
	for name := range tunings {
		t.Run(name, func(t *testing.T) {
			useTuning(t, name)
			runJob(t, 7, func(r *rank) {
				random, src := rand.New(rand.NewPCG(1, uint64(r.world.Rank()))), make([]float64, 3*5*7*2)
				for i := range src {
					src[i] = math.Ldexp(random.NormFloat64(), random.IntN(40)) // so that the order shows
				}
				for _, size := range []int{3, 5, 7} {
					for layout, hostOf := range append(layouts, func(int) int { return 0 }) {
						c := r.derive(size, 0)
						if c == nil {
							continue
						}
						c.pretendHosts(hostOf)
						for call := range 2 * shareAfter {
							dst := make([]float64, len(src))
							a := Args{Kind: Allreduce, Dst: buffer(dst), Src: buffer(src), Op: op.Predefined(op.Sum, datatype.Float64)}
							group := [4]int{size, layout}
							if call%3 == 2 {
								a.Kind, a.Root = Reduce, call%size
							} else if call%3 == 1 && tunings[name][&tune.CollChain] == 0 { // its order goes with the length
								a.Kind = Scan + Kind(call%2)
								group[2], group[3] = int(a.Kind), c.Rank()
							}
							r.must(c.Do(r.ctx, &a))
							if a.Kind == Reduce && a.Root != c.Rank() {
								continue
							}
							if first, _ := answers.LoadOrStore(group, dst); !slices.Equal(first.([]float64), dst) {
								r.failf("%s: call %d on %d ranks in layout %d has other bits", name, call, size, layout)
							}
						}
						r.must(c.Close())
					}
				}
			})
		})
	}
}

func TestLengthsThatWouldChooseDifferentAlgorithmsAreAMismatch(t *testing.T) {
	const size, short, long = 7, 1, 400
	for _, after := range []int{never, 1} {
		useTuning(t, "defaults")
		tuning{
			&tune.CollShareAfter: after, &tune.CollRelayRanks: 4, &tune.CollWindow: 2, &tune.CollFlatRanks: 4, &tune.CollHalving: 1000,
			&tune.CollScatterRing: 100, &tune.CollRing: 1000, &tune.CollChain: 100, &tune.CollFlatReduce: 1000, &tune.CollSingleCopy: 1000,
		}.apply(t)
		runJob(t, size, func(r *rank) {
			for layout, hostOf := range append(layouts, func(int) int { return 0 }) {
				for _, kind := range []Kind{Bcast, Reduce, Allreduce, ReduceScatter, Scan, Exscan, Gather, Scatter, Allgather, Alltoall} {
					for variant := range 2 * size {
						if hurried() && variant%5 != int(kind)%5 {
							continue
						}
						c, n := r.derive(size, 0), short
						c.pretendHosts(hostOf)
						if (c.Rank() == variant/2) == (variant%2 == 0) {
							n = long
						}
						dst, src := make([]uint64, size*n), make([]uint64, size*n)
						if !kind.has(dstEach) {
							dst = dst[:n]
						}
						if !kind.has(srcEach) {
							src = src[:n]
						}
						r.must(c.Do(r.ctx, &Args{Kind: Barrier}))
						r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
						noticed := []uint64{0}
						if err := c.Do(r.ctx, &Args{Kind: kind, Root: 2, Op: sum, Dst: buffer(dst), Src: buffer(src)}); errors.Is(err, fault.Mismatch) {
							noticed[0]++
						} else if !errors.Is(err, fault.Revoked) {
							r.must(err)
						}
						r.must(r.world.Do(r.ctx, &Args{Kind: Allreduce, Op: sum, Dst: buffer(noticed), Src: buffer(noticed)}))
						if noticed[0] == 0 {
							r.failf("nobody noticed in %v, layout %d, variant %d", kind, layout, variant)
						}
						r.must(c.Close())
					}
				}
			}
		})
	}
}

func TestRanksThatWaitOnSharedMemoryAndForAMessageFindEachOtherOut(t *testing.T) {
	useTuning(t, "shm, flat")
	runJob(t, 3, func(r *rank) {
		for _, bcasts := range []int{1, 64} {
			c, word := r.derive(3, 0), buffer([]int{0})
			c.pretendHosts(func(rank int) int { return rank / 2 })
			r.must(c.Do(r.ctx, &Args{Kind: Barrier}))
			r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
			var err error
			if c.Rank() == 1 {
				err = c.Do(r.ctx, &Args{Kind: Scatterv, Dst: word})
			}
			for i := 0; i < bcasts && err == nil; i++ {
				err = c.Do(r.ctx, &Args{Kind: Bcast, Dst: word, Src: word})
			}
			if err == nil {
				err = c.Do(r.ctx, &Args{Kind: Barrier})
			}
			if !errors.Is(err, fault.Mismatch) || !strings.Contains(err.Error(), "called scatterv") {
				r.failf("got %v", err)
			}
		}
	})
}

func TestAStrayAlltoallNeverSpoilsABcastUnnoticed(t *testing.T) {
	useTuning(t, "shm, flat")
	const root, stray, reader = 0, 1, 2
	runJob(t, 3, func(r *rank) {
		for before := range 4 { // every arrangement of the data buffers
			c, want, data := r.derive(3, 0), slices.Repeat([]int{7}, 48), make([]int, 48)
			bcast := func() error {
				clear(data)
				if c.Rank() == root {
					copy(data, want)
				}
				return c.Do(r.ctx, &Args{Kind: Bcast, Dst: buffer(data), Src: buffer(data)})
			}
			for range 1 + before {
				r.must(bcast())
			}
			r.must(c.Do(r.ctx, &Args{Kind: Barrier}))
			// Each goes after the one before has posted.
			for c.Rank() != root && !c.operation().local.buffer.SendersArrive(c.Rank()-1, c.Rank()) {
				r.must(r.ctx.Err())
				runtime.Gosched()
			}
			if c.Rank() == stray {
				if err := c.Do(r.ctx, &Args{Kind: Alltoall, Dst: buffer(data), Src: buffer(make([]int, 48))}); !errors.Is(err, fault.Mismatch) {
					r.failf("got %v", err)
				}
			} else if err := bcast(); c.Rank() == reader && err == nil && !slices.Equal(data, want) {
				r.failf("got %v without an error", data)
			}
			r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
		}
	})
}

func TestNeighborsGetTheirBlocksInOrder(t *testing.T) {
	const null, blank = ch4.ProcNull, -1
	runJob(t, 3, func(r *rank) {
		me := r.world.Rank()
		next, prev := (me+1)%3, (me+2)%3
		for _, c := range []struct {
			Neighbors
			blocks []int // the index at each source of the block that it sends here
		}{
			{Neighbors{[]int{prev, null, me, prev}, []int{next, next, null, me}, false}, []int{0, 0, 3, 1}},
			{Neighbors{[]int{prev, next, me, me}, []int{prev, next, me, me}, true}, []int{1, 0, 3, 2}},
			{Neighbors{[]int{prev}, []int{next}, false}, []int{0}},
			{Neighbors{}, nil},
		} {
			for round := range 5 * 4 { // past the making of a shared buffer
				kind, n := NeighborAllgather+Kind(round%4), len(c.Sources)
				r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
				src, dst, want := make([]int, max(n, 1)), slices.Repeat([]int{blank}, n), make([]int, n)
				a := Args{Kind: kind, Neighbors: &c.Neighbors, Dst: buffer(dst), Src: buffer(src[:1])}
				for i, source := range c.Sources {
					src[i], want[i] = 10*me+i, 10*source
					if source == null {
						want[i] = blank
					} else if kind.has(srcEach) {
						want[i] += c.blocks[i]
					}
					a.Dsts, a.Srcs = append(a.Dsts, buffer(dst[i:i+1])), append(a.Srcs, buffer(src[i:i+1]))
				}
				if kind == NeighborAlltoall {
					a.Src = buffer(src[:n])
				}
				room := new(growing)
				if kind.has(varied) && round%8 > 4 {
					a.Room, want = room, slices.DeleteFunc(want, func(v int) bool { return v == blank })
				}
				r.must(r.world.Do(r.ctx, &a))
				if a.Room != nil {
					dst = *room
				}
				if !slices.Equal(dst, want) {
					r.failf("%v among %v: got %v, want %v", kind, c.Neighbors, dst, want)
				}
			}
		}
	})
}

func TestNeighborsMayDifferInWhetherTheirBlocksFitInAFlagSlot(t *testing.T) {
	runJob(t, 3, func(r *rank) {
		me := r.world.Rank()
		next, prev := (me+1)%3, (me+2)%3
		ring := Neighbors{[]int{prev, next}, []int{prev, next}, true}
		block := func(from, to, round int) []byte { return bytes.Repeat([]byte{byte(3*from + to)}, round+40*from+to) }
		for round := range 130 {
			want := [][]byte{block(prev, me, round), block(next, me, round)}
			got := [][]byte{make([]byte, len(want[0])), make([]byte, len(want[1]))}
			r.must(r.world.Do(r.ctx, &Args{
				Kind: NeighborAlltoallv, Neighbors: &ring, Dsts: []datatype.Buffer{buffer(got[0]), buffer(got[1])},
				Srcs: []datatype.Buffer{buffer(block(me, prev, round)), buffer(block(me, next, round))},
			}))
			if !slices.EqualFunc(got, want, bytes.Equal) {
				r.failf("round %d: got %v, want %v", round, got, want)
			}
		}
	})
}

func TestTheRanksOfAGathervOrScattervMayDifferInWhetherTheirBlocksFitInAFlagSlot(t *testing.T) {
	// On 31 ranks, the headers of a scatterv's empty blocks just fill a flag slot.
	for size, rounds := range map[int]int{3: 260, 31: 8, 32: 8} {
		if hurried() && size > 3 {
			continue
		}
		runJob(t, size, func(r *rank) {
			me := r.world.Rank()
			for round := range rounds {
				block := func(rank int) []byte { return bytes.Repeat([]byte{byte(rank + round)}, rank%3*round/2) }
				all, mine, root := make([]byte, size*round), make([]byte, len(block(me))), round%size
				var list []datatype.Buffer
				for rank := range size {
					list = append(list, buffer(all[rank*round:][:len(block(rank))]))
				}
				r.must(r.world.Do(r.ctx, &Args{Kind: Gatherv, Root: root, Dst: buffer(all[:0]), Dsts: list, Src: buffer(block(me))}))
				r.must(r.world.Do(r.ctx, &Args{Kind: Scatterv, Root: root, Dst: buffer(mine), Src: buffer(all[:0]), Srcs: list}))
				if !bytes.Equal(mine, block(me)) {
					r.failf("round %d of %d ranks: got %v back", round, size, mine)
				}
			}
		})
	}
}

type growing []int

func (g *growing) Make(offsets []int) ([]byte, error) {
	*g = make([]int, offsets[len(offsets)-1]/mem.SizeOf[int]())
	return intBytes(*g), nil
}

func TestTheRuntimesStepsCarryAnyLengthsWithinEachGroup(t *testing.T) {
	blob := func(member int) []byte { return bytes.Repeat([]byte{byte(member)}, member%3*20_000) }
	runJob(t, 8, func(r *rank) {
		c := r.derive(8, 2)
		r.must(c.Run(r.ctx, "test", func(k *Call) error {
			group := c.Local()
			for root := range group.Size {
				blobs, err := k.GatherBlobs(root, blob(c.Me()))
				r.must(err)
				if (len(blobs) == group.Size) != (root == c.Rank()) {
					r.failf("%d blobs for root %d", len(blobs), root)
				}
				for i, got := range blobs {
					if !bytes.Equal(got, blob(group.Start+i)) {
						r.failf("blob %d of %v is wrong", i, group)
					}
				}
				if got, err := k.BcastBlob(root, blob(c.Me())); err != nil || !bytes.Equal(got, blob(group.Start+root)) {
					r.failf("%d bytes from root %d, %v", len(got), root, err)
				}
			}
			return nil
		}))
	})
}

func TestNoRankLeavesATreeBarrierBeforeAllHaveEntered(t *testing.T) {
	for _, size := range []int{1, 2, 5, 7} {
		var entered atomic.Int32
		runJob(t, size, func(r *rank) {
			for late := range size {
				if r.world.Rank() == late {
					time.Sleep(2 * time.Millisecond)
				}
				entered.Add(1)
				r.must(r.world.Run(r.ctx, "barrier", (*Call).TreeBarrier))
				if n := int(entered.Load()); n < size*(late+1) {
					r.failf("left barrier %d after %d entries", late, n)
				}
			}
		})
	}
}

func TestOnlyAnAgreedErrorLeavesTheCommunicatorUsable(t *testing.T) {
	runJob(t, 2, func(r *rank) {
		c, cause := r.derive(2, 0), errors.New("no luck")
		if err := c.Run(r.ctx, "try", func(*Call) error { return Agreed(cause) }); !errors.Is(err, cause) {
			r.failf("got %v", err)
		}
		r.must(c.Do(r.ctx, &Args{Kind: Barrier}))
		r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
		if c.Rank() == 0 && !errors.Is(c.Run(r.ctx, "try", func(*Call) error { return cause }), cause) {
			r.failf("the error is lost")
		}
		if err := c.Do(r.ctx, &Args{Kind: Barrier}); !errors.Is(err, fault.Revoked) || !strings.Contains(err.Error(), "in try: no luck") {
			r.failf("got %v", err)
		}
	})
}

func TestAPersistentCollectiveGivesItsSharedBufferBackWhenClosedOrDropped(t *testing.T) {
	useTuning(t, "shm, flat")
	runJob(t, 2, func(r *rank) {
		for _, closed := range []bool{true, false} {
			data := make([]uint64, 500)
			p := r.world.Persist(&Args{Kind: Allreduce, Op: sum, Dst: buffer(data), Src: buffer(data)})
			request := p.Start()
			_, err := request.Wait(r.ctx)
			r.must(err)
			if p.own.operation().local.buffer == nil || p.own.operation().local.room <= shm.SlotData {
				r.failf("it has no data buffers")
			}
			if closed {
				p.Close()
			}
			meet := func(*Call) error { r.world.operation().local.AllgatherWords(0); return nil }
			r.must(r.world.Run(r.ctx, "meet", meet))
			for bufferCount.Load() != 0 || dataBytes.Load() != 0 {
				if closed || r.ctx.Err() != nil {
					r.failf("%d shared buffers and %d bytes of data buffers are left", bufferCount.Load(), dataBytes.Load())
				}
				runtime.GC()
			}
			r.must(r.world.Run(r.ctx, "meet", meet))
		}
	})
}

func TestSharedBuffersStayWithinTheirBudgetAndGiveItBack(t *testing.T) {
	useTuning(t, "shm, flat")
	tuning{&tune.CollBuffers: 6, &tune.CollDataBudget: 4 * shm.DataBytes()}.apply(t) // for the two ranks together
	runJob(t, 2, func(r *rank) {
		r.world.pretendHosts(func(rank int) int { return rank }) // so that it takes no shared buffer
		for range 2 {
			var comms []*Comm
			var state []string
			for range 4 {
				c := r.derive(2, 0)
				(&trial{rank: r, c: c, kind: Allreduce, n: 500, op: affine}).run()
				comms, state = append(comms, c), append(state, fmt.Sprint(c.operation().local.buffer != nil, c.operation().local.hasData()))
			}
			if want := []string{"true true", "true true", "true false", "false false"}; !slices.Equal(state, want) {
				r.failf("flag slots and data buffers: %q, want %q", state, want)
			}
			for _, c := range comms {
				r.must(c.Close())
			}
		}
	})
	if bufferCount.Load() != 0 || dataBytes.Load() != 0 {
		t.Errorf("%d shared buffers and %d bytes of data buffers are left", bufferCount.Load(), dataBytes.Load())
	}
}

// No message of the odd rank meets a receive, and the others are not in its collective for long.
func TestARankThatWaitsInACollectiveWhichTheOthersHaveLeftIsAMismatch(t *testing.T) {
	useTuning(t, "shm, flat")
	delay := tune.MismatchProbeDelay
	tune.MismatchProbeDelay = 0
	t.Cleanup(func() { tune.MismatchProbeDelay = delay })
	runJob(t, 6, func(r *rank) {
		// With a host each, rank 3 then waits for the odd rank, and rank 1 for others. If it shares
		// a host with rank 0, it waits on shared memory.
		const odd = 2
		for _, test := range []struct{ wrongRoot, lowestHost int }{{3, 0}, {1, 0}, {1, 1}} {
			ctx, cancel := context.WithTimeout(r.ctx, 20*time.Second)
			c, word := r.derive(6, 0), buffer([]uint64{0})
			c.pretendHosts(func(rank int) int { return max(rank, test.lowestHost) })
			a := Args{Kind: Scatterv, Dst: word}
			switch c.Rank() {
			case 0:
				a.Srcs = slices.Repeat([]datatype.Buffer{buffer([]uint64{7})}, 6)
			case odd:
				a.Root = test.wrongRoot
			}
			err := c.Do(ctx, &a)
			if err == nil {
				err = c.Do(ctx, &Args{Kind: Barrier})
			}
			cancel()
			if !errors.Is(err, fault.Mismatch) {
				r.failf("%+v: got %v", test, err)
			}
			r.must(r.world.Do(r.ctx, &Args{Kind: Barrier}))
		}
	})
}

//go:build wide

package mpibench

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/obj"
	"github.com/methane/methane/mpi/pool"
)

// The wide rows are what programs do besides the classic benchmarks. The headers in bench have their twins.
func (b *bench) wideRows() map[string]row {
	wide := map[string]row{
		"burst":      {b.burst, burst, true},
		"ssend":      {b.ssend, 1, true},
		"exchange":   {b.exchange, 1, false},
		"iexchange":  {b.iexchange, 1, false},
		"persistent": {b.persistent, 1, false},
		"fresh":      {b.fresh, 1, true},
		"structs":    {b.structs, 1, true},
		"garbage":    {b.garbage, 1, true},
		"obj":        {b.obj, 1, true},
		"halo":       {b.halo, 16, false},
		"pool":       {b.pool, 1, false},
		"filewrite":  {b.filewrite, 1, false},
		"fileread":   {b.fileread, 1, false},
	}
	for name, run := range b.oneBlockCollectives() {
		wide[name] = row{run, 1, false}
	}
	for name, run := range b.perRankCollectives() {
		wide[name] = row{run, b.size, false}
	}
	for name, run := range b.ringCollectives() {
		wide[name] = row{run, 2, false}
	}
	for name, verb := range verbs {
		for _, sync := range []string{"flush", "fence"} {
			for _, memory := range []string{"alloc", "user"} {
				run := func(n int) { b.oneSided(n, verb, sync == "fence", memory == "user") }
				wide[name+"-"+sync+"-"+memory] = row{run, 2, false}
			}
		}
	}
	return wide
}

func (b *bench) next() int     { return (b.rank + 1) % b.size }
func (b *bench) previous() int { return (b.rank + b.size - 1) % b.size }

// fresh is a ping-pong in which every message is received into new memory.
func (b *bench) fresh(n int) {
	held := make([]float64, b.doubles)
	for i := range n {
		if i%2 == b.rank {
			held[b.last] = float64(i)
			check(mpi.Send(b.ctx, b.world, held, b.peer, 0))
			continue
		}
		held = make([]float64, b.doubles)
		must(mpi.Recv(b.ctx, b.world, held, b.peer, 0))
		expect(held[b.last] == float64(i), "fresh")
	}
}

type particle struct {
	x    [3]float64
	id   int32
	kind int8
}

// structs is a ping-pong of structs that have padding.
func (b *bench) structs(n int) {
	expect(b.doubles >= 4, "structs, which needs 32 bytes")
	particles := keep(b, func() []particle {
		return slices.Repeat([]particle{{x: [3]float64{1, 2, 3}, kind: 1}}, b.doubles/4)
	})
	last := &particles[len(particles)-1]
	for i := range n {
		if i%2 == b.rank {
			last.id = int32(i)
			check(mpi.Send(b.ctx, b.world, particles, b.peer, 0))
		} else {
			must(mpi.Recv(b.ctx, b.world, particles, b.peer, 0))
		}
		expect(last.id == int32(i), "structs")
	}
}

var live [4096]*[32]*int

// garbage is a ping-pong while another goroutine of rank 1 allocates without pause.
func (b *bench) garbage(n int) {
	var done atomic.Bool
	var churner sync.WaitGroup
	if b.rank == 1 {
		churner.Go(func() {
			for i := 0; !done.Load(); i++ {
				live[i%len(live)] = new([32]*int)
			}
		})
	}
	b.pingpong(n)
	done.Store(true)
	churner.Wait()
}

// halo swaps a contiguous edge and a column with both neighbours in a ring.
func (b *bench) halo(n int) {
	edges, last := make([]float64, 4*b.doubles), 16*b.last
	plan := b.world.NewPlan()
	for side, to := range []int{b.next(), b.previous()} {
		from, tag := b.next()+b.previous()-to, mpi.Tag(side)
		plan.Recv(mpi.Slice(edges[side*b.doubles:][:b.doubles]), from, tag)
		plan.Recv(mpi.Strided(b.ins[15*side:], b.doubles, 1, 16), from, 2+tag)
		plan.Send(mpi.Slice(edges[(2+side)*b.doubles:][:b.doubles]), to, tag)
		plan.Send(mpi.Strided(b.outs[15*side:], b.doubles, 1, 16), to, 2+tag)
	}
	for i := range n {
		b.outs[last], edges[2*b.doubles] = float64(i), float64(i)
		check(plan.Run(b.ctx))
		expect(b.ins[last] == float64(i) && edges[0] == float64(i), "halo")
	}
	check(plan.Close())
}

// obj is a ping-pong of a record with a number, a name and BYTES of values.
func (b *bench) obj(n int) {
	type record struct {
		ID     int
		Name   string
		Values []float64
	}
	r := record{Name: "a record", Values: slices.Repeat([]float64{0.1}, b.doubles)}
	for i := range n {
		if i%2 == b.rank {
			r.ID, r.Values[b.last] = i, float64(i)+0.1
			check(obj.Send(b.ctx, b.world, r, b.peer, 0))
			continue
		}
		var err error
		r, _, err = obj.Recv[record](b.ctx, b.world, b.peer, 0)
		check(err)
		expect(r.ID == i && r.Values[b.last] == float64(i)+0.1, "obj")
	}
}

// pool's operation is a task of BYTES that rank 0 gives to an idle rank, which returns its last value.
func (b *bench) pool(n int) {
	work := func(_ context.Context, task []float64) (float64, error) { return task[len(task)-1], nil }
	tasks := func(yield func([]float64) bool) {
		for range n {
			if !yield(b.out) {
				return
			}
		}
	}
	check(pool.Run(b.ctx, b.world, work, func(p *pool.Pool[[]float64, float64]) error {
		total := 0.0
		for result, err := range p.MapUnordered(b.ctx, tasks) {
			total += must(result, err).Value
		}
		expect(total == float64(n), "pool")
		return nil
	}))
}

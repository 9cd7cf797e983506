package mpibench

import (
	"sync"

	"github.com/methane/methane/mpi"
)

const (
	window     = 64
	depth      = 4096
	goroutines = 8
)

// bounce makes one one-way message for each operation. Before a rank sends the buffer
// back, it adds 1 to every step-th element.
func (b *bench) bounce(n, step int) {
	in := b.in
	last := (len(in) - 1) / step * step
	in[0], in[last] = 0, 0
	for i := 0; i < n; i += 2 {
		if b.rank == 1 {
			must(mpi.Recv(b.ctx, b.world, in, b.peer, 0))
		}
		for j := 0; j < len(in); j += step {
			in[j]++
		}
		check(mpi.Send(b.ctx, b.world, in, b.peer, 0))
		if b.rank == 0 {
			must(mpi.Recv(b.ctx, b.world, in, b.peer, 0))
		}
	}
	expect(in[0] == float64(n) && in[last] == float64(n), "pingpong")
}

// pingpong touches only the ends of the payload.
func (b *bench) pingpong(n int) { b.bounce(n, max(b.last, 1)) }

// relay reads and writes every cache line between messages, as an application would.
func (b *bench) relay(n int) { b.bounce(n, 8) }

func (b *bench) stream(n int) { b.sendSeveral(n, window) }

// sendSeveral's operation is some nonblocking messages, and an acknowledgement.
func (b *bench) sendSeveral(n, messages int) {
	reqs := make([]mpi.Request, window)[:messages]
	last := messages*b.doubles - 1
	for i := range n {
		b.outs[last] = float64(i)
		for w := range reqs {
			if b.rank == 0 {
				reqs[w] = mpi.Isend(b.world, b.outs[w*b.doubles:][:b.doubles], 1, 0)
			} else {
				reqs[w] = mpi.Irecv(b.world, b.ins[w*b.doubles:][:b.doubles], 0, 0)
			}
		}
		check(mpi.WaitAll(b.ctx, reqs, nil))
		if b.rank == 0 {
			must(mpi.Recv[byte](b.ctx, b.world, nil, 1, 1))
		} else {
			check(mpi.Send[byte](b.ctx, b.world, nil, 0, 1))
		}
		expect(b.rank == 0 || b.ins[last] == float64(i), "stream")
	}
}

// deepmatch's operation is many posted receives with distinct tags, matched last first.
func (b *bench) deepmatch(n int) {
	reqs, got := make([]mpi.Request, depth), make([]int32, depth)
	for range n {
		if b.rank == 0 {
			must(mpi.Recv[byte](b.ctx, b.world, nil, 1, depth))
			for tag := depth - 1; tag >= 0; tag-- {
				got[0] = int32(tag)
				check(mpi.Send(b.ctx, b.world, got[:1], 1, mpi.Tag(tag)))
			}
			continue
		}
		for tag := range reqs {
			reqs[tag] = mpi.Irecv(b.world, got[tag:tag+1], 0, mpi.Tag(tag))
		}
		check(mpi.Send[byte](b.ctx, b.world, nil, 0, depth))
		check(mpi.WaitAll(b.ctx, reqs, nil))
		expect(got[7] == 7, "deepmatch")
	}
}

// threads' operation is one round trip by each of several goroutines, on a tag of its own.
func (b *bench) threads(n int) {
	var all sync.WaitGroup
	for tag := range mpi.Tag(goroutines) {
		all.Go(func() {
			v := make([]int64, 1)
			for range n {
				if b.rank == 1 {
					must(mpi.Recv(b.ctx, b.world, v, b.peer, tag))
				}
				v[0]++
				check(mpi.Send(b.ctx, b.world, v, b.peer, tag))
				if b.rank == 0 {
					must(mpi.Recv(b.ctx, b.world, v, b.peer, tag))
				}
			}
			expect(v[0] == int64(2*n), "threads")
		})
	}
	all.Wait()
}

// strided's operation is an exchange of every other element of the buffers.
func (b *bench) strided(n int) {
	out, in := mpi.Strided(b.outs, b.doubles, 1, 2), mpi.Strided(b.ins, b.doubles, 1, 2)
	last := 2 * b.last
	for i := range n {
		b.outs[last] = float64(i + b.rank)
		must(b.world.SendrecvView(b.ctx, out, b.peer, in, b.peer, 0))
		expect(b.ins[last] == float64(i+b.peer) && b.ins[1] == 0, "strided")
	}
}

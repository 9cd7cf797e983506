package tests

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/obj"
	"github.com/methane/methane/mpi/pool"
)

// A task is one use of a feature. All ranks have the same, so each knows what it must
// receive. A wrong result is a panic; an error is the caller's to judge.
type task struct {
	*mpi.Comm
	seed   uint64
	n      int // elements in a block
	folder string
}

var features = []func(task, context.Context) error{
	task.ring, task.wildcards, task.views, task.collectives, task.varied, task.halves, task.window, task.file, task.objects,
	task.plan, task.grid, task.pool,
}

// work runs the feature that the seed chooses.
func work(ctx context.Context, c *mpi.Comm, seed uint64, folder string) error {
	random := rand.New(rand.NewPCG(seed, 0))
	k := task{c, seed, 1 + random.IntN(1<<random.IntN(17)), folder}
	if random.IntN(8) == 0 {
		go runtime.GC()
	}
	return features[random.IntN(len(features))](k, ctx)
}

// block returns a rank's data, which differs from place to place and from task to task.
func (k task) block(rank int) []uint64 {
	data := make([]uint64, k.n)
	for i := range data {
		data[i] = (k.seed + uint64(rank)<<32 + uint64(i)) * 0x9e3779b97f4a7c15
	}
	return data
}

func (k task) blocks() (all []uint64) {
	for rank := range k.Size() {
		all = append(all, k.block(rank)...)
	}
	return all
}

func (k task) sum() []uint64 {
	sum := make([]uint64, k.n)
	for i, v := range k.blocks() {
		sum[i%k.n] += v
	}
	return sum
}

func (k task) beside(step int) int { return (k.Rank() + step + k.Size()) % k.Size() }

// verify passes an error on, and otherwise compares.
func (k task) verify(err error, what string, got, want []uint64) error {
	expect(err != nil || slices.Equal(got, want), "wrong data in %s of %d elements on %d ranks, with seed %d", what, k.n, k.Size(), k.seed)
	return err
}

func (k task) ring(ctx context.Context) error {
	got, err := mpi.Alloc[uint64](k.Session(), k.n)
	check(err)
	defer func() { check(mpi.Free(k.Session(), got)) }()
	_, err = mpi.Sendrecv(ctx, k.Comm, k.block(k.Rank()), k.beside(1), got, k.beside(-1), 0)
	return k.verify(err, "a ring", got, k.block(k.beside(-1)))
}

func (k task) wildcards(ctx context.Context) (err error) {
	var sends []mpi.Request
	for rank := range k.Size() {
		sends = append(sends, mpi.Isend(k.Comm, k.block(k.Rank()), rank, 1))
	}
	for i := 0; i < k.Size() && err == nil; i++ {
		got, status, failure := mpi.RecvAppend[uint64](ctx, k.Comm, nil, mpi.AnySource, 1)
		err = k.verify(failure, "a wildcard", got, k.block(status.Source))
	}
	if err != nil {
		k.Revoke(err) // which ends the sends
	}
	return errors.Join(err, mpi.WaitAll(ctx, sends, nil))
}

func (k task) views(ctx context.Context) error {
	got, want := make([]uint64, 3*k.n), make([]uint64, 3*k.n)
	for i, v := range k.block(k.beside(1)) {
		want[3*i] = v
	}
	_, err := k.SendrecvView(ctx, mpi.Slice(k.block(k.Rank())), k.beside(-1), mpi.Strided(got, k.n, 1, 3), k.beside(1), 2)
	return k.verify(err, "a view", got, want)
}

func (k task) collectives(ctx context.Context) error {
	mine, sum, all := k.block(k.Rank()), make([]uint64, k.n), make([]uint64, k.n*k.Size())
	if err := k.verify(mpi.Allreduce(ctx, k.Comm, sum, mine, mpi.Sum), "an allreduce", sum, k.sum()); err != nil {
		return err
	}
	request := mpi.Iallgather(k.Comm, all, mine)
	if err := k.verify(errorOf(request.Wait(ctx)), "an allgather", all, k.blocks()); err != nil {
		return err
	}
	root := int(k.seed % uint64(k.Size()))
	return k.verify(mpi.Bcast(ctx, k.Comm, mine, root), "a broadcast", mine, k.block(root))
}

func (k task) varied(ctx context.Context) error {
	var got mpi.Parts[uint64]
	var pieces [][]uint64
	var want []uint64
	for rank := range k.Size() {
		pieces, want = append(pieces, k.block(k.Rank())[:k.n/(1+rank)]), append(want, k.block(rank)[:k.n/(1+k.Rank())]...)
	}
	err := mpi.Alltoallv(ctx, k.Comm, &got, pieces)
	return k.verify(err, "an alltoallv", got.Data, want)
}

// halves splits the ranks, and joins them again through a port.
func (k task) halves(ctx context.Context) error {
	if k.Size() < 2 {
		return nil
	}
	half, err := k.Split(ctx, k.Rank()%2, 0)
	if err != nil {
		return err
	}
	defer half.Close()
	var l *mpi.Listener
	var port mpi.Port
	if k.Rank()%2 == 0 {
		if l, err = half.Listen(ctx, 0); err != nil {
			half.Revoke(err)
			return err
		}
		defer l.Close()
		port = l.Port()
	}
	if port, err = obj.Bcast(ctx, k.Comm, port, 0); err != nil {
		half.Revoke(err)
		return err
	}

	// Neither half can know that the other has given up, except from the whole.
	meeting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	alarm := mpi.Irecv[byte](k.Comm, nil, k.beside(1), 3)
	defer func() {
		if !alarm.Cancel() {
			_, _ = alarm.Wait(ctx) // only failures end it
		}
	}()
	rung := alarm.Done()
	go func() {
		select {
		case <-rung:
			giveUp()
		case <-meeting.Done():
		}
	}()
	var inter *mpi.Comm
	if l != nil {
		inter, err = l.Accept(meeting)
	} else {
		inter, err = half.Connect(meeting, 0, port)
	}
	if err != nil {
		half.Revoke(err)
		return err
	}
	defer inter.Close()
	if inter.Rank() != 0 {
		return k.Barrier(ctx)
	}
	got := make([]uint64, k.n)
	_, err = mpi.Sendrecv(ctx, inter, k.block(k.Rank()), 0, got, 0, 0)
	if err := k.verify(err, "a connection", got, k.block(1-k.Rank())); err != nil {
		return err
	}
	return k.Barrier(ctx) // so that nobody leaves, and rings the alarm, while others are meeting
}

// inTurn runs steps until one fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (k task) window(ctx context.Context) (err error) {
	var w *mpi.Win[uint64]
	if k.seed%2 == 0 {
		w, err = mpi.AllocWin[uint64](ctx, k.Comm, 2*k.n)
	} else {
		w, err = mpi.NewWin(ctx, k.Comm, make([]uint64, 2*k.n))
	}
	if err != nil {
		return err
	}
	mine, got := k.block(k.Rank()), make([]uint64, k.n)
	err = inTurn(
		func() error { return w.Fence(ctx) },
		func() error { return w.Put(ctx, mine, k.beside(1), 0) },
		func() error { return w.Accumulate(ctx, mine, 0, k.n, mpi.Sum) },
		func() error { return k.verify(w.Fence(ctx), "a put", w.Local()[:k.n], k.block(k.beside(-1))) },
		func() error {
			err := w.WithLock(ctx, 0, k.seed%3 == 0, func() error { return w.Get(ctx, got, 0, k.n) })
			return k.verify(err, "an accumulate", got, k.sum())
		},
	)
	return errors.Join(err, w.Free(ctx))
}

func (k task) file(ctx context.Context) error {
	name := filepath.Join(k.folder, fmt.Sprint(k.seed))
	defer os.Remove(name)
	f, err := mpi.OpenFile[uint64](ctx, k.Comm, name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	got := make([]uint64, k.n)
	viewOf := func(rank int) error {
		return f.SetView(ctx, int64(8*rank), mpi.StridedPattern[uint64](k.n, 1, k.Size()))
	}
	err = inTurn(
		func() error { return viewOf(k.Rank()) },
		func() error { return errorOf(f.WriteAtAll(ctx, k.block(k.Rank()), 0)) },
		func() error { return viewOf(k.beside(1)) },
		func() error { return k.verify(errorOf(f.ReadAtAll(ctx, got, 0)), "a file", got, k.block(k.beside(1))) },
	)
	return errors.Join(err, f.Close(ctx))
}

func (k task) objects(ctx context.Context) error {
	all, err := obj.Allgather(ctx, k.Comm, map[string][]uint64{"block": k.block(k.Rank())})
	var got []uint64
	for _, value := range all {
		got = append(got, value["block"]...)
	}
	return k.verify(err, "objects", got, k.blocks())
}

// plan runs persistent transfers and a persistent collective twice.
func (k task) plan(ctx context.Context) (err error) {
	mine, got, sum := k.block(k.Rank()), make([]uint64, k.n), make([]uint64, k.n)
	p, reduce := k.NewPlan(), mpi.AllreduceInit(k.Comm, sum, got, mpi.Sum)
	defer p.Close()
	p.Send(mpi.Slice(mine), k.beside(1), 4)
	p.Recv(mpi.Slice(got), k.beside(-1), 4)
	for i := 0; i < 2 && err == nil; i++ {
		clear(got)
		if err = k.verify(p.Run(ctx), "a plan", got, k.block(k.beside(-1))); err == nil {
			request := reduce.Start()
			err = k.verify(errorOf(request.Wait(ctx)), "a persistent allreduce", sum, k.sum())
		}
	}
	return err
}

func (k task) grid(ctx context.Context) error {
	ring, err := k.Cart(ctx, mpi.Dim{Periodic: true})
	if err != nil {
		return err
	}
	defer ring.Close()
	got := make([]uint64, 2*k.n)
	err = mpi.NeighborAllgather(ctx, ring, got, k.block(k.Rank()))
	return k.verify(err, "a grid", got, slices.Concat(k.block(k.beside(-1)), k.block(k.beside(1))))
}

func (k task) pool(ctx context.Context) error {
	block := func(_ context.Context, rank int) ([]uint64, error) { return k.block(rank), nil }
	return pool.Run(ctx, k.Comm, block, func(p *pool.Pool[int, []uint64]) error {
		for rank := range k.Size() {
			if got, err := p.Do(ctx, rank); k.verify(err, "a pool", got, k.block(rank)) != nil {
				return err
			}
		}
		return nil
	})
}

// settle has the ranks agree on whether all went well, and returns the communicator to go
// on with. Nothing but a death excuses an error.
func settle(ctx context.Context, c *mpi.Comm, failure error) (next *mpi.Comm, fine bool) {
	if failure != nil {
		expect(ctx.Err() == nil, "a hang: %v", failure)
		c.Revoke(failure)
	}
	if must(c.Agree(ctx, failure == nil)) {
		return c, true
	}
	next = must(c.Shrink(ctx))
	expect(next.Size() < c.Size(), "nobody has died, and yet: %v", failure)
	check(c.Close())
	return next, false
}

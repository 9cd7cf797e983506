package mpi_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/chaos"
	"github.com/methane/methane/netmod/tcp"
)

// Ranks send each other numbered messages, and receive them with random patterns, probes
// and cancellations, all from several goroutines. Afterwards the model replays each rank's
// receives in the order they were posted: each must have got the earliest message from its
// source that fits the pattern and that no earlier receive took, and none may be left.

const (
	trafficRanks      = 3
	trafficGoroutines = 3
	trafficTags       = 4
	maxTrafficBytes   = 150 << 10
)

type letter struct {
	tag  mpi.Tag
	size int
}

type posting struct {
	source int
	tag    mpi.Tag
	from   int // of the letter that it got; -1 if it got none
	number int
}

type trafficRank struct {
	ctx     context.Context
	comm    *mpi.Comm
	letters [][][]letter // by sender and receiver

	sending sync.Mutex
	next    [trafficRanks]int

	posting  sync.Mutex
	postings []*posting
	missing  atomic.Int64
}

func letterBytes(l letter, from, number int) []byte {
	data := testkit.Pattern(l.size, from+number)
	binary.LittleEndian.PutUint32(data, uint32(number))
	return data
}

func (r *trafficRank) send(random *rand.Rand) error {
	var sends []mpi.Request
	for me := r.comm.Rank(); ; {
		r.sending.Lock()
		var open []int
		for to, next := range r.next {
			if next < len(r.letters[me][to]) {
				open = append(open, to)
			}
		}
		if len(open) == 0 {
			r.sending.Unlock()
			return mpi.WaitAll(r.ctx, sends, nil)
		}
		to := open[random.IntN(len(open))]
		l := r.letters[me][to][r.next[to]]
		data := letterBytes(l, me, r.next[to])
		r.next[to]++
		var err error
		switch random.IntN(6) {
		case 0:
			err = mpi.Send(r.ctx, r.comm, data, to, l.tag)
		case 1:
			sends = append(sends, mpi.Issend(r.comm, data, to, l.tag))
		default:
			sends = append(sends, mpi.Isend(r.comm, data, to, l.tag))
		}
		r.sending.Unlock()
		if err != nil {
			return err
		}
	}
}

// post starts a receive in one of three ways. It returns nil if a probe finds nothing.
func (r *trafficRank) post(random *rand.Rand, buf []byte) (p *posting, req mpi.Request, err error) {
	p = &posting{source: random.IntN(trafficRanks), tag: mpi.Tag(random.IntN(trafficTags)), from: -1}
	if random.IntN(2) == 0 {
		p.source = mpi.AnySource
	}
	if random.IntN(2) == 0 {
		p.tag = mpi.AnyTag
	}
	r.posting.Lock()
	defer r.posting.Unlock()
	switch random.IntN(4) {
	case 0:
		msg, _, found, err := r.comm.TryMprobe(p.source, p.tag)
		if !found {
			return nil, req, err
		}
		req = mpi.Imrecv(&msg, buf)
	case 1:
		st, found, err := r.comm.TryProbe(p.source, p.tag)
		if !found {
			return nil, req, err
		}
		if req = mpi.Irecv(r.comm, buf[:st.Bytes], st.Source, st.Tag); req.Cancel() {
			return nil, req, errors.New("a probed message did not match at once")
		}
	default:
		req = mpi.Irecv(r.comm, buf, p.source, p.tag)
	}
	r.postings = append(r.postings, p)
	return p, req, nil
}

func (r *trafficRank) receive(random *rand.Rand) error {
	buf := make([]byte, maxTrafficBytes)
	for r.missing.Load() > 0 && r.ctx.Err() == nil {
		p, req, err := r.post(random, buf)
		if err != nil {
			return err
		}
		for range random.IntN(8) {
			runtime.Gosched()
		}
		if p == nil || req.Cancel() {
			continue
		}
		st, err := req.Wait(r.ctx)
		if err != nil {
			return err
		}
		p.from, p.number = st.Source, int(binary.LittleEndian.Uint32(buf))
		l := r.letters[p.from][r.comm.Rank()][p.number]
		if st.Tag != l.tag || !bytes.Equal(buf[:st.Bytes], letterBytes(l, p.from, p.number)) {
			return fmt.Errorf("letter %d from rank %d, %+v, arrived wrong as %+v", p.number, p.from, l, st)
		}
		r.missing.Add(-1)
	}
	return r.ctx.Err()
}

func (r *trafficRank) replay() error {
	var waiting [trafficRanks][]int
	for from := range waiting {
		for number := range r.letters[from][r.comm.Rank()] {
			waiting[from] = append(waiting[from], number)
		}
	}
	for i, p := range r.postings {
		if p.from < 0 {
			continue
		}
		at := slices.IndexFunc(waiting[p.from], func(number int) bool {
			return p.tag == mpi.AnyTag || p.tag == r.letters[p.from][r.comm.Rank()][number].tag
		})
		if p.source != mpi.AnySource && p.source != p.from || at < 0 || waiting[p.from][at] != p.number {
			return fmt.Errorf("receive %d, %+v, is out of order with %v waiting", i, *p, waiting[p.from])
		}
		waiting[p.from] = slices.Delete(waiting[p.from], at, at+1)
	}
	if left := slices.Concat(waiting[:]...); len(left) > 0 {
		return fmt.Errorf("letters %v were lost", left)
	}
	return nil
}

func playTraffic(t *testing.T, worlds []*mpi.Comm, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	letters := make([][][]letter, trafficRanks)
	ranks := make([]*trafficRank, trafficRanks)
	ctx, cancel := context.WithCancel(testkit.Context(t))
	defer cancel()
	for rank := range ranks {
		ranks[rank] = &trafficRank{ctx: ctx, comm: worlds[rank], letters: letters}
	}
	for from := range letters {
		letters[from] = make([][]letter, trafficRanks)
		for to := range letters[from] {
			for range random.IntN(80) {
				limit := []int{28, 28, 1 << 10, 20 << 10, maxTrafficBytes - 4}[random.IntN(5)]
				letters[from][to] = append(letters[from][to], letter{mpi.Tag(random.IntN(trafficTags)), 4 + random.IntN(limit)})
				ranks[to].missing.Add(1)
			}
		}
	}
	var work []func(*rand.Rand) error
	for _, r := range ranks {
		work = append(work, slices.Repeat([]func(*rand.Rand) error{r.send, r.receive}, trafficGoroutines)...)
	}
	testkit.Each(t, work, func(i int, f func(*rand.Rand) error) error {
		err := f(rand.New(rand.NewPCG(seed, uint64(i+1))))
		if err != nil {
			cancel()
			return fmt.Errorf("seed %d: %w", seed, err)
		}
		return nil
	})
	testkit.Each(t, ranks, func(_ int, r *trafficRank) error { return r.replay() })
}

func TestRandomTrafficFollowsTheMatchingRules(t *testing.T) {
	for name, network := range map[string]*netmod.Driver{
		"environment": nil, // shared memory, or the netmod under test
		"tcp":         &tcp.Driver,
		"chaos":       new(chaos.New(1)),
	} {
		t.Run(name, func(t *testing.T) {
			worlds := testkit.Job(t, trafficRanks, network)
			for seed := range uint64(testkit.Repeats(500) / 2) {
				playTraffic(t, worlds, seed)
			}
		})
	}
}

func TestWildcardsRaceSharedMemoryAgainstTheNetwork(t *testing.T) {
	worlds := testkit.Cluster(t, []int{0, 0, 1}, nil)
	for seed := range uint64(testkit.Repeats(500) / 2) {
		playTraffic(t, worlds, seed)
	}
}

func TestRanksThatChooseDifferentTransportsAreToldBoth(t *testing.T) {
	t.Setenv("METHANE_SHM", "1")
	near := testkit.Job(t, 1, nil)
	sides := connectJobs(t, near, testkit.Job(t, 1, &tcp.Driver))
	for _, side := range sides {
		wantError(t, second(side[0].Probe(testkit.Context(t), 0, 0)), mpi.ErrTransport, "chose shm", "chose tcp")
	}
}

package p2p_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/core/coll/p2p"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// Package coll checks every algorithm against a serial model, on a real device. These tests run
// them without one, and count their messages.

// channels is a Transport with a channel for each ordered pair of ranks.
type channels struct {
	t        *testing.T
	ctx      context.Context
	me, sent int
	pairs    [][]chan []byte
	posted   []func()
}

func (c *channels) Send(data []byte, to int) {
	if to != ch4.ProcNull {
		c.sent++
		c.pairs[c.me][to] <- slices.Clone(data)
	}
}

func (c *channels) Recv(data []byte, from int) {
	if from == ch4.ProcNull {
		return
	}
	select {
	case got := <-c.pairs[from][c.me]:
		if copy(data, got) != len(data) || len(got) != len(data) {
			c.t.Errorf("rank %d got %d bytes from rank %d, want %d", c.me, len(got), from, len(data))
		}
	case <-c.ctx.Done():
		c.t.Errorf("rank %d got nothing from rank %d", c.me, from)
	}
}

func (c *channels) Sendrecv(out datatype.Buffer, to int, in datatype.Buffer, from int) {
	c.Send(out.Bytes(), to)
	c.Recv(in.Bytes(), from)
}

func (c *channels) Isend(b datatype.Buffer, to int) { c.Send(b.Bytes(), to) }

func (c *channels) Irecv(b datatype.Buffer, from int) {
	c.posted = append(c.posted, func() { c.Recv(b.Bytes(), from) })
}

func (c *channels) Wait() {
	for _, receive := range c.posted {
		receive()
	}
	c.posted = nil
}

// simulate calls f on each rank, and returns the most messages that one has sent.
func simulate(t *testing.T, size int, f func(*p2p.Group)) (most int) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	pairs := make([][]chan []byte, size)
	for from := range pairs {
		for range size {
			pairs[from] = append(pairs[from], make(chan []byte, 8))
		}
	}
	var ranks sync.WaitGroup
	sent := make([]int, size)
	for me := range size {
		ranks.Go(func() {
			c := &channels{t: t, ctx: ctx, me: me, pairs: pairs}
			f(&p2p.Group{State: &algo.State{Op: op.Predefined(op.Sum, datatype.Int64)}, Transport: c, Ranks: algo.Ranks{Size: size, Me: me}})
			sent[me] = c.sent
		})
	}
	ranks.Wait()
	return slices.Max(sent)
}

func TestLogarithmicAlgorithmsSendLogarithmicallyManyMessages(t *testing.T) {
	const size, log, total = 100, 7, 100 * 99 / 2
	for name, test := range map[string]struct {
		most int
		run  func(g *p2p.Group, words []byte)
		want func(rank, i int) int
	}{
		"tree":         {log, func(g *p2p.Group, w []byte) { g.Reduce(w, w, algo.All, false) }, func(_, _ int) int { return total }},
		"Rabenseifner": {2 * log, func(g *p2p.Group, w []byte) { g.Reduce(w, w, algo.All, true) }, func(_, _ int) int { return total }},
		"binomial":     {log, func(g *p2p.Group, w []byte) { g.BcastBinomial(w, 42) }, func(_, _ int) int { return 42 }},
		"doubling":     {log, func(g *p2p.Group, w []byte) { g.ScanDoubling(w, w, false) }, func(rank, _ int) int { return rank * (rank + 1) / 2 }},
		"allgather":    {2 * log, func(g *p2p.Group, w []byte) { g.AllgatherBruck(new(algo.Equal(w, size))) }, func(_, i int) int { return i }},
		"alltoall": {
			log, func(g *p2p.Group, w []byte) { g.AlltoallBruck(new(algo.Equal(w, size)), new(algo.Equal(w, size))) }, func(_, i int) int { return i },
		},
	} {
		most := simulate(t, size, func(g *p2p.Group) {
			words := slices.Repeat([]int{g.Me}, size)
			test.run(g, mem.Cast[byte](words))
			for i, got := range words {
				if got != test.want(g.Me, i) {
					t.Errorf("%s: rank %d has %d at %d", name, g.Me, got, i)
					return
				}
			}
		})
		if most > test.most {
			t.Errorf("%s: a rank sent %d messages, want at most %d", name, most, test.most)
		}
	}
}

package ch4

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/netmod"
)

// floodPastThePool has the bystander's messages, under tag 0, use up the victim's pool, and
// returns the function that receives them.
func floodPastThePool(t *testing.T, job [jobSize]*Device) (drain func()) {
	ctx, buf := deadline(t), datatype.Bytes(make([]byte, netmod.MinBody))
	sends := make([]Request, (creditPool+2*maxWindow)/netmod.MinBody)
	for i := range sends {
		sends[i] = job[bystander].world.Isend(buf, victim, 0)
	}
	awaitArrival(t, job, bystander)
	for pulling := true; pulling; { // the data of the offers that got room is still on its way
		noError(t, ctx.Err())
		d := job[victim]
		d.lock()
		d.engine.Poll()
		p := d.world.knownPeer(bystander)
		pulling = len(p.fetches) > 0 || p.backlog.len() > 0
		d.engine.Relax()
		d.unlock()
	}
	return func() {
		room := datatype.Bytes(make([]byte, netmod.MinBody))
		for i := range sends {
			_, err := job[victim].world.Recv(ctx, room, bystander, 0)
			noError(t, err)
			_, err = sends[i].Wait(ctx)
			noError(t, err)
		}
	}
}

// awaitArrival returns when all that a rank has started to send has come to the victim.
func awaitArrival(t *testing.T, job [jobSize]*Device, source int) {
	const last = 1 << 30
	ctx, send := deadline(t), job[source].world.Isend(datatype.Buffer{}, victim, last)
	_, err := job[victim].world.Recv(ctx, datatype.Buffer{}, source, last)
	noError(t, err)
	_, err = send.Wait(ctx)
	noError(t, err)
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAnOfferPastThePoolTakesLittleMemory(t *testing.T) {
	const offers, most = 200_000, 56
	job := openJob(t)
	floodPastThePool(t, job)
	d, before := job[victim], liveHeap()
	d.lock()
	p := d.world.knownPeer(bystander)
	for i := range offers { // made here, so that the sender's memory does not count
		a := arrival{envelope: exactEnvelope(bystander, Tag(i)), size: 100, sender: isOpID | opID(1<<20+i), small: true, epoch: p.Epoch(), peer: p}
		p.arrive(d.world.id, &a, nil)
	}
	d.unlock()
	for range 100 {
		if _, found, err := d.world.TryProbe(AnySource, offers); found || err != nil {
			t.Fatalf("a probe for another tag gave %v, %v", found, err)
		}
	}
	if _, found, err := d.world.TryProbe(bystander, offers-1); !found || err != nil {
		t.Fatalf("a probe for the last gave %v, %v", found, err)
	}
	if each := (liveHeap() - before) / offers; each > most {
		t.Errorf("an offer takes %d bytes, want at most %d", each, most)
	}
}

// Eager messages, small offers and large ones are in the matcher or in the overflow queue. Every
// pattern must get the first that it matches, whether the pool stays used up or gets room midway.
func TestMessagesPastThePoolKeepTheirOrder(t *testing.T) {
	const count, tags = 3000, 4
	for seed, drainAt := range []int{count / 20, count - 1} {
		random, job, ctx := rand.New(rand.NewPCG(uint64(seed), 1)), openJob(t), deadline(t)
		drain := floodPastThePool(t, job)
		type sent struct {
			Request
			tag  Tag
			data []byte
		}
		sends := make([]sent, count)
		for i := range sends {
			s := &sends[i]
			s.tag, s.data = Tag(1+random.IntN(tags)), make([]byte, []int{8, 8, 8, netmod.MinBody, 8 * netmod.MinBody}[random.IntN(5)])
			wire.PutUint64(s.data, uint64(i))
			s.Request = job[liar].world.Isend(datatype.Bytes(s.data), victim, s.tag)
		}
		awaitArrival(t, job, liar)
		room := make([]byte, 8*netmod.MinBody)
		for i := range count {
			if i == drainAt {
				drain()
			}
			source, tag := []int{liar, AnySource}[random.IntN(2)], sends[random.IntN(len(sends))].tag
			first := slices.IndexFunc(sends, func(s sent) bool { return s.tag == tag })
			if random.IntN(4) == 0 {
				source, tag, first = liar, AnyTag, 0
			}
			status, err := job[victim].world.Recv(ctx, datatype.Bytes(room), source, tag)
			noError(t, err)
			want := &sends[first]
			if !slices.Equal(room[:status.Bytes], want.data) {
				t.Fatalf("seed %d: got message %d, want %d", seed, wire.Uint64(room), wire.Uint64(want.data))
			}
			_, err = want.Wait(ctx)
			noError(t, err)
			sends = slices.Delete(sends, first, first+1)
		}
		wantNoDebts(t, job[victim])
	}
}

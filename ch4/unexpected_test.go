package ch4

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/methane/methane/ch4/credit"
	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

func TestStorageIsAboutWhatAMessageIsCharged(t *testing.T) {
	for n := range 128 << 10 {
		class, capacity := sizeClass(n)
		if again, _ := sizeClass(capacity); again != class || capacity < n || capacity > max(minStorage, n+n/8) {
			t.Fatalf("%d bytes get %d, in classes %d and %d", n, capacity, class, again)
		}
	}
}

// wantAllCreditBack fails unless a device that stores no message has all its credit back.
func wantAllCreditBack(t *testing.T, d *Device) {
	t.Helper()
	d.lock()
	defer d.unlock()
	if s := &d.store; s.pool.Used() != 0 || s.anyDeferred() || s.messages.inUse != 0 {
		t.Errorf("left %+v, %d bytes in use, and deferred messages: %v", s.pool, s.messages.inUse, s.anyDeferred())
	}
	for rank := range d.cfg.Size {
		if p := d.base.knownPeer(rank); p != nil && p.account.Stored() != 0 {
			t.Errorf("rank %d has %+v", p.Process().Name.Rank, p.account)
		}
	}
}

// Three ranks, one of them the receiver itself, send more than the pool holds. Receives in a random
// order then meet messages that are stored, deferred, and on their way from the one to the other.
func TestMessagesPastThePoolArriveWholeOrFail(t *testing.T) {
	for seed, ending := range []string{"received", "revoked", "closed", "cut off"} {
		t.Run(ending, func(t *testing.T) {
			random, job, ctx := rand.New(rand.NewPCG(uint64(seed), 0)), openJob(t), deadline(t)
			data := make([]byte, 2*netmod.MinBody)
			_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data)
			type sent struct {
				Request
				source int
				data   []byte
			}
			var sends []sent
			for total := 0; total < tune.CreditPool*3/2; {
				s := sent{source: random.IntN(jobSize), data: data[random.IntN(netmod.MinBody):]}
				s.data = s.data[:max(0, netmod.MinBody-random.IntN(netmod.MinBody*9/8))]
				s.Request = job[s.source].world.Isend(datatype.Bytes(s.data), victim, Tag(len(sends)))
				sends, total = append(sends, s), total+len(s.data)+credit.Overhead
			}
			world := job[victim].world
			interruptAt := len(sends)/8 + random.IntN(len(sends)/8)
			for i, tag := range random.Perm(len(sends)) {
				if i == interruptAt {
					interrupt(t, job[victim], ending)
				}
				s := sends[tag]
				room := make([]byte, len(s.data)>>(random.IntN(8)/7))
				var err error
				if random.IntN(4) > 0 {
					_, err = world.Recv(ctx, datatype.Bytes(room), s.source, Tag(tag))
				} else if msg, _, failed := world.Mprobe(ctx, s.source, Tag(tag)); failed == nil {
					_, err = msg.Recv(ctx, datatype.Bytes(room))
				} else {
					err = failed
				}
				switch whole := len(room) == len(s.data); {
				case whole && err == nil, !whole && errors.Is(err, fault.Truncate):
					if !bytes.Equal(room, s.data[:len(room)]) {
						t.Fatalf("message %d is wrong", tag)
					}
				case err == nil || ctx.Err() != nil || i < interruptAt || ending == "received":
					t.Fatalf("message %d: %v", tag, err)
				}
			}
			for tag := range sends {
				if _, err := sends[tag].Wait(ctx); err != nil && (ending == "received" || ctx.Err() != nil) {
					t.Fatalf("send %d: %v", tag, err)
				}
			}
			wantAllCreditBack(t, job[victim])
		})
	}
}

func interrupt(t *testing.T, d *Device, how string) {
	switch how {
	case "revoked":
		d.world.Revoke(nil)
	case "closed":
		if _, leaked := errors.AsType[*Leaks](d.world.Close()); !leaked {
			t.Error("no message was waiting")
		}
	case "cut off":
		d.lock()
		defer d.unlock()
		d.world.knownPeer(liar).Fail(errors.New(how))
	}
}

func TestThePoolGoesFromOnePeerToTheNext(t *testing.T) {
	job, ctx := openJob(t), deadline(t)
	buf := datatype.Bytes(make([]byte, netmod.MinBody))
	room := datatype.Bytes(make([]byte, netmod.MinBody))
	count := (tune.CreditPool - credit.MaxWindow) / (netmod.MinBody + credit.Overhead)
	sendAll := func(source int) error {
		for i := range count {
			if err := job[source].world.Send(ctx, buf, victim, 0); err != nil {
				return fmt.Errorf("send %d of rank %d: %w", i, source, err)
			}
		}
		return nil
	}
	receiveAll := func(source int) {
		for range count {
			_, err := job[victim].world.Recv(ctx, room, source, 0)
			noError(t, err)
		}
	}
	noError(t, sendAll(liar))
	// This one runs out, and goes on without a receive of its own when the pool has room again.
	second := make(chan error)
	go func() { second <- sendAll(bystander) }()
	for waits := false; !waits && ctx.Err() == nil; {
		d := job[victim]
		d.lock()
		d.engine.Poll()
		waits = d.store.anyDeferred()
		d.engine.Relax(false)
		d.unlock()
	}
	receiveAll(liar)
	noError(t, <-second)
	receiveAll(bystander)
	noError(t, sendAll(victim))
	receiveAll(victim)
	wantAllCreditBack(t, job[victim])
}

// floodPastThePool has the bystander's messages, under tag 0, use up the victim's pool, and
// returns the function that receives them.
func floodPastThePool(t *testing.T, job [jobSize]*Device) (drain func()) {
	ctx, buf := deadline(t), datatype.Bytes(make([]byte, netmod.MinBody))
	sends := make([]Request, (tune.CreditPool+2*credit.MaxWindow)/netmod.MinBody)
	for i := range sends {
		sends[i] = job[bystander].world.Isend(buf, victim, 0)
	}
	awaitArrival(t, job, bystander)
	for prefetching := true; prefetching; { // the data of the messages that got room is still on its way
		noError(t, ctx.Err())
		d := job[victim]
		d.lock()
		d.engine.Poll()
		p := d.world.knownPeer(bystander)
		prefetching = len(p.targets) > 0 || p.backlog.Len() > 0
		d.engine.Relax(false)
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

func TestADeferredMessageTakesLittleMemory(t *testing.T) {
	const count, most = 200_000, 56
	job := openJob(t)
	floodPastThePool(t, job)
	d, before := job[victim], liveHeap()
	d.lock()
	p := d.world.knownPeer(bystander)
	for i := range count { // made here, so that the sender's memory does not count
		h := header{envelope: match.Exact(bystander, Tag(i)), size: 100, send: isOpID | opID(1<<20+i), kind: packetRTSNoCredit, epoch: p.Epoch(), peer: p}
		d.arrive(d.world.id, &h, nil)
	}
	d.unlock()
	for range 100 {
		if _, found, err := d.world.TryProbe(AnySource, count); found || err != nil {
			t.Fatalf("a probe for another tag gave %v, %v", found, err)
		}
	}
	if _, found, err := d.world.TryProbe(bystander, count-1); !found || err != nil {
		t.Fatalf("a probe for the last gave %v, %v", found, err)
	}
	if each := (liveHeap() - before) / count; each > most {
		t.Errorf("a message takes %d bytes, want at most %d", each, most)
	}
}

// Eager, deferred and long messages wait in one queue. Every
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
		wantAllCreditBack(t, job[victim])
	}
}

func TestAClaimedMessageIsPrefetchedWhenThePoolGetsRoom(t *testing.T) {
	job, ctx := openJob(t), deadline(t)
	drain := floodPastThePool(t, job)
	data, room := bytes.Repeat([]byte{7}, netmod.MinBody), make([]byte, netmod.MinBody)
	sends := make([]Request, 2*credit.MaxWindow/netmod.MinBody) // more than any window covers
	claimed := make([]Message, len(sends))
	for i := range sends {
		sends[i] = job[bystander].world.Isend(datatype.Bytes(data), victim, 1)
		msg, _, err := job[victim].world.Mprobe(ctx, bystander, 1)
		noError(t, err)
		claimed[i] = msg
	}
	if sends[len(sends)-1].Ended() {
		t.Fatal("the last send had credit")
	}
	drain()
	noError(t, WaitAll(ctx, sends, func(_ int, _ Status, err error) {
		if err != nil {
			t.Error(err)
		}
	}))
	for i := range claimed {
		clear(room)
		_, err := claimed[i].Recv(ctx, datatype.Bytes(room))
		noError(t, err)
		if !bytes.Equal(room, data) {
			t.Errorf("message %d is wrong", i)
		}
	}
	wantAllCreditBack(t, job[victim])
}

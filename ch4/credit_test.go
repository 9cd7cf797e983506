package ch4

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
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

// wantNoDebts fails unless a device that stores no message has all its credit back.
func wantNoDebts(t *testing.T, d *Device) {
	t.Helper()
	d.lock()
	defer d.unlock()
	if d.lender.lent != 0 || d.lender.offers != nil || d.messages.inUse != 0 {
		t.Errorf("left %+v, and %d bytes in use", d.lender, d.messages.inUse)
	}
	for rank := range d.cfg.Size {
		if p := d.base.knownPeer(rank); p != nil && (p.lent != 0 || p.charged != 0) {
			t.Errorf("rank %d has %+v", p.Process().Name.Rank, p.account)
		}
	}
}

// Three ranks, one of them the receiver itself, send more than the pool holds. Receives in a random
// order then meet messages that are stored, offered, and on their way from the one to the other.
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
			for total := 0; total < creditPool*3/2; {
				s := sent{source: random.IntN(jobSize), data: data[random.IntN(netmod.MinBody):]}
				s.data = s.data[:max(0, netmod.MinBody-random.IntN(netmod.MinBody*9/8))]
				s.Request = job[s.source].world.Isend(datatype.Bytes(s.data), victim, Tag(len(sends)))
				sends, total = append(sends, s), total+len(s.data)+messageOverhead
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
			wantNoDebts(t, job[victim])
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
	const count = (creditPool - maxWindow) / (netmod.MinBody + messageOverhead)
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
		waits = d.lender.offers != nil
		d.engine.Relax()
		d.unlock()
	}
	receiveAll(liar)
	noError(t, <-second)
	receiveAll(bystander)
	noError(t, sendAll(victim))
	receiveAll(victim)
	wantNoDebts(t, job[victim])
}

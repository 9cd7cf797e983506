package netmodtest

import (
	"bytes"
	"math/rand/v2"
	"time"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/netmod"
)

func packetsArriveWholeAndInOrder(b *bed) {
	x, y := b.pair()
	for size := 1; size <= x.MaxBody(); size *= 2 {
		x.send(size-1, false)
		x.send(size, false)
	}
	x.send(x.MaxBody(), false)
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		from := [...]*end{x, y}[random.IntN(2)]
		from.send(random.IntN(from.MaxBody()+1)>>random.IntN(16), random.IntN(4) > 0)
	}
	b.drain(x, y)
}

func lonePacketNeedsNoPollOfItsSender(b *bed) {
	x, y := b.workingPair()
	b.pollBriefly()
	x.send(8, true)
	x.send(8, false)
	b.only(b.b).drain(x, y)
}

func heldPacketGoesAtTheNextPoll(b *bed) {
	x, y := b.pair()
	x.send(8, true)
	b.drain(x, y)
}

// flood sends until the link refuses, which it must do within bounded memory.
func (b *bed) flood(from *end) {
	const size, bound = netmod.MinBody, 64 << 20
	for refusals, total := 0, 0; refusals < 10; {
		if !from.trySend(size, true) {
			refusals++
			from.node.poll()
			continue
		}
		refusals = 0
		total += size
		if total > bound {
			b.Fatalf("the link took %d bytes for a peer that reads none", total)
		}
	}
}

func floodIsRefusedAndThenDelivered(b *bed) {
	x, y := b.workingPair()
	b.flood(x)
	// A peer that does not read must not hold up the others.
	b.only(b.a, b.c).exchange(b.link(b.a, b.c))
	b.flood(y)
	b.exchange(x, y)
}

func sinkMayReplyAndInterrupt(b *bed) {
	x, y := b.pair()
	const count = 300
	y.onPacket = func() bool {
		y.trySend(int(y.received), y.received%2 == 0)
		return false
	}
	for i := range count {
		x.send(i, i%10 != 9)
	}
	b.sleepy = true // what an interrupted Poll left over must keep Arm from sleeping
	b.drain(x, y)
	if y.sent == 0 {
		b.Error("the sink never found room to reply")
	}
}

func linksKeepTheirPacketsApart(b *bed) {
	var pairs [][2]*end
	for _, nodes := range [][2]*node{{b.a, b.b}, {b.a, b.c}, {b.b, b.c}, {b.b, b.a}} {
		x, y := b.link(nodes[0], nodes[1])
		pairs = append(pairs, [2]*end{x, y})
	}
	random := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		from := pairs[random.IntN(len(pairs))][random.IntN(2)]
		from.send(random.IntN(2000), random.IntN(2) == 0)
	}
	for _, p := range pairs {
		b.drain(p[0], p[1])
	}
	pairs[3][0].close()
	pairs[3][1].close()
	b.exchange(pairs[0][0], pairs[0][1])
}

func armedDescriptorTellsOfPackets(b *bed) {
	x, y := b.workingPair()
	receiver := b.only(b.b)
	for range 20 {
		var safe time.Duration
		b.until("an idle transport to allow sleep", func() bool {
			safe = b.b.Arm()
			return safe > 0
		})
		b.only(b.a).until("room for a packet", func() bool { return x.trySend(8, false) })
		b.only(b.a).until("the sender to be idle", func() bool { return b.a.Arm() > 0 })
		if deadline := time.Now().Add(waitLimit); y.received < x.sent && !receiver.wait(safe, deadline) {
			b.Fatal("a packet did not wake the sleeper")
		}
		b.drain(x, y)
	}
}

func sleepersFinishFloodsAndTransfers(b *bed) {
	b.sleepy = true
	x, y := b.pair()
	for range 1000 {
		x.send(netmod.MinBody, true)
	}
	b.drain(x, y)
	b.finish(b.start(x, y, 8<<20), b.start(y, x, 8<<20))
}

func sinkMayCloseItsLink(b *bed) {
	x, y := b.pair()
	x.mayFail = true
	y.onPacket = func() bool {
		y.close()
		return true
	}
	x.send(8, true)
	for range 4 {
		x.trySend(8, true)
	}
	b.until("the first packet", func() bool { return y.closed })
	b.pollBriefly()
}

func newLinkHearsNothingOfTheOld(b *bed) {
	for round := range 10 {
		x, y := b.workingPair()
		x.mayFail = true
		y.close()
		x.trySend(200, false)
		if round%2 == 0 {
			x.close() // otherwise the two links overlap
		}
		nextX, nextY := b.workingPair()
		x.close()
		b.exchange(nextX, nextY)
		nextX.close()
		nextY.close()
	}
}

func garbledAddressIsAnError(b *bed) {
	for _, data := range [][]byte{nil, {1}, bytes.Repeat([]byte{0xff}, 1<<16)} {
		x, own := b.newEnd(b.a, 0)
		control.CloseFiles(own.Files)
		if x.Connect(netmod.Address{Data: data}) == nil {
			b.Errorf("%d bytes of garbage were taken for an address", len(data))
		}
		x.close()
	}
	b.workingPair()
}

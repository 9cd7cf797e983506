package tests

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

var sendFirst = ranks("sendFirst", func(ctx context.Context, world *mpi.Comm, _ []string) {
	peer := world.Size() - 1 - world.Rank()
	for _, size := range []int{0, 8, 1000, 8 << 10} {
		count, buf := min(20_000, (24<<20)/(size+1)), make([]byte, size)
		for i := range count {
			check(mpi.Send(ctx, world, buf, peer, mpi.Tag(i)))
		}
		for i := range count {
			status := must(mpi.Recv(ctx, world, buf, peer, mpi.AnyTag))
			expect(status.Tag == mpi.Tag(i) && status.Count == size, "message %d of %d bytes came as %+v", i, size, status)
		}
		check(world.Barrier(ctx))
	}
})

// The middle rank of three is its own peer.
func TestRanksThatAllSendFirstDoNotDeadlock(t *testing.T) { runQuietly(t, sendFirst.on(3)) }

var floodOfMany = ranks("floodOfMany", func(ctx context.Context, world *mpi.Comm, _ []string) {
	check(world.Barrier(ctx))
	before, senders := memoryKiB("status", "VmHWM"), world.Size()-1
	for _, size := range []int{4100, 8 << 10, 520, 2100} {
		count, buf := (48<<20)/senders/(size+256), make([]byte, size)
		if world.Rank() > 0 {
			for range count {
				check(mpi.Send(ctx, world, buf, 0, 0))
			}
		} else {
			time.Sleep(300 * time.Millisecond)
			for range count * senders {
				must(mpi.Recv(ctx, world, buf, mpi.AnySource, 0))
			}
		}
		check(world.Barrier(ctx))
	}
	grown := memoryKiB("status", "VmHWM") - before
	expect(grown < 64<<10 || testkit.Race, "grew by %d KiB", grown)
})

func TestManySendersOfChangingSizesCostAReceiverLittle(t *testing.T) {
	senders := 48
	if testing.Short() || testkit.Race || !testkit.OnSharedMemory() {
		senders = 3
	}
	runQuietly(t, floodOfMany.on(senders+1))
}

// Every shape of pattern searches the whole flood, both while it arrives and afterwards.
var floodOutOfOrder = ranks("floodOutOfOrder", func(ctx context.Context, world *mpi.Comm, _ []string) {
	const never = 1 << 30
	count := 220_000 // of which the pool holds 19,000
	if testkit.Race || !testkit.OnSharedMemory() {
		count = 25_000
	}
	buf := make([]byte, 1500)
	check(world.Barrier(ctx))
	if world.Rank() == 1 {
		sends := make([]mpi.Request, count)
		for i := range sends {
			sends[i] = mpi.Isend(world, buf[:len(buf)-i%7], 0, mpi.Tag(i))
		}
		check(mpi.WaitAll(ctx, sends, nil))
		return
	}
	order := rand.New(rand.NewPCG(1, 2)).Perm(count)
	before := memoryKiB("status", "VmHWM")
	for arrived := false; !arrived; {
		for _, pattern := range [][2]int{{mpi.AnySource, never}, {0, int(mpi.AnyTag)}, {1, count - 1}} {
			_, found, err := world.TryProbe(pattern[0], mpi.Tag(pattern[1]))
			check(err)
			arrived = found
		}
	}
	for i, tag := range order {
		status := must(mpi.Recv(ctx, world, buf, []int{1, mpi.AnySource}[i%2], mpi.Tag(tag)))
		if status.Count != len(buf)-tag%7 { // as the arguments of expect would be garbage
			expect(false, "message %d came as %+v", tag, status)
		}
	}
	grown := memoryKiB("status", "VmHWM") - before
	expect(grown < 64<<10 || testkit.Race, "grew by %d KiB", grown)
})

func TestAFloodThatIsReceivedInAnyOrderCostsAReceiverLittle(t *testing.T) {
	runQuietly(t, floodOutOfOrder.on(2))
}

package tests

import (
	"context"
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

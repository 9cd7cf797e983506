package tests

import (
	"context"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

const hugePage = 2 << 20

func heldKiB() int { return memoryKiB("status", "RssAnon") + memoryKiB("status", "RssShmem") }

var sparseUser = ranks("sparseUser", func(ctx context.Context, world *mpi.Comm, _ []string) {
	const size, used = 16 * hugePage, 128 << 10
	mapped := func(flags int) []byte {
		return must(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_ANON))
	}
	// wear transfers the same bytes of each huge page's worth again and again.
	wear := func(kind string, piece func(at int) []byte) {
		before := heldKiB()
		for at := 0; at < size; at += hugePage {
			for moved, buf := 0, piece(at); moved < 7*hugePage; moved += len(buf) {
				if world.Rank() == 0 {
					check(mpi.Send(ctx, world, buf, 1, 0))
				} else {
					must(mpi.Recv(ctx, world, buf, 0, 0))
				}
			}
		}
		grown := heldKiB() - before
		expect(grown < size>>10/4, "transfers in %s made %d KiB resident", kind, grown)
	}
	check(testkit.Talk(ctx, world, 1<<20))

	before := heldKiB()
	allocated, window := must(mpi.Alloc[byte](world.Session(), size)), must(mpi.AllocWin[byte](ctx, world, size))
	expect(heldKiB()-before < size>>10/4, "Alloc and AllocWin made %d KiB resident", heldKiB()-before)
	try := func(kind string, memory []byte) {
		for at := 0; at < size; at += hugePage {
			copy(memory[at:], testkit.Pattern(used, at)) // which is when some hosts give a huge page unasked
		}
		wear(kind, func(at int) []byte { return memory[at:][:used] })
	}
	try("private memory", mapped(unix.MAP_PRIVATE))
	try("shared memory", mapped(unix.MAP_SHARED))
	try("Go's heap", make([]byte, size))
	try("Alloc's memory", allocated)
	try("a window", window.Local())
	zeros, inbox := mapped(unix.MAP_PRIVATE), testkit.Pattern(hugePage, 0)
	wear("memory that is only sent", func(at int) []byte { return [][]byte{zeros[at:][:hugePage], inbox}[world.Rank()] })
	check(window.Free(ctx))
})

func TestUntouchedMemoryDoesNotBecomeResident(t *testing.T) {
	if testkit.Race {
		t.Skip("the race detector has memory of its own for all that it sees")
	}
	runQuietly(t, sparseUser.on(2), noSettings...)
}

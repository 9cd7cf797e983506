package datatype

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/methane/methane/internal/tune"
)

func TestAPackerPacksTheSameBytesEitherWay(t *testing.T) {
	random, memory := rand.New(rand.NewPCG(1, 2)), make([]byte, 1<<17)
	for i := range memory {
		memory[i] = byte(random.Uint32())
	}
	var c Packer
	least := tune.PackNonTemporalMin
	ring := make([]byte, 64<<10) // which is long enough to start on a page
	for _, b := range []Buffer{Bytes(memory), must(Strided(memory, 1<<13, 8, 16)), must(Strided(memory, 1<<10, 37, 101))} {
		for range 3 * trialBytes / least {
			size, offset, start := least+random.IntN(least), random.IntN(least), 64*random.IntN(9)+random.IntN(16)/15
			want := bytes.Clone(ring)
			b.Pack(want[start:][:size], offset)
			c.Pack(b, ring[start:][:size], offset)
			if !bytes.Equal(ring, want) {
				t.Fatalf("%d bytes from %d on differ, in turn %d", size, offset, c.fragments)
			}
		}
		c.Restart()
	}
}

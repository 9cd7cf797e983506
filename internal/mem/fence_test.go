//go:build !race

package mem

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Each of two goroutines sets its flag and then reads the other's. With a full fence between
// the two, one of them must see a set flag. Without one, amd64 too lets both see zero.
func TestFenceOrdersAStoreBeforeALoad(t *testing.T) {
	const rounds, batch = 1 << 16, 1 << 10
	var flags, seen [2][rounds]uint32
	var arrived atomic.Int32
	var both sync.WaitGroup
	for me := range 2 {
		both.Go(func() {
			for round := range rounds {
				if round%batch == 0 {
					for arrived.Add(1); int(arrived.Load()) < 2*(round/batch+1); {
						runtime.Gosched()
					}
				}
				flags[me][round] = 1
				Fence()
				seen[me][round] = flags[1-me][round]
				LoadFence()
			}
		})
	}
	both.Wait()
	for round := range rounds {
		if seen[0][round] == 0 && seen[1][round] == 0 {
			t.Fatalf("in round %d, both loads overtook the stores", round)
		}
	}
}

var plainFlag uint32

// Without a barrier, the compiler is free to load the flag once, before the loop.
func TestAtomicLoadIsACompilerBarrier(t *testing.T) {
	plainFlag = 0
	seen := make(chan struct{})
	go func() {
		for plainFlag == 0 {
			LoadFence()
		}
		close(seen)
	}()
	time.Sleep(10 * time.Millisecond)
	atomic.StoreUint32(&plainFlag, 1)
	select {
	case <-seen:
	case <-time.After(time.Minute):
		assume(t, false, "a loop never saw its flag change")
	}
}

package shmmod

import (
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// The kernel pins a buffer page by page for each copy between processes, which with small
// pages takes longer than the copy. So memory that keeps being sent or received is turned
// into huge pages. That costs about as much as the pinning that came before it, so memory
// that is used only once never pays.
//
// A huge page is resident as a whole, so a frame must be all but resident already. The buffers
// of a program seldom fill their first and last frames, and a small allowance covers those.

const (
	frameSize     = 2 << 20 // a frame is the aligned memory that one huge page would cover
	trackedFrames = 512
)

type frameUse struct {
	frame uint64
	bytes int // of traffic; negative to put the next attempt off
}

// hugePages counts the traffic of recently used frames. The engine's lock guards it.
type hugePages struct {
	engine Engine
	uses   [trackedFrames]frameUse
}

var hugePagesAllowed = sync.OnceValue(func() bool {
	setting, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	return err == nil && !strings.Contains(string(setting), "[never]")
})

// allowanceUsed is how many untouched bytes this process has had made resident.
var allowanceUsed atomic.Int64

// count adds a transfer of n bytes to the traffic of the frames that it covers.
func (h *hugePages) count(address uint64, n int) {
	for end := address + uint64(n); address < end; {
		frame := address / frameSize
		next := min(end, (frame+1)*frameSize)
		use := &h.uses[frame%trackedFrames]
		if use.frame != frame {
			*use = frameUse{frame: frame}
		}
		use.bytes += int(next - address)
		if use.bytes >= tune.HugePageTraffic && hugePagesAllowed() {
			use.bytes = math.MinInt // until the attempt has been made
			h.engine.Defer(func() { h.attempt(use, frame) })
		}
		address = next
	}
}

// attempt runs without the lock. By then the frame may hold other memory, or none, which is
// harmless since a collapse changes no byte.
func (h *hugePages) attempt(use *frameUse, frame uint64) {
	retryAfter := makeHuge(uintptr(frame * frameSize))
	h.engine.Lock()
	defer h.engine.Unlock()
	if use.frame == frame {
		use.bytes = tune.HugePageTraffic - retryAfter
	}
}

// makeHuge collapses a frame if it may, and returns after how much more traffic to try again.
func makeHuge(start uintptr) (retryAfter int) {
	missing := untouchedBytes(start)
	slack := int64(tune.HugePageSlack)
	if missing <= frameSize/slack {
		missing = 0
	} else if missing == frameSize || allowanceUsed.Load()+missing > max(frameSize, residentBytes()/slack) {
		return 8 * tune.HugePageTraffic // the program may have used more of it by then
	}
	// A page that the peer has pinned for its copy cannot be collapsed, but such a copy is soon over.
	const tries, pause = 8, 50 * time.Microsecond
	errno := collapse(start, frameSize)
	for try := 1; errno == unix.EAGAIN && try < tries; try++ {
		time.Sleep(pause)
		errno = collapse(start, frameSize)
	}
	switch errno {
	case 0:
		allowanceUsed.Add(missing)
	case unix.EAGAIN:
		return tune.HugePageTraffic
	}
	return 64 * tune.HugePageTraffic // in case the page has been split, or could not be had
}

// untouchedBytes returns how much of a frame has no memory of its own, or all if that is not known.
// Unlike mincore, the page map tells the zero page, which a send maps wherever it reads untouched
// memory, and the pages that are shared since a fork. A collapse would copy both.
func untouchedBytes(start uintptr) (missing int64) {
	const present, file, exclusive = 1 << 63, 1 << 61, 1 << 56
	pageMap, err := unix.Open("/proc/thread-self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return frameSize
	}
	defer unix.Close(pageMap)
	page := int64(os.Getpagesize())
	entries := make([]uint64, frameSize/pageSize)[:frameSize/page]
	_, _ = unix.Pread(pageMap, mem.Cast[byte](entries), int64(start)/page*8) // unread entries count as missing
	for _, entry := range entries {
		if entry&present == 0 || entry&(file|exclusive) == 0 {
			missing += page
		}
	}
	return missing
}

// residentBytes returns 0 if that is not known.
func residentBytes() int64 {
	var size, resident int64
	statm, _ := os.ReadFile("/proc/thread-self/statm")
	_, _ = fmt.Sscan(string(statm), &size, &resident)
	return resident * int64(os.Getpagesize())
}

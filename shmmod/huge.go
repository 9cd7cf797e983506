package shmmod

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// The kernel pins a buffer page by page for each copy between processes, which with small
// pages takes longer than the copy. So memory that keeps being sent or received is turned
// into huge pages. That costs about as much as the pinning that came before it, so memory
// that is used only once never pays.
//
// A huge page is resident as a whole, so a frame must be all but resident already. The buffers
// of a program seldom fill their first and last frames, and a small allowance covers those.

const (
	frameSize    = 2 << 20
	collapseAt   = 3 * frameSize // bytes moved through one frame
	trackedSlots = 512
	// One part in so many of a frame may be missing. The allowance is as much of all that the
	// process has resident, or one frame if that is more.
	slackDivisor = 64
)

type frameUse struct {
	frame uint64
	bytes int
}

// hugePages counts the traffic of recently used frames.
type hugePages [trackedSlots]frameUse

var hugePagesAllowed = sync.OnceValue(func() bool {
	setting, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	return err == nil && !strings.Contains(string(setting), "[never]")
})

// allowanceUsed is how many untouched bytes this process has had made resident.
var allowanceUsed atomic.Int64

func (h *hugePages) note(address uint64, n int) {
	for end := address + uint64(n); address < end; {
		frame := address / frameSize
		next := min(end, (frame+1)*frameSize)
		use := &h[frame%trackedSlots]
		if use.frame != frame {
			*use = frameUse{frame: frame}
		}
		if use.bytes += int(next - address); use.bytes >= collapseAt && hugePagesAllowed() {
			use.bytes = collapseAt - makeHuge(uintptr(frame*frameSize))
		}
		address = next
	}
}

// makeHuge collapses a frame if it may, and returns after how much more traffic to try again.
func makeHuge(start uintptr) (retryAfter int) {
	missing := untouchedBytes(start)
	if missing <= frameSize/slackDivisor {
		missing = 0
	} else if allowanceUsed.Load()+missing > max(frameSize, residentBytes()/slackDivisor) || missing == frameSize {
		return 8 * collapseAt // the program may have used more of it by then
	}
	switch collapse(start, frameSize) {
	case 0:
		allowanceUsed.Add(missing)
	case unix.EAGAIN: // a copy had it pinned
		return collapseAt
	}
	return 64 * collapseAt // in case the page has been split, or could not be had
}

// untouchedBytes returns how much of a frame has no memory of its own, or all if that is not known.
// Unlike mincore, the page map tells the zero page, which a send maps wherever it reads untouched
// memory, and the pages that are shared since a fork. A collapse would copy both.
func untouchedBytes(start uintptr) (missing int64) {
	const (
		entryBytes               = 8
		present, file, exclusive = 1 << 63, 1 << 61, 1 << 56
	)
	pageMap, err := unix.Open("/proc/thread-self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return frameSize
	}
	defer unix.Close(pageMap)
	var room [frameSize / pageSize * entryBytes]byte
	page := int64(os.Getpagesize())
	entries := room[:frameSize/page*entryBytes]
	if n, _ := unix.Pread(pageMap, entries, int64(start)/page*entryBytes); n != len(entries) {
		return frameSize
	}
	for ; len(entries) > 0; entries = entries[entryBytes:] {
		if entry := binary.NativeEndian.Uint64(entries); entry&present == 0 || entry&(file|exclusive) == 0 {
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

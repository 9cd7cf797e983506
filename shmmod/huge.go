package shmmod

import (
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// The kernel pins a buffer page by page for each copy between processes, which with small
// pages takes longer than the copy. So memory that keeps being sent or received is turned
// into huge pages. That changes nothing that a program can see, and costs about as much as
// the pinning that came before it, so memory that is used only once never pays.

const (
	frameSize    = 2 << 20
	collapseAt   = 3 * frameSize // bytes moved through one frame
	trackedSlots = 512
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

func (h *hugePages) note(address uint64, n int) {
	for end := address + uint64(n); address < end; {
		frame := address / frameSize
		next := min(end, (frame+1)*frameSize)
		use := &h[frame%trackedSlots]
		if use.frame != frame {
			*use = frameUse{frame: frame}
		}
		if use.bytes += int(next - address); use.bytes >= collapseAt && hugePagesAllowed() {
			// It is tried again much later, in case the page has been split or could not be had.
			use.bytes = -64 * collapseAt
			if collapse(uintptr(frame*frameSize), frameSize) == unix.EAGAIN { // a copy had it pinned
				use.bytes = 0
			}
		}
		address = next
	}
}

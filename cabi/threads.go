//go:build cgo

package cabi

import (
	"os"
	"slices"
	"strings"
	"time"
)

// awaitProgramThreads returns when only the library's threads are left. The kernel tells
// nobody of a thread's end, so it polls.
func awaitProgramThreads() {
	for pause := time.Millisecond; !onlyLibraryThreads(); pause = min(2*pause, 250*time.Millisecond) {
		time.Sleep(pause)
	}
}

// onlyLibraryThreads knows the library's threads by their signal mask. threads.c gives it to
// Go's, such as this one, and those of a fabric's library inherit it from them.
func onlyLibraryThreads() bool {
	_, ours := threadStatus("/proc/thread-self")
	all := threadIDs()
	if ours == "" || len(all) == 0 {
		return false
	}
	for _, id := range all {
		// A main thread that has ended is still listed, as a zombie.
		state, mask := threadStatus("/proc/self/task/" + id)
		if mask != ours && !strings.HasPrefix(state, "Z") {
			return false
		}
	}
	// Or a thread has started another since the listing.
	return slices.Equal(all, threadIDs())
}

func threadIDs() (ids []string) {
	entries, _ := os.ReadDir("/proc/self/task") // without a list, the next poll tries again
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

// threadStatus returns a thread's state and its blocked signals, or nothing if it has gone.
func threadStatus(dir string) (state, mask string) {
	status, _ := os.ReadFile(dir + "/status")
	field := func(name string) string {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	return field("State"), field("SigBlk")
}

package mem

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A RawSleeper lets one goroutine sleep without giving up its P: it waits on a futex in a raw
// system call, of which the scheduler hears nothing. The runtime's preemption signal ends the
// sleep, so a garbage collection does not wait for it.
type RawSleeper struct{ asleep atomic.Uint32 }

const futexWait, futexWake = 128, 129 // within one process

// Sleep sleeps for at most the given time.
func (s *RawSleeper) Sleep(limit time.Duration) {
	timeout := unix.NsecToTimespec(int64(limit))
	s.asleep.Store(1)
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.asleep)), futexWait, 1,
		uintptr(unsafe.Pointer(&timeout)), 0, 0)
	s.asleep.Store(0)
}

// Wake ends a Sleep that is under way.
func (s *RawSleeper) Wake() {
	if s.asleep.CompareAndSwap(1, 0) {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.asleep)), futexWake, 1)
	}
}

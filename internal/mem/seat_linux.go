package mem

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Seat lets one goroutine sleep without giving up its P. The runtime's preemption
// signal ends the sleep, so a garbage collection does not wait for it.
type Seat struct{ taken atomic.Uint32 }

const futexWait, futexWake = 128, 129 // within one process

// Sit sleeps for at most the given time.
func (s *Seat) Sit(limit time.Duration) {
	timeout := unix.NsecToTimespec(int64(limit))
	s.taken.Store(1)
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.taken)), futexWait, 1, uintptr(unsafe.Pointer(&timeout)), 0, 0)
	s.taken.Store(0)
}

// Rise ends a Sit that is under way.
func (s *Seat) Rise() {
	if s.taken.CompareAndSwap(1, 0) {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.taken)), futexWake, 1)
	}
}

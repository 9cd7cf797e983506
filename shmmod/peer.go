package shmmod

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
)

// This file reads and writes another process's memory. Addresses leave Go's sight
// as integers, which is valid because the collector does not move heap objects (see
// package mem), and each transfer keeps its buffer alive until it is done.

// A memoryID lets a peer find our address space, and check that it has the right
// one: a pid means nothing in another pid namespace.
type memoryID struct {
	PID          int32
	TokenAddress uint64
	Token        uint64
	Heap         uint64
}

// expose returns the address at which the peer finds buf, or its key in the heap.
func (t *Transport) expose(buf []byte) uint64 {
	if key, ok := keyInHeap(buf); ok {
		return key
	}
	address := uint64(mem.AddressOf(buf))
	t.huge.count(address, len(buf))
	return address
}

// peerMemory is the address space of a peer.
type peerMemory struct {
	memoryID
	probed, denied bool // guarded by the engine's lock
	pidfd          int  // once probed; -1 if there is none
	// These belong to the goroutine that is copying.
	trustedUntil time.Duration
	heap         Segment
}

// reachable reports whether the kernel lets this process read and write the peer's memory.
func (p *peerMemory) reachable() bool {
	if !p.probed {
		p.probed = true
		p.pidfd = openProcess(int(p.PID))
		var token uint64
		probe := []chunk{{local: mem.BytesOf(&token), remote: p.TokenAddress}}
		p.denied = p.pidfd < 0 || p.copy(probe, false, spin.Clock()) != 0 || token != p.Token
	}
	return !p.denied
}

// alive reports whether the peer may still be in the middle of a copy.
func (p *peerMemory) alive() bool {
	p.reachable() // which opens the pidfd
	if p.pidfd < 0 {
		return unix.Kill(int(p.PID), 0) == nil
	}
	exited, err := unix.Poll([]unix.PollFd{{Fd: int32(p.pidfd), Events: unix.POLLIN}}, 0)
	return err != nil || exited == 0
}

// copy moves the chunks to or from the peer. It fails with ESRCH if the peer has exited, with EFAULT if
// these pages cannot be had though others may, and with EPERM if the kernel forbids all copies.
func (p *peerMemory) copy(chunks []chunk, write bool, now time.Duration) unix.Errno {
	if chunks[0].remote&heapKey != 0 {
		return p.copyHeap(chunks[0].local, chunks[0].remote, write)
	}
	// A dead peer's pid may be another process's by now. Asking narrows that risk, but cannot end it.
	if now >= p.trustedUntil {
		if !p.alive() {
			return unix.ESRCH
		}
		p.trustedUntil = now + tune.ShmAliveCheck
	}
	switch complete, errno := copyAcross(p.PID, chunks, write); {
	case errno == unix.ESRCH && !p.alive(): // one that lives on without its main thread is denied, below
		return unix.ESRCH
	case errno == unix.EFAULT, errno == 0 && !complete:
		return unix.EFAULT
	case errno != 0:
		return unix.EPERM
	}
	return 0
}

func (p *peerMemory) close() {
	if p.probed && p.pidfd >= 0 {
		unix.Close(p.pidfd)
	}
	p.heap.Unmap()
}

package shmmod

import (
	"errors"
	"math/rand/v2"
	"os"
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

// localMemory is this address space, as peers see it.
type localMemory struct {
	token *uint64
	huge  hugePages
}

func newLocalMemory(engine Engine) localMemory {
	return localMemory{token: new(rand.Uint64()), huge: hugePages{engine: engine}}
}

func (m *localMemory) id() memoryID {
	return memoryID{int32(os.Getpid()), uint64(mem.Address(mem.PointerTo(m.token))), *m.token, heapID}
}

// expose returns the address at which the peer finds buf, or its key in the heap.
func (m *localMemory) expose(buf []byte) uint64 {
	if key, ok := keyInHeap(buf); ok {
		return key
	}
	address := uint64(mem.AddressOf(buf))
	m.huge.count(address, len(buf))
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

var (
	errPeerGone = errors.New("the peer has exited")
	errDenied   = errors.New("the kernel forbids copies to and from the peer")
)

// reachable reports whether the kernel lets this process read and write the peer's memory.
func (p *peerMemory) reachable() bool {
	if !p.probed {
		p.probed = true
		var token uint64
		var err error
		if p.pidfd, err = openProcess(int(p.PID)); err != nil {
			p.pidfd = -1
		}
		found := err == nil && p.copy([]chunk{{local: mem.BytesOf(&token), remote: p.TokenAddress}}, false) == nil
		p.denied = !found || token != p.Token
	}
	return !p.denied
}

// alive reports whether the peer may still be in the middle of a copy.
func (p *peerMemory) alive() bool {
	p.reachable() // which opens the pidfd
	if p.pidfd < 0 {
		return unix.Kill(int(p.PID), 0) == nil
	}
	return running(p.pidfd)
}

// copy moves the chunks to or from the peer.
func (p *peerMemory) copy(chunks []chunk, write bool) error {
	if chunks[0].remote&heapKey != 0 {
		return p.copyHeap(chunks[0].local, chunks[0].remote, write)
	}
	// A dead peer's pid may be another process's by now. Asking narrows that risk, but cannot end it.
	if now := spin.Clock(); now >= p.trustedUntil {
		if !p.alive() {
			return errPeerGone
		}
		p.trustedUntil = now + tune.ShmAliveCheck
	}
	switch complete, errno := copyAcross(p.PID, chunks, write); {
	case errno == unix.ESRCH && !p.alive(): // one that lives on without its main thread is denied, below
		return errPeerGone
	case errno == unix.EFAULT, errno == 0 && !complete:
		return unix.EFAULT // these pages cannot be pinned; others may be
	case errno != 0:
		return errDenied
	}
	return nil
}

func (p *peerMemory) close() {
	if p.probed && p.pidfd >= 0 {
		unix.Close(p.pidfd)
	}
	p.heap.Unmap()
}

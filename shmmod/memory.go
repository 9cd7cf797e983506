package shmmod

import (
	"errors"
	"math/rand/v2"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/spin"
)

// This file reads and writes another process's memory. Addresses leave Go's sight
// as integers, which is valid because the collector does not move heap objects,
// and each transfer keeps its buffer alive until it is done.

// A memoryID lets a peer find our address space, and check that it has the right
// one: a pid means nothing in another pid namespace.
type memoryID struct {
	PID          int32
	TokenAddress uint64
	Token        uint64
	Heap         uint64
}

type localMemory struct {
	token *uint64
	huge  *hugePages
}

func newLocalMemory() localMemory { return localMemory{token: new(rand.Uint64())} }

func (m *localMemory) id() memoryID {
	return memoryID{int32(os.Getpid()), uint64(uintptr(unsafe.Pointer(m.token))), *m.token, heapID}
}

// expose returns the address at which the peer finds buf, or its key in the heap.
func (m *localMemory) expose(buf []byte) uint64 {
	if key, ok := keyInHeap(buf); ok {
		return key
	}
	address := uint64(uintptr(unsafe.Pointer(unsafe.SliceData(buf))))
	if m.huge == nil {
		m.huge = new(hugePages)
	}
	m.huge.note(address, len(buf))
	return address
}

type peerMemory struct {
	memoryID
	probed, denied bool
	pidfd          int // once probed; -1 if there is none
	trustedUntil   time.Duration
	heap           Segment
}

var errPeerGone = errors.New("the peer has exited")

// reachable reports whether the kernel lets us at the peer's memory.
func (p *peerMemory) reachable() bool {
	if !p.probed {
		p.probed = true
		var token uint64
		var err error
		if p.pidfd, err = openProcess(int(p.PID)); err != nil {
			p.pidfd = -1
		}
		found := err == nil && p.copy([]piece{{local: unsafe.Slice((*byte)(unsafe.Pointer(&token)), 8), address: p.TokenAddress}}, false) == nil
		p.denied = !found || token != p.Token
	}
	return !p.denied
}

// alive reports whether the peer may still be in the middle of a copy.
func (p *peerMemory) alive() bool {
	if p.reachable(); p.pidfd < 0 {
		return unix.Kill(int(p.PID), 0) == nil
	}
	return running(p.pidfd)
}

// copy moves the pieces to or from the peer.
func (p *peerMemory) copy(pieces []piece, write bool) error {
	if pieces[0].address&heapKey != 0 {
		return p.copyHeap(pieces[0].local, pieces[0].address, write)
	}
	// A dead peer's pid may be another process's by now. Asking before every chunk would
	// cost a third of a small transfer, and leave a gap all the same.
	if now := spin.Clock(); now >= p.trustedUntil {
		if !p.alive() {
			return errPeerGone
		}
		p.trustedUntil = now + time.Millisecond
	}
	switch complete, errno := copyAcross(p.PID, pieces, write); {
	case errno == unix.ESRCH && !p.alive(): // one that lives on without its main thread is denied, below
		return errPeerGone
	case errno == unix.EFAULT, errno == 0 && !complete:
		return unix.EFAULT // these pages cannot be pinned; others may be
	case errno != 0:
		p.denied = true
		return errno
	}
	return nil
}

func (p *peerMemory) close() {
	if p.probed && p.pidfd >= 0 {
		unix.Close(p.pidfd)
	}
	p.heap.Unmap()
	p.probed, p.denied, p.pidfd, p.heap = true, true, -1, nil
}

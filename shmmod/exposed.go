package shmmod

import (
	"math/rand/v2"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
)

// This file reaches memory that another process has exposed for a long time, as in a window. It needs
// no link, and no descriptor for each peer, since it knows a process by its token alone.

// An Exposure tells other processes where to find some memory. It holds no pointers.
type Exposure struct {
	owner   memoryID
	address uint64
}

// processToken is in no other process's memory at the same address.
var processToken = rand.Uint64()

var thisProcess = memoryID{
	PID:          int32(os.Getpid()),
	TokenAddress: uint64(mem.Address(mem.PointerTo(&processToken))),
	Token:        processToken,
}

// Expose describes the memory at base, which the caller keeps alive.
func Expose(base mem.Pointer) Exposure { return Exposure{thisProcess, uint64(mem.Address(base))} }

// A Remote is another process's exposed memory. Its methods are safe from any goroutine.
type Remote struct {
	Exposure
	trustedUntil atomic.Int64 // a time of spin.Clock
	unreachable  atomic.Bool
}

// Aim makes r stand for other memory. No other call on r may be running.
func (r *Remote) Aim(e Exposure) {
	if e.owner != r.owner {
		r.trustedUntil.Store(0)
		r.unreachable.Store(false)
	}
	r.Exposure = e
}

// identify reads the owner's token. EFAULT means that the pid is another program's.
func (r *Remote) identify() unix.Errno {
	var token uint64
	probe := []chunk{{local: mem.BytesOf(&token), remote: r.owner.TokenAddress}}
	_, errno := copyAcross(r.owner.PID, probe, false)
	if errno == 0 && token != r.owner.Token {
		return unix.EFAULT
	}
	return errno
}

// Copy moves bytes between local and an offset in the remote memory, in one system call that cannot be
// preempted. It returns false, perhaps having moved some, if the kernel refuses or the owner has gone.
func (r *Remote) Copy(local []byte, offset int, write bool) bool {
	// A dead owner's pid may be another process's by now; see [tune.ShmAliveCheck].
	if now := spin.Clock(); int64(now) >= r.trustedUntil.Load() {
		if r.unreachable.Load() || r.identify() != 0 {
			r.unreachable.Store(true)
			return false
		}
		r.trustedUntil.Store(int64(now + tune.ShmAliveCheck))
	}
	whole := []chunk{{local: local, remote: r.address + uint64(offset)}}
	complete, errno := copyAcross(r.owner.PID, whole, write)
	return complete && errno == 0
}

// OwnerLives returns false only if the owner can be in the middle of no copy of its own.
func (r *Remote) OwnerLives() bool {
	if errno := r.identify(); errno == 0 || errno == unix.EFAULT {
		return errno == 0
	}
	// The kernel does not show its memory, as for a process that has lost only its main thread.
	process := peerMemory{memoryID: r.owner}
	defer process.close()
	return process.alive()
}

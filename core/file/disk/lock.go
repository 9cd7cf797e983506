package disk

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/core/file/view"
)

// A sieving write reads the gaps between its pieces and writes them back, which would undo what
// another process writes to a gap meanwhile. So it is safe only while every writer locks the bytes
// that it writes. Locks are costly, and ranks take them only while some rank's view has gaps.
//
// Writers tell each other what they do by shared locks on two bytes that no file reaches. That also
// works between programs that have opened the file separately:
//
//   - A process that writes without locks holds unlockedWriterByte. While any does, nobody sieves.
//   - A process holds sievingByte during a sieving write. A new unlocked writer waits for those to end.
const (
	unlockedWriterByte = math.MaxInt64 - 1
	sievingByte        = math.MaxInt64 - 2
)

// A descriptor is an open file and the state of its fcntl locks.
type descriptor struct {
	file               *os.File
	fd                 int
	readable, writable bool

	hasLocks       bool // the file system grants locks
	locksAreGlobal bool // and every host sees them
	probe          int  // the byte that LockProbe holds, or 0

	mu         Mutex // the kernel's locks do not tell goroutines apart
	lockWrites atomic.Bool
	// unflagged is set while this process writes without locks, but another program's lock on the
	// whole file has kept it from taking unlockedWriterByte.
	unflagged atomic.Bool
}

// A Mutex is one whose wait ends with a context. Make it with a capacity of 1.
type Mutex chan struct{}

// Lock takes the mutex, unless it returns the context's error.
func (m Mutex) Lock(ctx context.Context) error {
	select {
	case m <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Unlock releases the mutex.
func (m Mutex) Unlock() { <-m }

// startLocking starts out as a writer without locks, since the first view has no gaps.
func (d *descriptor) startLocking(ctx context.Context) {
	_, err := d.holderOf(0)
	d.hasLocks = err == nil
	d.mu = make(Mutex, 1)
	d.lockWrites.Store(d.writable && d.hasLocks)
	d.AllowSieving(ctx, false)
}

// fcntl makes a call about a lock on the bytes from start up to end, and returns the lock
// that the kernel reports. It never waits for another's lock.
func (d *descriptor) fcntl(command int, kind int16, start, end int) (unix.Flock_t, error) {
	for {
		lock := unix.Flock_t{Type: kind, Start: int64(start), Len: int64(end - start)}
		if err := unix.FcntlFlock(uintptr(d.fd), command, &lock); !errors.Is(err, unix.EINTR) {
			return lock, d.failed("lock", err)
		}
	}
}

func isContended(err error) bool {
	return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES)
}

// holderOf returns a lock that another descriptor holds on a byte, or one of the type F_UNLCK.
func (d *descriptor) holderOf(at int) (unix.Flock_t, error) {
	return d.fcntl(testLock, unix.F_WRLCK, at, at+1)
}

func (d *descriptor) lockByte(kind int16, at int) error {
	_, err := d.fcntl(setLock, kind, at, at+1)
	return err
}

// unlockByte ignores a failure. At worst, the lock goes with the descriptor.
func (d *descriptor) unlockByte(at int) { _ = d.lockByte(unix.F_UNLCK, at) }

// LockProbe locks a byte for other ranks to look for, and returns its offset. It returns 0 if the file
// is only read, or has no locks. The byte is one of so many that two openings of a file do not collide.
func (d *descriptor) LockProbe() int {
	at := view.MaxOffset + 1 + rand.N(sievingByte-view.MaxOffset-1)
	if d.writable && d.hasLocks && d.lockByte(unix.F_WRLCK, at) == nil {
		d.probe = at
	}
	return d.probe
}

// UnlockProbe undoes LockProbe, once all ranks have looked.
func (d *descriptor) UnlockProbe() {
	if d.probe != 0 {
		d.unlockByte(d.probe)
	}
}

// seesProbe reports whether the probe is this descriptor's own, or shows here as another's lock.
func (d *descriptor) seesProbe(probe int) bool {
	if probe == 0 || !d.hasLocks {
		return false
	}
	lock, err := d.holderOf(probe)
	return probe == d.probe || err == nil && lock.Type == unix.F_WRLCK && lock.Start == int64(probe)
}

// AllowSieving says whether any rank's view has gaps. If so, writes lock their bytes from now on, unless
// nobody can sieve anyway. A process that cannot flag itself as an unlocked writer goes on locking.
func (d *descriptor) AllowSieving(ctx context.Context, on bool) {
	on = on && d.locksAreGlobal
	unchanged := on == d.lockWrites.Load() && !d.unflagged.Load()
	if !d.readable || !d.writable || !d.hasLocks || unchanged || d.mu.Lock(ctx) != nil {
		return
	}
	defer d.mu.Unlock()
	if on {
		d.lockWrites.Store(true)
		d.unflagged.Store(false)
		d.unlockByte(unlockedWriterByte)
		return
	}
	err := d.lockByte(unix.F_RDLCK, unlockedWriterByte)
	// A lock that is in the way covers the whole file, and so keeps everybody from sieving too.
	blocked := isContended(err)
	if err == nil {
		err = retry(ctx, d.nobodySieves)
	}
	d.lockWrites.Store(err != nil && !blocked)
	d.unflagged.Store(blocked)
}

// nobodySieves only looks, so that ranks which open a file together do not queue for a lock.
func (d *descriptor) nobodySieves() (bool, error) {
	lock, err := d.holderOf(sievingByte)
	return err != nil || lock.Type == unix.F_UNLCK || lock.Start != sievingByte, err
}

// withRange calls transfer with a lock on the bytes from start up to end.
func (d *descriptor) withRange(
	ctx context.Context, write bool, start, end int, transfer func() (int, error),
) (int, error) {
	if err := d.mu.Lock(ctx); err != nil {
		return 0, err
	}
	defer d.mu.Unlock()
	kind := int16(unix.F_RDLCK)
	if write {
		kind = unix.F_WRLCK
	}
	err := retry(ctx, func() (bool, error) {
		_, err := d.fcntl(setLock, kind, start, end)
		return !isContended(err), err
	})
	if err != nil {
		return 0, err
	}
	moved, err := transfer()
	_, unlocking := d.fcntl(setLock, unix.F_UNLCK, start, end)
	return moved, errors.Join(err, unlocking)
}

// beginSieving reports whether the gaps within a locked range may be written back. If so,
// endSieving must follow.
func (d *descriptor) beginSieving() bool {
	// Only the second look at the other writers counts. The first spares a new unlocked writer from
	// waiting for sieving writes that would be given up anyway.
	possible := d.locksAreGlobal && d.readable && d.lockWrites.Load()
	if !possible || !d.allWritersLock() || d.lockByte(unix.F_RDLCK, sievingByte) != nil {
		return false
	}
	safe := d.allWritersLock()
	if !safe {
		d.endSieving()
	}
	return safe
}

func (d *descriptor) allWritersLock() bool {
	lock, err := d.holderOf(unlockedWriterByte)
	return err == nil && lock.Type == unix.F_UNLCK
}

func (d *descriptor) endSieving() { d.unlockByte(sievingByte) }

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

// locks owns the fcntl locks of a descriptor.
type locks struct {
	file          *os.File
	fd            uintptr
	available     bool // the file system grants locks
	reachAllHosts bool // and every host sees them
	readWrite     bool // the descriptor can take both kinds, and can sieve
	writable      bool
	probe         int // the byte that lockProbe holds, or 0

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

// init starts out as a writer without locks, since the first view has no gaps.
func (l *locks) init(ctx context.Context, file *os.File, readable, writable bool) {
	l.file, l.fd, l.mu = file, file.Fd(), make(Mutex, 1)
	_, err := l.holderOf(0)
	l.available, l.readWrite, l.writable = err == nil, readable && writable, writable
	l.lockWrites.Store(writable && l.available)
	l.setLockWrites(ctx, false)
}

// fcntl makes a call about a lock on the bytes from start up to end, and returns the lock
// that the kernel reports. It never waits for another's lock.
func (l *locks) fcntl(command int, kind int16, start, end int) (unix.Flock_t, error) {
	for {
		lock := unix.Flock_t{Type: kind, Start: int64(start), Len: int64(end - start)}
		if err := unix.FcntlFlock(l.fd, command, &lock); !errors.Is(err, unix.EINTR) {
			return lock, failed(l.file, "lock", err)
		}
	}
}

func isContended(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) }

// holderOf returns a lock that another descriptor holds on a byte, or one of the type F_UNLCK.
func (l *locks) holderOf(at int) (unix.Flock_t, error) {
	return l.fcntl(testLock, unix.F_WRLCK, at, at+1)
}

func (l *locks) lockByte(kind int16, at int) error {
	_, err := l.fcntl(setLock, kind, at, at+1)
	return err
}

// unlockByte ignores a failure. At worst, the lock goes with the descriptor.
func (l *locks) unlockByte(at int) { _ = l.lockByte(unix.F_UNLCK, at) }

// lockProbe picks its byte at random, from so many that two openings of a file do not collide.
func (l *locks) lockProbe() int {
	at := view.MaxOffset + 1 + rand.N(sievingByte-view.MaxOffset-1)
	if l.writable && l.available && l.lockByte(unix.F_WRLCK, at) == nil {
		l.probe = at
	}
	return l.probe
}

func (l *locks) unlockProbe() {
	if l.probe != 0 {
		l.unlockByte(l.probe)
	}
}

// sees reports whether the probe is this descriptor's own, or shows here as another's lock.
func (l *locks) sees(probe int) bool {
	if probe == 0 || !l.available || probe == l.probe {
		return probe != 0 && l.available
	}
	lock, err := l.holderOf(probe)
	return err == nil && lock.Type == unix.F_WRLCK && lock.Start == int64(probe)
}

// setLockWrites says whether writes lock their bytes from now on. There is no point where nobody can
// sieve. A process that cannot flag itself as an unlocked writer goes on locking, which is safe.
func (l *locks) setLockWrites(ctx context.Context, on bool) {
	on = on && l.reachAllHosts
	unchanged := on == l.lockWrites.Load() && !l.unflagged.Load()
	if !l.readWrite || !l.available || unchanged || l.mu.Lock(ctx) != nil {
		return
	}
	defer l.mu.Unlock()
	if on {
		l.lockWrites.Store(true)
		l.unflagged.Store(false)
		l.unlockByte(unlockedWriterByte)
		return
	}
	err := l.lockByte(unix.F_RDLCK, unlockedWriterByte)
	// A lock that is in the way covers the whole file, and so keeps everybody from sieving too.
	blocked := isContended(err)
	if err == nil {
		err = retry(ctx, l.nobodySieves)
	}
	l.lockWrites.Store(err != nil && !blocked)
	l.unflagged.Store(blocked)
}

// nobodySieves only looks, so that ranks which open a file together do not queue for a lock.
func (l *locks) nobodySieves() (bool, error) {
	lock, err := l.holderOf(sievingByte)
	return err != nil || lock.Type == unix.F_UNLCK || lock.Start != sievingByte, err
}

// withRange calls transfer with a lock on the bytes from start up to end.
func (l *locks) withRange(ctx context.Context, write bool, start, end int, transfer func() (int, error)) (int, error) {
	if err := l.mu.Lock(ctx); err != nil {
		return 0, err
	}
	defer l.mu.Unlock()
	kind := int16(unix.F_RDLCK)
	if write {
		kind = unix.F_WRLCK
	}
	err := retry(ctx, func() (bool, error) {
		_, err := l.fcntl(setLock, kind, start, end)
		return !isContended(err), err
	})
	if err != nil {
		return 0, err
	}
	moved, err := transfer()
	_, unlocking := l.fcntl(setLock, unix.F_UNLCK, start, end)
	return moved, errors.Join(err, unlocking)
}

// beginSieving reports whether the gaps within a locked range may be written back. If so,
// endSieving must follow.
func (l *locks) beginSieving() bool {
	// Only the second look at the other writers counts. The first spares a new unlocked writer from
	// waiting for sieving writes that would be given up anyway.
	if !l.reachAllHosts || !l.readWrite || !l.lockWrites.Load() || !l.allWritersLock() || l.lockByte(unix.F_RDLCK, sievingByte) != nil {
		return false
	}
	safe := l.allWritersLock()
	if !safe {
		l.endSieving()
	}
	return safe
}

func (l *locks) allWritersLock() bool {
	lock, err := l.holderOf(unlockedWriterByte)
	return err == nil && lock.Type == unix.F_UNLCK
}

func (l *locks) endSieving() { l.unlockByte(sievingByte) }

package file

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Writing small pieces with one call means reading the gaps between them and writing those
// back, which would undo another's write to a gap meanwhile. So while any rank's view has
// gaps, all are guarded: they lock what they write. Otherwise they lock nothing, and say so
// with a shared lock on a byte that no file reaches. While any process holds that, however it
// came to open the file, pieces are written one by one.
//
// All this needs every host to see the others' locks, and some file systems grant locks that
// hold on one host only. So at open, rank 0 locks a probe byte, and the others look for it.
const (
	unguardedByte = math.MaxInt64 - 1
	rewritingByte = math.MaxInt64 - 2 // locked by whoever is writing gaps back
	probeBytes    = 1 << 40           // below those two, and so many that openings do not collide
	maxOffset     = rewritingByte - probeBytes - 1
)

// locks is the state of a descriptor's fcntl locks.
type locks struct {
	hasLocks   bool // the file system grants them
	mayRewrite bool // and every host sees them
	guarded    atomic.Bool
	// unannounced is set while writes are unguarded, but another program's lock on the whole
	// file has kept this one from saying so.
	unannounced atomic.Bool
	locking     turn // the kernel's locks do not tell goroutines apart
}

// A turn is a mutex whose wait ends with a context.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }

func (d *disk) startLocking(ctx context.Context) {
	d.locking = newTurn()
	_, err := d.lockAt(0)
	d.hasLocks = err == nil
	if d.writable && d.hasLocks {
		d.guarded.Store(true)
		d.guard(ctx, false)
	}
}

// fcntl makes a call about a lock on the bytes from start up to end, and returns the lock
// that the kernel reports. It never waits for another's lock.
func (d *disk) fcntl(command int, kind int16, start, end int) (unix.Flock_t, error) {
	for {
		lock := unix.Flock_t{Type: kind, Start: int64(start), Len: int64(end - start)}
		if err := unix.FcntlFlock(d.fd, command, &lock); !errors.Is(err, unix.EINTR) {
			return lock, d.failed("lock", err)
		}
	}
}

func isContended(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) }

// lockAt returns a lock that another descriptor holds on a byte, or one of the type F_UNLCK.
func (d *disk) lockAt(at int) (unix.Flock_t, error) { return d.fcntl(testLock, unix.F_WRLCK, at, at+1) }

func (d *disk) lockByte(kind int16, at int) error {
	_, err := d.fcntl(setLock, kind, at, at+1)
	return err
}

func (d *disk) unlockByte(at int) {
	_ = d.lockByte(unix.F_UNLCK, at) // at worst, it goes with the descriptor
}

// takeProbe locks a byte for other ranks to look for, and returns it, or 0.
func (d *disk) takeProbe() int {
	at := maxOffset + 1 + rand.N(probeBytes)
	if !d.writable || !d.hasLocks || d.lockByte(unix.F_WRLCK, at) != nil {
		return 0
	}
	return at
}

func (d *disk) seesProbe(at int) bool {
	if at == 0 || !d.hasLocks {
		return false
	}
	lock, err := d.lockAt(at)
	return err == nil && lock.Type == unix.F_WRLCK && lock.Start == int64(at)
}

// guard says whether writes lock their bytes from now on. They need not where gaps are never
// written back. A rank that cannot announce that they do not, stays guarded, which is safe.
func (d *disk) guard(ctx context.Context, guarded bool) {
	guarded = guarded && d.mayRewrite
	if !d.writable || !d.readable || !d.hasLocks || guarded == d.guarded.Load() && !d.unannounced.Load() {
		return
	}
	if d.locking.take(ctx) != nil {
		return
	}
	defer d.locking.release()
	if guarded {
		d.guarded.Store(true)
		d.unannounced.Store(false)
		d.unlockByte(unguardedByte)
		return
	}
	err := d.lockByte(unix.F_RDLCK, unguardedByte)
	// A lock that is in the way covers the whole file, and keeps everybody from rewriting.
	blocked := isContended(err)
	if err == nil {
		err = retry(ctx, d.rewritesHaveEnded)
	}
	d.guarded.Store(err != nil && !blocked)
	d.unannounced.Store(blocked)
}

// rewritesHaveEnded only looks, so that ranks which open a file together do not queue.
func (d *disk) rewritesHaveEnded() (bool, error) {
	lock, err := d.lockAt(rewritingByte)
	return err != nil || lock.Type == unix.F_UNLCK || lock.Start != rewritingByte, err
}

// locked calls f with a lock on the bytes from start up to end.
func (d *disk) locked(ctx context.Context, write bool, start, end int, f func() error) error {
	if err := d.locking.take(ctx); err != nil {
		return err
	}
	defer d.locking.release()
	kind := int16(unix.F_RDLCK)
	if write {
		kind = unix.F_WRLCK
	}
	if err := retry(ctx, func() (bool, error) {
		_, err := d.fcntl(setLock, kind, start, end)
		return !isContended(err), err
	}); err != nil {
		return err
	}
	err := f()
	_, unlocking := d.fcntl(setLock, unix.F_UNLCK, start, end)
	return errors.Join(err, unlocking)
}

// beginRewrite reports whether the gaps within a locked range may be written back. If so,
// endRewrite must follow.
func (d *disk) beginRewrite() bool {
	// The first look spares those who wait for rewrites to end; only the second counts.
	if !d.mayRewrite || !d.readable || !d.guarded.Load() || !d.allAreGuarded() {
		return false
	}
	if d.lockByte(unix.F_RDLCK, rewritingByte) != nil {
		return false
	}
	if !d.allAreGuarded() {
		d.endRewrite()
		return false
	}
	return true
}

func (d *disk) allAreGuarded() bool {
	lock, err := d.lockAt(unguardedByte)
	return err == nil && lock.Type == unix.F_UNLCK
}

func (d *disk) endRewrite() { d.unlockByte(rewritingByte) }

package file

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/fault"
)

// Writing small pieces with one call means reading the gaps between them and writing those
// back, which would undo another's write to a gap meanwhile. So while any rank's view has
// gaps, all are guarded: they lock what they write. Otherwise they lock nothing, and say so
// with a shared lock on a byte that no file reaches. While any process holds that, however it
// came to open the file, pieces are written one by one.
const (
	unguardedByte = math.MaxInt64 - 1
	rewritingByte = math.MaxInt64 - 2 // locked by whoever is writing gaps back
	maxOffset     = math.MaxInt64 - 3
)

// A disk is this rank's descriptor of the file.
type disk struct {
	file *os.File
	fd   uintptr
	path string // absolute
	stat unix.Stat_t

	lockable bool // it is open for reading and writing, and the file system has locks
	guarded  atomic.Bool
	locking  sync.Mutex // the kernel's locks do not tell goroutines apart
}

func (d *disk) open(name string, flag int, perm fs.FileMode) (err error) {
	flag |= unix.O_NONBLOCK // or opening a pipe would wait for its other end
	writes := flag&unix.O_ACCMODE != os.O_RDONLY
	if writes {
		d.file, err = os.OpenFile(name, flag&^unix.O_ACCMODE|os.O_RDWR, perm)
		d.lockable = err == nil
	}
	if !writes || errors.Is(err, fs.ErrPermission) {
		d.file, err = os.OpenFile(name, flag, perm)
	}
	if err == nil {
		d.fd = d.file.Fd()
		d.path, err = filepath.Abs(name)
	}
	if err == nil {
		err = unix.Fstat(int(d.fd), &d.stat)
	}
	if kind := d.stat.Mode & unix.S_IFMT; err == nil && (kind == unix.S_IFDIR || kind == unix.S_IFIFO) {
		return fault.IO.Errorf("%s is a folder or a pipe", name)
	}
	if err == nil && writes {
		hasLocks := d.checkLocks() == nil
		d.lockable = d.lockable && hasLocks
		d.guarded.Store(hasLocks)
		d.guard(false)
	}
	return classify(err)
}

func (d *disk) close() error {
	if d.file == nil {
		return nil
	}
	return classify(d.file.Close())
}

func (d *disk) size() (int, error) {
	size, err := d.file.Seek(0, io.SeekEnd) // no access uses the descriptor's offset
	return int(size), classify(err)
}

func (d *disk) truncate(size int) error { return classify(d.file.Truncate(int64(size))) }

func (d *disk) preallocate(size int) error {
	// A signal may undo a whole call, so small steps keep a profiled program moving.
	const step = 64 << 20
	for at := 0; at < size; {
		switch err := allocate(int(d.fd), int64(at), int64(min(step, size-at))); {
		case err == nil:
			at += min(step, size-at)
		case !errors.Is(err, unix.EINTR):
			return classify(&fs.PathError{Op: "preallocate", Path: d.file.Name(), Err: err})
		}
	}
	return nil
}

// readAt reads less only at the end of the file, which is no error.
func (d *disk) readAt(p []byte, offset int) (int, error) {
	n, err := d.file.ReadAt(p, int64(offset))
	if errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, classify(err)
}

func (d *disk) writeAt(p []byte, offset int) (int, error) {
	n, err := d.file.WriteAt(p, int64(offset))
	return n, classify(err)
}

// fcntl makes a call about a lock on the bytes from start up to end, and returns the kind
// of lock that the kernel reports.
func (d *disk) fcntl(command int, kind int16, start, end int) (int16, error) {
	for {
		lock := unix.Flock_t{Type: kind, Start: int64(start), Len: int64(end - start)}
		switch err := unix.FcntlFlock(d.fd, command, &lock); {
		case err == nil:
			return lock.Type, nil
		case !errors.Is(err, unix.EINTR):
			return 0, classify(&fs.PathError{Op: "lock", Path: d.file.Name(), Err: err})
		}
	}
}

func (d *disk) checkLocks() error {
	_, err := d.fcntl(testLock, unix.F_WRLCK, 0, 1)
	return err
}

func (d *disk) unlockByte(at int) {
	_, _ = d.fcntl(setLock, unix.F_UNLCK, at, at+1) // at worst, it goes with the descriptor
}

// guard says whether writes lock their bytes from now on. A rank that cannot announce that
// they do not, stays guarded.
func (d *disk) guard(guarded bool) {
	d.locking.Lock()
	defer d.locking.Unlock()
	if !d.lockable || guarded == d.guarded.Load() {
		return
	}
	if guarded {
		d.guarded.Store(true)
		d.unlockByte(unguardedByte)
		return
	}
	_, err := d.fcntl(setLock, unix.F_RDLCK, unguardedByte, unguardedByte+1)
	if err == nil { // wait for those who looked before that
		_, err = d.fcntl(awaitLock, unix.F_WRLCK, rewritingByte, rewritingByte+1)
		d.unlockByte(rewritingByte)
	}
	// A lock that is in the way covers the whole file, and keeps everybody from rewriting.
	d.guarded.Store(err != nil && !errors.Is(err, unix.EAGAIN))
}

// locked calls f with a lock on the bytes from start up to end.
func (d *disk) locked(write bool, start, end int, f func() error) error {
	d.locking.Lock()
	defer d.locking.Unlock()
	kind := int16(unix.F_RDLCK)
	if write {
		kind = unix.F_WRLCK
	}
	if _, err := d.fcntl(awaitLock, kind, start, end); err != nil {
		return err
	}
	err := f()
	_, unlocking := d.fcntl(setLock, unix.F_UNLCK, start, end)
	return errors.Join(err, unlocking)
}

// beginRewrite reports whether the gaps within a locked range may be written back. If so,
// endRewrite must follow.
func (d *disk) beginRewrite() bool {
	if !d.lockable || !d.guarded.Load() {
		return false
	}
	if _, err := d.fcntl(setLock, unix.F_RDLCK, rewritingByte, rewritingByte+1); err != nil {
		return false
	}
	held, err := d.fcntl(testLock, unix.F_WRLCK, unguardedByte, unguardedByte+1)
	if err != nil || held != unix.F_UNLCK {
		d.endRewrite()
		return false
	}
	return true
}

func (d *disk) endRewrite() { d.unlockByte(rewritingByte) }

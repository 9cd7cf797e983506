package file

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/clofork"
	"github.com/methane/methane/internal/fault"
)

// A disk is this rank's descriptor of the file.
type disk struct {
	file     *os.File
	fd       uintptr
	path     string // absolute
	stat     unix.Stat_t
	system   unix.Statfs_t
	kind     kind
	writable bool
	readable bool
	locks
}

func (d *disk) open(ctx context.Context, name string, flag int, perm fs.FileMode) error {
	refreshPath(name)
	// EAGAIN means that another process has a lease on the file, and has now been asked for it.
	err := retry(ctx, func() (bool, error) {
		err := d.tryOpen(name, flag, perm)
		return !errors.Is(err, unix.EAGAIN), classify(err)
	})
	if err != nil {
		return err
	}
	d.fd = d.file.Fd()
	clofork.Set(int(d.fd))                 // or a child would keep its locks
	_ = unix.Fstatfs(int(d.fd), &d.system) // or it is of no known kind
	d.kind = kindOf(&d.system)
	if d.path, err = filepath.Abs(name); err != nil {
		return classify(err)
	}
	if err := d.refresh(); err != nil {
		return err
	}
	if err := unix.Fstat(int(d.fd), &d.stat); err != nil {
		return d.failed("stat", err)
	}
	if kind := d.stat.Mode & unix.S_IFMT; kind == unix.S_IFDIR || kind == unix.S_IFIFO {
		return fault.IO.Errorf("%s is a folder or a pipe", name)
	}
	d.startLocking(ctx)
	return nil
}

// tryOpen opens a file that is to be written for reading too, if it may, for the sake of gaps.
func (d *disk) tryOpen(name string, flag int, perm fs.FileMode) (err error) {
	flag |= unix.O_NONBLOCK // or opening a pipe would wait for its other end
	d.writable, d.readable = flag&unix.O_ACCMODE != os.O_RDONLY, true
	if d.writable {
		d.file, err = os.OpenFile(name, flag&^unix.O_ACCMODE|os.O_RDWR, perm)
		if !errors.Is(err, fs.ErrPermission) {
			return err
		}
		d.readable = false
	}
	d.file, err = os.OpenFile(name, flag, perm)
	return err
}

// retry calls try until that is done or ctx ends, with growing pauses. A system call that
// waited in its place could not be interrupted, and NFS would retry it after up to 30 s.
func retry(ctx context.Context, try func() (done bool, err error)) error {
	const first, longest = 20 * time.Microsecond, 20 * time.Millisecond
	for pause := first; ; pause = min(pause+pause/2, longest) {
		if done, err := try(); done {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		time.Sleep(pause/2 + rand.N(pause)) // at random, so that ranks fall out of step
	}
}

// failed words the result of a system call on the descriptor.
func (d *disk) failed(operation string, err error) error {
	if err == nil {
		return nil
	}
	return classify(&fs.PathError{Op: operation, Path: d.file.Name(), Err: err})
}

func (d *disk) close() error {
	if d.file == nil {
		return nil
	}
	return classify(d.file.Close())
}

func (d *disk) size() (int, error) {
	if err := d.refreshSize(); err != nil {
		return 0, err
	}
	size, err := d.file.Seek(0, io.SeekEnd) // no access uses the descriptor's offset
	return int(size), classify(err)
}

func (d *disk) sync() error {
	if d.writable {
		if err := d.file.Sync(); err != nil {
			return classify(err)
		}
	}
	return d.refresh()
}

func (d *disk) truncate(size int) error { return classify(d.file.Truncate(int64(size))) }

func (d *disk) preallocate(size int) error {
	// A signal may undo a whole call, so small steps keep a profiled program moving.
	const step = 64 << 20
	for at := 0; at < size; {
		switch err := allocate(int(d.fd), int64(at), int64(min(step, size-at))); {
		case err == nil:
			at += min(step, size-at)
		case errors.Is(err, errors.ErrUnsupported) && d.readable:
			return d.allocateByWriting(size)
		case !errors.Is(err, unix.EINTR):
			return d.failed("preallocate", err)
		}
	}
	return nil
}

// allocateByWriting is for a file system that cannot reserve space, such as NFS before 4.2.
// It writes the blocks that may have a hole, which reads as zeros.
func (d *disk) allocateByWriting(size int) error {
	const sector = 512
	room := make([]byte, min(size, blockBytes))
	for at := 0; at < size; at += blockBytes {
		block := room[:min(size-at, blockBytes)]
		n, err := d.readAt(block, at)
		if err != nil {
			return err
		}
		clear(block[n:])
		if n == len(block) && !bytes.Contains(block, zeros[:min(n, sector)]) {
			continue
		}
		if _, err := d.writeAt(block, at); err != nil {
			return err
		}
	}
	return nil
}

// readAt reads less only at the end of the file, which is no error.
func (d *disk) readAt(p []byte, offset int) (int, error) {
	n, err := d.file.ReadAt(p, int64(offset))
	if errors.Is(err, io.EOF) && d.kind == fuse { // which stops at the size that it remembers
		if err = d.refreshSize(); err != nil {
			return n, err
		}
		var more int
		more, err = d.file.ReadAt(p[n:], int64(offset+n))
		n += more
	}
	if errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, classify(err)
}

func (d *disk) writeAt(p []byte, offset int) (int, error) {
	n, err := d.file.WriteAt(p, int64(offset))
	return n, classify(err)
}

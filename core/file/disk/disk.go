// Package disk is one rank's descriptor of a file, and all that depends on the file system. It is
// what ADIO is to ROMIO, and sends no messages.
//
//	disk.go      opening, sizes, plain reads and writes
//	identity.go  what ranks compare after they have opened a file together
//	cache.go     clients of NFS and FUSE, which keep stale data
//	lock.go      fcntl locks, for atomic mode and data sieving
//	sieve.go     independent access, with data sieving
package disk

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
	"github.com/methane/methane/internal/tune"
)

// A Disk is an open file. After Open and Adapt, its methods are safe from any goroutine.
type Disk struct {
	Path string // absolute

	stat   unix.Stat_t
	system unix.Statfs_t
	kind   kind
	descriptor
}

// Open opens a file, with the flag of [os.OpenFile]. Close must follow, even after an error.
func (d *Disk) Open(ctx context.Context, name string, flag int, perm fs.FileMode) error {
	refreshPath(name)
	// EAGAIN means that another process has a lease on the file, and has now been asked for it.
	err := retry(ctx, func() (bool, error) {
		err := d.tryOpen(name, flag, perm)
		return !errors.Is(err, unix.EAGAIN), classify(err)
	})
	if err != nil {
		return err
	}
	d.fd = int(d.file.Fd())
	clofork.Set(d.fd)                 // or a child would keep its locks
	_ = unix.Fstatfs(d.fd, &d.system) // or it is of no known kind
	d.kind = kindOf(&d.system)
	d.Path, err = filepath.Abs(name)
	if err != nil {
		return classify(err)
	}
	if err := d.refresh(); err != nil {
		return err
	}
	if err := unix.Fstat(d.fd, &d.stat); err != nil {
		return d.failed("stat", err)
	}
	if kind := d.stat.Mode & unix.S_IFMT; kind == unix.S_IFDIR || kind == unix.S_IFIFO {
		return fault.IO.Errorf("%s is a folder or a pipe", name)
	}
	d.startLocking(ctx)
	return nil
}

// Join opens a file that another rank has just opened, and perhaps created, with the same flag.
func (d *Disk) Join(ctx context.Context, name string, flag int, perm fs.FileMode) error {
	flag &^= os.O_EXCL | os.O_TRUNC
	err := d.Open(ctx, name, flag&^os.O_CREATE, 0)
	// An NFS client remembers a missing name until the folder's time changes, and the
	// server's clock may be too coarse to show that. Only O_CREATE gets past.
	if errors.Is(err, fs.ErrNotExist) && flag&os.O_CREATE != 0 {
		if kind, _ := kindAt(filepath.Dir(name)); kind == nfs {
			return d.Open(ctx, name, flag, perm)
		}
	}
	return err
}

// tryOpen opens a file that is to be written for reading too, if it may, since data sieving reads.
func (d *Disk) tryOpen(name string, flag int, perm fs.FileMode) (err error) {
	flag |= unix.O_NONBLOCK // or opening a pipe would wait for its other end
	d.writable = flag&unix.O_ACCMODE != os.O_RDONLY
	d.readable = true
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
	for pause := tune.FileRetryMin; ; pause = min(pause+pause/2, tune.FileRetryMax) {
		if done, err := try(); done {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		time.Sleep(pause/2 + rand.N(pause)) // at random, so that ranks fall out of step
	}
}

// classify gives the error of a system call its class. The errno stays inside.
func classify(err error) error {
	if err == nil {
		return nil
	}
	class := fault.IO
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.ENOSPC, unix.EDQUOT, unix.EFBIG:
		class = fault.NoSpace
	case unix.ENOENT, unix.ENOTDIR:
		class = fault.NoFile
	case unix.EEXIST:
		class = fault.FileExists
	case unix.EACCES, unix.EPERM, unix.EROFS:
		class = fault.Permission
	case unix.EOPNOTSUPP, unix.ENOSYS, unix.ENOLCK:
		class = fault.Unsupported
	}
	return class.Errorf("%w", err)
}

// failed classifies the result of a system call on a descriptor.
func (d *descriptor) failed(operation string, err error) error {
	if err == nil {
		return nil
	}
	return classify(&fs.PathError{Op: operation, Path: d.file.Name(), Err: err})
}

// Delete removes a file.
func Delete(name string) error {
	refreshPath(name)
	if err := unix.Unlink(name); err != nil {
		return classify(&fs.PathError{Op: "remove", Path: name, Err: err})
	}
	return nil
}

// Close closes the descriptor, if there is one.
func (d *Disk) Close() error {
	if d.file == nil {
		return nil
	}
	return classify(d.file.Close())
}

// Size returns the length of the file, as the server knows it.
func (d *Disk) Size() (int, error) {
	if err := d.refreshSize(); err != nil {
		return 0, err
	}
	size, err := d.file.Seek(0, io.SeekEnd) // no access uses the descriptor's offset
	return int(size), classify(err)
}

// Sync takes this rank's writes to the storage, and drops what this host has cached.
func (d *Disk) Sync() error {
	if d.writable {
		if err := d.file.Sync(); err != nil {
			return classify(err)
		}
	}
	return d.refresh()
}

// Truncate cuts or extends the file.
func (d *Disk) Truncate(size int) error { return classify(d.file.Truncate(int64(size))) }

// Preallocate reserves space for the first size bytes, and extends a shorter file.
func (d *Disk) Preallocate(size int) error {
	for at := 0; at < size; {
		step := min(tune.FilePreallocateBytes, size-at)
		switch err := allocate(d.fd, int64(at), int64(step)); {
		case err == nil:
			at += step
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
func (d *Disk) allocateByWriting(size int) error {
	const sector = 512
	room := make([]byte, min(size, tune.FileBlockBytes))
	for at := 0; at < size; at += len(room) {
		block := room[:min(size-at, len(room))]
		n, err := d.ReadAt(block, at)
		if err != nil {
			return err
		}
		clear(block[n:])
		if n == len(block) && !bytes.Contains(block, make([]byte, min(n, sector))) {
			continue
		}
		if _, err := d.writeAt(block, at); err != nil {
			return err
		}
	}
	return nil
}

// ReadAt reads less only at the end of the file, which is no error.
func (d *Disk) ReadAt(p []byte, offset int) (int, error) {
	n, err := d.file.ReadAt(p, int64(offset))
	if errors.Is(err, io.EOF) && d.kind == fuse { // which stops at the size that it remembers
		if err := d.refreshSize(); err != nil {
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

func (d *Disk) writeAt(p []byte, offset int) (int, error) {
	n, err := d.file.WriteAt(p, int64(offset))
	return n, classify(err)
}

// Package file holds MPI's parallel files. It is untyped, and serves every front end.
//
// A file holds the program's bytes and nothing else. Each rank sees it through a view
// (view.go). An independent access gathers small pieces into one system call (sieve.go),
// and a collective one first trades them between ranks (twophase.go).
//
// A collective call that fails on one rank, for a bad argument or a full disk, fails on
// all, and the file stays usable.
package file

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/coll"
	"github.com/methane/methane/ch4/construct"
	"github.com/methane/methane/ch4/rma"
	"github.com/methane/methane/internal/fault"
)

// A Mode says how a file is opened. All ranks must give the same.
type Mode struct {
	// Flag is as for [os.OpenFile], except that O_APPEND only starts the pointers at the end.
	Flag          int
	Perm          fs.FileMode
	DeleteOnClose bool
	Sequential    bool // only the shared pointer is used
}

const knownFlags = unix.O_ACCMODE | os.O_CREATE | os.O_EXCL | os.O_TRUNC | os.O_APPEND | os.O_SYNC

func (m Mode) access() int { return m.Flag & unix.O_ACCMODE }

func (m Mode) check() error {
	switch {
	case m.Flag&^knownFlags != 0 || m.access() == unix.O_ACCMODE:
		return fault.Mode.Errorf("the flags are %#x", m.Flag)
	case m.access() == os.O_RDONLY && m.Flag&(os.O_CREATE|os.O_EXCL|os.O_TRUNC) != 0:
		return fault.Mode.Errorf("a file that is only read cannot be created or truncated")
	case m.access() == os.O_RDWR && m.Sequential:
		return fault.Mode.Errorf("a sequential file cannot be both read and written")
	}
	return nil
}

// A File is a file that the ranks of a communicator have open together. Its methods are
// safe from any goroutine.
type File struct {
	comm   *coll.Comm
	mode   Mode
	disk   disk
	shared *rma.Window // the shared pointer, at rank 0

	life    context.Context // of nonblocking accesses
	endLife context.CancelCauseFunc

	mu      sync.Mutex
	users   int           // calls and requests under way
	idle    chan struct{} // made by Close, and closed when there are no users
	view    *view
	pointer int // in bytes of the view
	atomic  bool
}

// Open opens a file, and is collective. A failure reaches every rank, and c stays usable.
// bad is a wrong argument that the front end has found.
func Open(ctx context.Context, c *coll.Comm, name string, mode Mode, bad error) (*File, error) {
	if c.IsInter() {
		return nil, fault.Arg.Errorf("a file needs an intracommunicator; merge this one first")
	}
	own, err := construct.Dup(ctx, c, "file")
	if err != nil {
		return nil, err
	}
	f := &File{comm: coll.New(own, false), mode: mode, view: &view{View: View{Unit: 1}, ordered: true}}
	f.life, f.endLife = context.WithCancelCause(context.Background())
	err = f.comm.Run(ctx, "open", func(k *coll.Call) error { return f.open(k, name, cmp.Or(bad, mode.check())) })
	if err == nil {
		err = f.openShared(ctx)
	}
	if err != nil {
		_, _ = f.disk.close(), own.Close() // the first error says why
		return nil, err
	}
	return f, nil
}

func (f *File) open(k *coll.Call, name string, bad error) error {
	flag := f.mode.Flag &^ os.O_APPEND
	if _, err := atRoot(f, k, f.mode, "modes", bad, func() (int, error) { return 0, f.disk.open(name, flag, f.mode.Perm) }); err != nil {
		return err
	}
	var err error
	if f.comm.Rank() != 0 {
		err = f.disk.open(name, flag&^(os.O_CREATE|os.O_EXCL|os.O_TRUNC), 0)
	}
	type identity struct {
		Host, Device, Inode uint64
		Size                int64
	}
	stat := &f.disk.stat
	all, err := poll(k, identity{f.comm.Device().Host(), uint64(stat.Dev), stat.Ino, stat.Size}, err) //nolint:unconvert // it is an int32 on macOS
	if err != nil {
		return err
	}
	for rank, id := range all {
		if id.Host == all[0].Host && (id.Device != all[0].Device || id.Inode != all[0].Inode) {
			return coll.Agreed(fault.Mismatch.Errorf("ranks 0 and %d name different files", rank))
		}
	}
	if f.mode.Flag&os.O_APPEND != 0 {
		f.pointer = int(all[0].Size)
	}
	return nil
}

// poll returns every rank's value, unless one of them has failed.
func poll[T any](k *coll.Call, mine T, failure error) ([]T, error) {
	type ballot struct {
		Value  T
		Failed bool
	}
	ballots, err := coll.Exchange(k, ballot{mine, failure != nil})
	if err != nil {
		return nil, err
	}
	values := make([]T, len(ballots))
	for rank, b := range ballots {
		if values[rank] = b.Value; b.Failed {
			return nil, k.Unanimous(failure)
		}
	}
	return values, nil
}

// agreeOn checks that all ranks pass the same argument.
func agreeOn[T comparable](k *coll.Call, argument T, plural string, bad error) error {
	all, err := poll(k, argument, bad)
	if rank := slices.IndexFunc(all, func(other T) bool { return other != all[0] }); rank >= 0 {
		return coll.Agreed(fault.Mismatch.Errorf("ranks 0 and %d pass different %s", rank, plural))
	}
	return err
}

// atRoot has rank 0 act once all ranks have agreed on an argument, and gives all its result.
func atRoot[T comparable](f *File, k *coll.Call, argument T, plural string, bad error, act func() (int, error)) (int, error) {
	if err := agreeOn(k, argument, plural, bad); err != nil {
		return 0, err
	}
	return f.fromRoot(k, act)
}

func (f *File) fromRoot(k *coll.Call, act func() (int, error)) (result int, err error) {
	if f.comm.Rank() == 0 {
		result, err = act()
	}
	results, err := poll(k, result, err)
	if err != nil {
		return 0, err
	}
	return results[0], nil
}

var errClosed = fault.Closed.Errorf("the file has been closed")

// enter keeps the file open until leave.
func (f *File) enter() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idle != nil {
		return errClosed
	}
	f.users++
	return nil
}

func (f *File) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.users--; f.users == 0 && f.idle != nil {
		close(f.idle)
	}
}

// bar refuses new users, and reports whether it is the first to.
func (f *File) bar() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idle != nil {
		return false
	}
	if f.idle = make(chan struct{}); f.users == 0 {
		close(f.idle)
	}
	return true
}

func (f *File) collective(ctx context.Context, name string, work func(*coll.Call) error) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.leave()
	return f.comm.Run(ctx, name, work)
}

// Comm returns the file's own communicator, for its name, group and ranks.
func (f *File) Comm() *ch4.Comm { return f.comm.Comm }

// Mode returns the mode that the file was opened with.
func (f *File) Mode() Mode { return f.mode }

// Close waits for this rank's accesses and closes the file, also when it fails. It is
// collective: afterwards any rank that opens the file sees all that was written.
//
// If ctx ends first, the file is revoked. Accesses under way then end as soon as the system
// lets them, and keep their buffers until they have.
func (f *File) Close(ctx context.Context) error {
	if !f.bar() {
		return errClosed
	}
	select {
	case <-f.idle:
	case <-ctx.Done():
		if f.abandon(ctx.Err()) {
			return ctx.Err()
		}
	}
	closing := f.disk.close()
	err := f.comm.Run(ctx, "close", func(k *coll.Call) error {
		if err := k.Unanimous(closing); err != nil || !f.mode.DeleteOnClose {
			return err
		}
		_, err := f.fromRoot(k, func() (int, error) { return 0, Delete(f.disk.path) })
		return err
	})
	return cmp.Or(err, f.closeShared(ctx, err), f.comm.Close())
}

// abandon has the file released after its users, and reports whether there are any.
func (f *File) abandon(cause error) bool {
	select {
	case <-f.idle:
		return false
	default:
	}
	f.endLife(fault.Revoked.Errorf("the file was closed during the access: %v", cause))
	f.comm.RevokeAfter("close", cause)
	f.shared.Comm().RevokeAfter("close", cause)
	go func() {
		<-f.idle
		f.shared.Abandon(cause)
		_, _ = f.disk.close(), f.comm.Close() // Close has reported the cause
	}()
	return true
}

// Delete removes a file. It is local.
func Delete(name string) error {
	if err := unix.Unlink(name); err != nil {
		return classify(&fs.PathError{Op: "remove", Path: name, Err: err})
	}
	return nil
}

// Size returns the bytes in the whole file. It is local.
func (f *File) Size() (int, error) {
	if err := f.enter(); err != nil {
		return 0, err
	}
	defer f.leave()
	return f.disk.size()
}

// SetSize cuts or extends the file to so many bytes, and is collective.
func (f *File) SetSize(ctx context.Context, size int) error {
	return f.resize(ctx, "truncate", size, f.disk.truncate)
}

// Preallocate reserves space for the first so many bytes, and extends a shorter file. It
// is collective.
func (f *File) Preallocate(ctx context.Context, size int) error {
	return f.resize(ctx, "preallocate", size, f.disk.preallocate)
}

func (f *File) resize(ctx context.Context, name string, size int, act func(size int) error) error {
	bad := cmp.Or(f.permits(true), f.checkSeekable())
	if size < 0 {
		bad = fault.Arg.Errorf("the size is %d", size)
	}
	return f.collective(ctx, name, func(k *coll.Call) error {
		_, err := atRoot(f, k, size, "sizes", bad, func() (int, error) { return 0, act(size) })
		return err
	})
}

// Sync returns when all ranks' writes have reached the storage. It is collective.
func (f *File) Sync(ctx context.Context) error {
	return f.collective(ctx, "sync", func(k *coll.Call) error {
		if f.mode.access() == os.O_RDONLY {
			return k.Unanimous(nil)
		}
		return k.Unanimous(classify(f.disk.file.Sync()))
	})
}

// SetAtomic says whether accesses that overlap must appear to happen one after the other.
// It is collective.
func (f *File) SetAtomic(ctx context.Context, atomic bool) error {
	return f.collective(ctx, "set atomicity", func(k *coll.Call) error {
		var bad error
		if atomic {
			bad = f.disk.checkLocks()
		}
		if err := agreeOn(k, atomic, "atomicities", bad); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.atomic = atomic
		return nil
	})
}

// Atomic returns what SetAtomic has set.
func (f *File) Atomic() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.atomic
}

func (f *File) permits(write bool) error {
	switch {
	case write && f.mode.access() == os.O_RDONLY:
		return fault.Permission.Errorf("the file is open for reading only")
	case !write && f.mode.access() == os.O_WRONLY:
		return fault.Permission.Errorf("the file is open for writing only")
	}
	return nil
}

func (f *File) checkSeekable() error {
	if f.mode.Sequential {
		return fault.Unsupported.Errorf("a sequential file has only its shared pointer")
	}
	return nil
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

package file

import (
	"cmp"
	"context"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/file/disk"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// A Mode says how a file is opened. All ranks must give the same.
type Mode struct {
	// Flag is as for [os.OpenFile], except that O_APPEND only starts the pointers at the end.
	Flag          int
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

// permits returns an error unless a file of this mode may be accessed in the given manner.
func (m Mode) permits(how Manner) error {
	switch {
	case how.has(Write) && m.access() == os.O_RDONLY:
		return fault.Permission.Errorf("the file is open for reading only")
	case !how.has(Write) && m.access() == os.O_WRONLY:
		return fault.Permission.Errorf("the file is open for writing only")
	case how.has(AtShared):
		return nil
	}
	return m.checkSeekable()
}

func (m Mode) checkSeekable() error {
	if m.Sequential {
		return fault.Unsupported.Errorf("a sequential file has only its shared pointer")
	}
	return nil
}

// Open opens a file, and is collective. If rank 0 creates the file, its perm applies. A failure
// reaches every rank, and c stays usable. bad is a wrong argument that the front end has found.
func Open(
	ctx context.Context, c *coll.Comm, name string, mode Mode, perm fs.FileMode, bad error,
) (*File, error) {
	if c.IsInter() {
		return nil, fault.Arg.Errorf("a file needs an intracommunicator; merge this one first")
	}
	f := &File{mode: mode}
	if err := f.shared.open(ctx, c); err != nil {
		return nil, err
	}
	f.comm = f.shared.window.Collectives()
	f.view, _ = view.New(view.Spec{Unit: 1}) // the whole file, which is a valid view
	f.life, f.endLife = context.WithCancelCause(context.Background())
	f.idle, f.setIdle = context.WithCancel(context.Background())
	f.users.Store(1)
	bad = cmp.Or(bad, mode.check())
	err := f.comm.Run(ctx, "open", func(k *coll.Call) error { return f.open(k, name, perm, bad) })
	if err != nil {
		f.release(ctx)
		return nil, err
	}
	return f, nil
}

// open has rank 0 go first, since it may create or truncate the file.
func (f *File) open(k *coll.Call, name string, perm fs.FileMode, bad error) error {
	ctx, rank, flag := k.Context(), f.comm.Rank(), f.mode.Flag&^os.O_APPEND
	probe, err := f.atRoot(k, agreeOn(f, k, f.mode, "modes", bad), func() (int, error) {
		if err := f.disk.Open(ctx, name, flag, perm); err != nil {
			return 0, err
		}
		return f.disk.LockProbe(), nil
	})
	if err != nil {
		return err
	}
	if rank != 0 {
		err = f.disk.Join(ctx, name, flag, perm)
	}
	all, err := allgather(f, k, f.disk.Identify(f.comm.Device().Host(), probe), err)
	if err != nil {
		return err
	}
	f.disk.UnlockProbe()
	f.locksAreShared, err = f.disk.Adapt(all)
	if f.mode.Flag&os.O_APPEND != 0 {
		f.pointer = all[0].Size
	}
	if err == nil && rank == 0 && f.pointer != 0 {
		_, err = f.shared.updatePointer(ctx, op.Replace, f.pointer)
	}
	return k.Unanimous(err)
}

// release gives up a file after a failure, which the caller reports.
func (f *File) release(ctx context.Context) {
	_ = f.disk.Close()
	_ = f.shared.close(ctx)
}

// Close waits for this rank's accesses and closes the file, also when it fails. It is
// collective: afterwards any rank that opens the file sees all that was written.
//
// If ctx ends first, the file is revoked. Accesses under way then end as soon as the system
// lets them, and keep their buffers until they have.
func (f *File) Close(ctx context.Context) error {
	if f.closed.Swap(true) {
		return errClosed
	}
	f.leave()
	select {
	case <-f.idle.Done():
	case <-ctx.Done():
	}
	if f.idle.Err() == nil {
		f.endLife(fault.Revoked.Errorf("the file was closed during the access: %v", ctx.Err()))
		f.comm.RevokeAfter("close", ctx.Err())
		context.AfterFunc(f.idle, func() { f.release(ctx) })
		_ = f.deleteIfAsked() // the first error is the one to report
		return ctx.Err()
	}
	agree := func(failure error) error {
		return f.comm.Run(ctx, "close", func(k *coll.Call) error { return k.Unanimous(failure) })
	}
	err := agree(f.disk.Close())
	deleted := f.deleteIfAsked()
	if err == nil && f.mode.DeleteOnClose {
		err = agree(deleted)
		f.disk.Forget()
	}
	return cmp.Or(err, f.shared.close(ctx))
}

func (f *File) deleteIfAsked() error {
	if f.mode.DeleteOnClose && f.comm.Rank() == 0 {
		return disk.Delete(f.disk.Path)
	}
	return nil
}

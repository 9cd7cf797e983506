package file

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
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
	f := &File{comm: coll.New(own, false), mode: mode, atomicTurn: newTurn(), view: &view{View: View{Unit: 1}, ordered: true}}
	f.life, f.endLife = context.WithCancelCause(context.Background())
	if err = f.openShared(ctx, c); err != nil {
		own.RevokeAfter("open", err) // others may have their window, and wait for this rank
	} else {
		err = f.comm.Run(ctx, "open", func(k *coll.Call) error { return f.open(k, name, cmp.Or(bad, mode.check())) })
	}
	if err == nil {
		return f, nil
	}
	if f.shared != nil {
		f.shared.Abandon(err)
	}
	_, _ = f.disk.close(), own.Close() // the first error says why
	return nil, err
}

// An opening is what a rank has found under the file's name.
type opening struct {
	Host, Device, Inode uint64
	Size                int64
	Kind                kind
	SeesProbe           bool // it sees the lock that rank 0 has taken for that purpose
}

// sameClient reports whether two ranks reach the file through one mount of one host, and so
// have one cache and one table of locks.
func (o opening) sameClient(other opening) bool {
	return o.Host == other.Host && o.Device == other.Device
}

// differs reports whether two ranks are known to have different files. Each host may read a
// copy of its own.
func (o opening) differs(other opening, writable bool) bool {
	if o.Host != other.Host {
		return writable && o.Inode != other.Inode && o.Kind == other.Kind && (o.Kind == local || o.Kind == nfs)
	}
	return o.Inode != other.Inode || o.Device != other.Device && o.Kind == local && other.Kind == local
}

func (f *File) open(k *coll.Call, name string, bad error) error {
	ctx, d, flag := k.Context(), &f.disk, f.mode.Flag&^os.O_APPEND
	probe, err := atRoot(f, k, f.mode, "modes", bad, func() (int, error) {
		if err := d.open(ctx, name, flag, f.mode.Perm); err != nil {
			return 0, err
		}
		return d.takeProbe(), nil
	})
	if err != nil {
		return err
	}
	seesProbe := probe != 0
	if f.comm.Rank() != 0 {
		err = f.join(ctx, name)
		seesProbe = err == nil && d.seesProbe(probe)
	}
	all, err := poll(k, opening{
		Host: f.comm.Device().Host(), Device: uint64(d.stat.Dev), Inode: d.stat.Ino, Size: d.stat.Size, //nolint:unconvert // it is an int32 on macOS
		Kind: d.kind, SeesProbe: seesProbe,
	}, err)
	if err != nil {
		return err
	}
	if f.comm.Rank() == 0 && probe != 0 {
		d.unlockByte(probe)
	}
	if rank := slices.IndexFunc(all, func(o opening) bool { return o.differs(all[0], d.writable) }); rank >= 0 {
		return coll.Agreed(fault.Mismatch.Errorf("ranks 0 and %d name different files", rank))
	}
	err = f.adapt(all)
	if f.mode.Flag&os.O_APPEND != 0 {
		f.pointer = int(all[0].Size)
	}
	if err == nil && f.comm.Rank() == 0 && f.pointer != 0 {
		_, err = f.updateShared(ctx, op.Replace, f.pointer)
	}
	return k.Unanimous(err)
}

// join opens the file that rank 0 has opened.
func (f *File) join(ctx context.Context, name string) error {
	flag := f.mode.Flag &^ (os.O_APPEND | os.O_EXCL | os.O_TRUNC)
	err := f.disk.open(ctx, name, flag&^os.O_CREATE, 0)
	// An NFS client remembers a missing name until the folder's time changes, and the
	// server's clock may be too coarse to show that. Only O_CREATE gets past.
	if errors.Is(err, fs.ErrNotExist) && flag&os.O_CREATE != 0 {
		if kind, _ := kindAt(filepath.Dir(name)); kind == nfs {
			return f.disk.open(ctx, name, flag, f.mode.Perm)
		}
	}
	return err
}

// adapt decides how far to trust caches and locks, given every rank's opening.
func (f *File) adapt(all []opening) error {
	d := &f.disk
	severalClients := slices.ContainsFunc(all, func(o opening) bool { return !o.sameClient(all[0]) })
	f.locksAreShared = !slices.ContainsFunc(all, func(o opening) bool { return !o.SeesProbe })
	// Within one client, the probe says nothing of other openings on other hosts.
	d.mayRewrite = f.locksAreShared && (severalClients || locksReachAll(&d.system, &d.stat))
	if d.writable && (severalClients || !d.hasLocks) {
		return d.bypassCache()
	}
	return nil
}

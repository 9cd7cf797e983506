package disk

import (
	"slices"

	"github.com/methane/methane/internal/fault"
)

// Ranks that open a file together must learn whether they have the same file, how many caches it has,
// and whether their locks exclude each other, since some file systems grant locks that hold on one
// host only. So one rank takes a probe lock, and all then exchange their identities:
//
//	rank 0:     Open, LockProbe, Identify, Adapt, UnlockProbe
//	the others: Join,            Identify, Adapt

// An Identity is what one rank has found under the file's name.
type Identity struct {
	Size int

	host, device, inode uint64
	kind                kind
	seesProbe           bool
}

// LockProbe locks a byte for other ranks to look for, and returns its offset. It returns 0 if the file
// is only read, or has no locks.
func (d *Disk) LockProbe() int { return d.locks.lockProbe() }

// UnlockProbe undoes LockProbe, once all ranks have looked.
func (d *Disk) UnlockProbe() { d.locks.unlockProbe() }

// Identify describes the file as this rank, on the given host, sees it.
func (d *Disk) Identify(host uint64, probe int) Identity {
	return Identity{int(d.stat.Size), host, uint64(d.stat.Dev), d.stat.Ino, d.kind, d.locks.sees(probe)} //nolint:unconvert // Dev is an int32 on macOS
}

// differs reports whether two ranks are known to have different files. Each host may read a
// copy of its own.
func (a Identity) differs(b Identity, writable bool) bool {
	if a.host != b.host {
		return writable && a.inode != b.inode && a.kind == b.kind && (a.kind == local || a.kind == nfs)
	}
	return a.inode != b.inode || a.device != b.device && a.kind == local && b.kind == local
}

// Adapt decides how far to trust caches and locks, given the identities of all ranks. It reports
// whether every rank sees the locks of the others.
func (d *Disk) Adapt(all []Identity) (locksAreShared bool, _ error) {
	if rank := slices.IndexFunc(all, func(i Identity) bool { return i.differs(all[0], d.writable) }); rank >= 0 {
		return false, fault.Mismatch.Errorf("ranks 0 and %d name different files", rank)
	}
	// A client is one mount on one host, and has one cache and one table of locks.
	severalClients := slices.ContainsFunc(all, func(i Identity) bool { return i.host != all[0].host || i.device != all[0].device })
	locksAreShared = !slices.ContainsFunc(all, func(i Identity) bool { return !i.seesProbe })
	// Within one client, the probe says nothing about other programs on other hosts.
	d.locks.reachAllHosts = locksAreShared && (severalClients || locksReachAll(&d.system, &d.stat))
	if d.writable && d.kind.caches() && (severalClients || !d.locks.available) {
		return locksAreShared, failed(d.file, "bypass the cache of", setDirect(d.fd))
	}
	return locksAreShared, nil
}

package disk

import (
	"github.com/methane/methane/internal/fault"
)

// Ranks that open a file together must learn whether they have the same file, how many caches it has,
// and whether their locks exclude each other, since some file systems grant locks that hold on one
// host only. So one rank takes a probe lock, and all then exchange their identities:
//
//	rank 0:     Open, LockProbe, Identify, Adapt, UnlockProbe
//	the others: Join,            Identify, Adapt

// A client is one mount on one host. It has one cache and one table of locks.
type client struct{ host, device uint64 }

// An Identity is what one rank has found under the file's name.
type Identity struct {
	Size int

	client
	inode     uint64
	kind      kind
	seesProbe bool
}

// Identify describes the file as this rank, on the given host, sees it.
func (d *Disk) Identify(host uint64, probe int) Identity {
	c := client{host, uint64(d.stat.Dev)} //nolint:unconvert // it is an int32 on macOS
	return Identity{int(d.stat.Size), c, d.stat.Ino, d.kind, d.seesProbe(probe)}
}

// differs reports whether two ranks are known to have different files. Each host may read a
// copy of its own.
func (a Identity) differs(b Identity, writable bool) bool {
	bothOn := func(k kind) bool { return a.kind == k && b.kind == k }
	if a.host != b.host {
		return writable && a.inode != b.inode && (bothOn(local) || bothOn(nfs))
	}
	return a.inode != b.inode || a.device != b.device && bothOn(local)
}

// Adapt decides how far to trust caches and locks, given the identities of all ranks. It reports
// whether every rank sees the locks of the others.
func (d *Disk) Adapt(all []Identity) (locksAreShared bool, _ error) {
	severalClients := false
	locksAreShared = true
	for rank, i := range all {
		if i.differs(all[0], d.writable) {
			return false, fault.Mismatch.Errorf("ranks 0 and %d name different files", rank)
		}
		severalClients = severalClients || i.client != all[0].client
		locksAreShared = locksAreShared && i.seesProbe
	}
	// Within one client, the probe says nothing about other programs on other hosts.
	d.locksAreGlobal = locksAreShared && (severalClients || locksReachAll(&d.system, &d.stat))
	if d.writable && d.kind.caches() && (severalClients || !d.hasLocks) {
		return locksAreShared, d.failed("bypass the cache of", setDirect(d.fd))
	}
	return locksAreShared, nil
}

package disk

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A client of NFS or FUSE keeps data, sizes and names for a while, and does not hear when
// another client changes them. So a rank refreshes the names when it opens or deletes a file,
// the data when it opens or syncs one, and the size whenever it is asked.
//
// If the ranks that write a file are on several clients, they bypass the caches altogether.
// Otherwise a rank would not even read back what an aggregator has written for it. They also bypass
// them where there are no locks, since an NFS client that holds none writes whole cached pages.

// A kind is a family of file systems.
type kind uint8

const (
	other kind = iota // such as Lustre, which keeps its clients' caches coherent
	local
	nfs
	fuse
)

func (k kind) caches() bool { return k == nfs || k == fuse }

// kindAt returns the kind of file system that holds a file.
func kindAt(name string) (_ kind, exists bool) {
	var system unix.Statfs_t
	err := unix.Statfs(name, &system)
	return kindOf(&system), err == nil
}

// refreshPath makes this host forget what it remembers of the names along a path, if their
// folders have changed. A failure is left for the caller's own system call to meet.
func refreshPath(name string) {
	if kind, exists := kindAt(name); exists && !kind.caches() {
		return
	}
	if !filepath.IsAbs(name) {
		refreshFolder(".")
	}
	end := 0
	for part := range strings.SplitAfterSeq(name, string(os.PathSeparator)) {
		end += len(part)
		if end < len(name) {
			refreshFolder(name[:end])
		}
	}
}

// refresh makes reads go to the server again.
func (d *Disk) refresh() error {
	if d.kind.caches() {
		dropCache(d.fd)
	}
	return d.refreshSize()
}

func (d *Disk) refreshSize() error {
	if !d.kind.caches() {
		return nil
	}
	return d.failed("stat", refreshAttributes(d.fd))
}

// Forget makes this host notice that another has deleted the file.
func (d *Disk) Forget() {
	if d.kind.caches() {
		refreshPath(d.Path)
	}
}

package pmi

import "golang.org/x/sys/unix"

// pipeHoldsData reports whether fd is a pipe whose reader has yet to empty it.
func pipeHoldsData(fd int) bool {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
		return false
	}
	n, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
	return err == nil && n > 0
}

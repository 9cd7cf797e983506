package pmi

import (
	"bytes"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// LauncherPID returns the launcher's process on this host, from which the job's ranks there
// descend, or 0 if there is none or it cannot be told for certain.
func LauncherPID(job Job) int {
	m, ok := job.(*member)
	if !ok {
		return 0
	}
	switch l := m.link.(type) {
	case *client: // the launcher has made the pair of sockets
		if maker, err := unix.GetsockoptUcred(l.fd, unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			return int(maker.Pid)
		}
	case *pmixClient:
		return setterOf("PMIX_NAMESPACE=" + os.Getenv("PMIX_NAMESPACE"))
	}
	return 0
}

// setterOf returns the ancestor that has put a setting into this process's environment: the nearest
// that did not start with it. Those in between are wrappers. If one of them has exited, the search
// reaches whoever adopts orphans, which is process 1 or is in another session, and returns 0.
func setterOf(setting string) int {
	for child, parent := os.Getpid(), os.Getppid(); parent > 1; child, parent = parent, parentOf(parent) {
		environ, _ := os.ReadFile("/proc/" + strconv.Itoa(parent) + "/environ") // a launcher's may be root's to read
		if slices.ContainsFunc(bytes.Split(environ, []byte{0}), func(s []byte) bool { return string(s) == setting }) {
			continue
		}
		ours, _ := unix.Getsid(child) // which gives -1 for a process that has gone
		if theirs, err := unix.Getsid(parent); err == nil && theirs == ours {
			return parent
		}
		break
	}
	return 0
}

func parentOf(pid int) int {
	const parentField = 1
	parent, _ := strconv.Atoi(statField(strconv.Itoa(pid), parentField)) // 0 if it has gone
	return parent
}

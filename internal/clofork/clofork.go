// Package clofork stands in for POSIX's FD_CLOFORK, which Linux lacks.
//
// Other processes learn of this one's death when the kernel closes its sockets and drops
// its locks. A C program that forks would keep those open in the child. So their owners
// mark them here, and the C library closes the marked ones in each child.
package clofork

import "syscall"

// Mark is what F_GETSIG returns for a marked descriptor. The kernel keeps the mark, so it
// ends with the file, and it has no effect without O_ASYNC. It is the number of SIGSTKFLT,
// which programs do not use.
const Mark = 16

// SetOn is [Set] for a file, a connection or a listener of the standard library.
// It ignores anything that has no descriptor.
func SetOn(file any) {
	if conn, ok := file.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = Control("", "", raw) // fails only if it is closed
		}
	}
}

// Control is [Set] in the form that a dialer or a listener calls as it makes a socket.
func Control(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { Set(int(fd)) })
}

package launch

import "golang.org/x/sys/unix"

// IsTerminal reports whether a descriptor leads to a terminal.
func IsTerminal(fd int) bool {
	_, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ)
	return err == nil
}

// Terminals returns [Options.Terminal] for this process's own output.
func Terminals() [2]bool {
	return [2]bool{Stdout: IsTerminal(unix.Stdout), Stderr: IsTerminal(unix.Stderr)}
}

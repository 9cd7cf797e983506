package mpiexec

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/launch"
)

// The ranks are in process groups of their own, so the terminal's signals and
// its input reach them only through mpiexec.

// echoWindow is the time within which a second interrupt is taken for a copy of
// the first: timeout(1), for one, signals both a process and its group.
const echoWindow = 500 * time.Millisecond

// relaySignals passes this process's signals on to the ranks, from now on. SIGQUIT asks
// instead what they are doing.
func relaySignals(l *launch.Launcher) {
	wanted := []os.Signal{
		unix.SIGINT, unix.SIGTERM, unix.SIGQUIT,
		unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT,
	}
	if !signal.Ignored(unix.SIGHUP) { // as under nohup
		wanted = append(wanted, unix.SIGHUP)
	}
	signals := make(chan os.Signal, len(wanted))
	signal.Notify(signals, wanted...)
	go func() {
		var interrupted time.Time
		for s := range signals {
			switch sig := s.(syscall.Signal); {
			case sig == unix.SIGUSR1 || sig == unix.SIGUSR2 || sig == unix.SIGCONT:
				l.Signal(sig)
			case sig == unix.SIGQUIT:
				go l.Explain()
			case sig == unix.SIGTSTP:
				l.Signal(sig)
				// The signal needs a moment to be sent to other hosts.
				time.Sleep(100 * time.Millisecond)
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP) // a process may always signal itself
			case interrupted.IsZero():
				interrupted = time.Now()
				l.Interrupt(sig)
			case time.Since(interrupted) > echoWindow:
				l.Kill(128+int(sig), "killing the ranks on a second signal")
			}
		}
	}()
}

func isTerminal(f *os.File) bool {
	_, err := unix.IoctlGetWinsize(int(f.Fd()), unix.TIOCGWINSZ)
	return err == nil
}

// rankInput returns what rank 0 reads: this process's own input, or a pipe fed
// from it if that is a terminal.
func rankInput() (*os.File, error) {
	if !isTerminal(os.Stdin) {
		return os.Stdin, nil
	}
	r, w, err := os.Pipe()
	if err == nil {
		go relayTerminal(w)
	}
	return r, err
}

// relayTerminal reads only in the foreground: in the background a read would stop mpiexec.
func relayTerminal(w *os.File) {
	defer w.Close()
	for buf := make([]byte, 4096); ; {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		group, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
		if err == nil && group != unix.Getpgrp() {
			time.Sleep(200 * time.Millisecond)
			continue
		}
		n, err := os.Stdin.Read(buf)
		if err == nil {
			_, err = w.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

package launch

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/topology"
)

func socketPair() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}

func processAttributes(detached bool) *syscall.SysProcAttr {
	if detached {
		return &syscall.SysProcAttr{}
	}
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
}

// killGroupOnHangup has the kernel kill a process group when the other end of
// a pipe closes. Unlike a parent-death signal, this reaches past a wrapper.
func killGroupOnHangup(pipe *os.File, group int) {
	// These cannot fail on a pipe and a group whose leader is not yet reaped.
	fd := pipe.Fd()
	_, _ = unix.FcntlInt(fd, unix.F_SETOWN, -group)
	_, _ = unix.FcntlInt(fd, unix.F_SETSIG, int(unix.SIGKILL))
	_, _ = unix.FcntlInt(fd, unix.F_SETFL, unix.O_ASYNC)
}

// awaitExit waits for a child in Go's poller, which costs no thread.
// Where that cannot be done it returns at once, and wait4 does the waiting.
func awaitExit(pid int) {
	pidfd, err := unix.PidfdOpen(pid, 0) // QEMU refuses to make one along with the child
	if err != nil {
		return
	}
	_ = unix.SetNonblock(pidfd, true)
	file := os.NewFile(uintptr(pidfd), "pidfd")
	defer file.Close()
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
			return n > 0 || err != nil && err != unix.EINTR
		})
	}
}

// isDying reports whether a process has begun to exit. Its peers see its
// sockets close a little before its parent is told.
func isDying(pid int) bool {
	fields, err := liveThread(pid)
	if err != nil {
		return unix.Kill(pid, 0) != nil
	}
	return fields == nil
}

// isStopped reports whether a signal or a debugger holds a process.
func isStopped(pid int) bool {
	fields, _ := liveThread(pid) // one that has gone is not
	return fields != nil && bytes.EqualFold(fields[0], []byte("T"))
}

// liveThread returns what the kernel lists after the name of a process's first thread that
// is not exiting, or nil. That need not be its main thread, which a C program can end alone.
func liveThread(pid int) ([][]byte, error) {
	const flagsField, exitingFlag = 6, 0x4 // PF_EXITING
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, err := os.ReadDir(dir)
	for _, thread := range threads {
		stat, _ := os.ReadFile(dir + thread.Name() + "/stat") // empty if it has gone
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) <= flagsField {
			continue
		}
		if flags, _ := strconv.ParseUint(string(fields[flagsField]), 10, 64); flags&exitingFlag == 0 {
			return fields, nil
		}
	}
	return nil, err
}

// awaitsInput reports whether a process, or one that it has started, is blocked reading
// the first one's standard input. Where the kernel does not tell, it is not.
func awaitsInput(pid int) bool {
	input, err := os.Readlink("/proc/" + strconv.Itoa(pid) + "/fd/0")
	return err == nil && reads(strconv.Itoa(pid), input)
}

func reads(pid, input string) bool {
	own, _ := os.Readlink("/proc/" + pid + "/fd/0")
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*")
	for _, thread := range threads {
		call, _ := os.ReadFile(thread + "/syscall") // its number and its arguments
		if own == input && bytes.HasPrefix(call, fmt.Appendf(nil, "%d 0x0 ", unix.SYS_READ)) {
			return true
		}
		children, _ := os.ReadFile(thread + "/children")
		for child := range bytes.FieldsSeq(children) {
			if reads(string(child), input) {
				return true
			}
		}
	}
	return false
}

// newBinder returns a function that confines the calling thread, and so the
// processes that it starts, to the i-th of n parts of the cores it has now.
func newBinder() func(i, n int) error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return func(int, int) error { return err }
	}
	return func(i, n int) error {
		part := topology.Partition(&allowed, i, n)
		return unix.SchedSetaffinity(0, &part)
	}
}

// forkExec starts a process with no signal blocked. It would inherit this thread's mask,
// and within the C library, Go's threads block them all.
func forkExec(path string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before unix.Sigset_t
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, new(unix.Sigset_t), &before); err != nil {
		return 0, err
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // it has just worked
	return syscall.ForkExec(path, argv, attr)
}

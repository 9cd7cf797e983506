//go:build linux

package tests

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/testkit"
)

// sandbox runs a command on a host of its own: one with only loopback, a name that does not
// resolve, and a /dev/shm of 64 KiB that is full. Then it lists what was left behind.
var sandbox = program("sandbox", func(argv []string) {
	check(unix.Sethostname([]byte("nowhere.invalid")))
	check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	check(unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64k"))
	check(os.WriteFile("/dev/shm/filler", make([]byte, 64<<10), 0o600))
	socket, loopback := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)), must(unix.NewIfreq("lo"))
	loopback.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	check(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))
	check(unix.Close(socket))

	check(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)) // so that orphans can be seen

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	orders := make(chan os.Signal, 1)
	signal.Notify(orders, syscall.SIGINT, syscall.SIGUSR1)
	check(cmd.Start())
	go func() {
		if <-orders == syscall.SIGINT {
			check(cmd.Process.Signal(syscall.SIGINT))
		} else {
			check(cmd.Process.Kill())
		}
	}()
	fmt.Println("result:", cmd.Wait())

	var left []string
	testkit.Eventually(func() bool {
		left = strings.Split(strings.TrimSpace(string(must(os.ReadFile("/proc/net/unix")))), "\n")[1:]
		for _, dir := range []string{"/dev/shm", os.TempDir()} {
			for _, file := range must(os.ReadDir(dir)) {
				if file.Name() != "filler" {
					left = append(left, file.Name())
				}
			}
		}
		if !reapedAll() {
			left = append(left, "a process")
		}
		return len(left) == 0
	})
	fmt.Println("left behind:", left)
})

// reapedAll reaps the children that have ended, and reports whether that was all of them.
func reapedAll() bool {
	for {
		if pid, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); pid <= 0 {
			return err == unix.ECHILD
		}
	}
}

func inSandbox(t *testing.T, argv []string, env ...string) *process {
	p := prepare(t, append(sandbox.bare(), argv...), append(env, "TMPDIR="+t.TempDir())...)
	p.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS
	p.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	p.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	return p.start()
}

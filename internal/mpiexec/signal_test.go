//go:build linux

package mpiexec

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/testkit"
)

func TestRanksDieWithTheLauncher(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		for _, args := range [][]string{
			ranks(2, "idle"),
			ranks(1, "spawn", "idle"),
			shell("-n 2", `sleep 100 & echo $!; wait`),
			append(shell("-n 2", `setsid "$0" rank idle; true`), self),
		} {
			r := launcher(t, with(hosts, args)).start()
			pids := r.awaitPIDs(2)
			check(r.Process.Kill())
			expectGone(t, pids)
			r.finish()
		}
	})
}

func TestEachRankSeesOneInterruptAndCleansUp(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		r := launcher(t, with(hosts, ranks(3, "trap")))
		r.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		r.start().awaitPIDs(3)
		check(unix.Kill(-r.Process.Pid, unix.SIGINT)) // as a terminal does
		if o := r.finish(); o.code != 130 || o.sorted() != "clean,clean,interrupt,interrupt,interrupt" {
			t.Error(o)
		}
	})
}

func TestProgramBehindAWrapperCleansUp(t *testing.T) {
	t.Parallel()
	r := launcher(t, append(shell("-n 1", `"$0" rank trap calm; true`), self)).start()
	r.awaitPIDs(1)
	check(r.Process.Signal(unix.SIGTERM))
	if o := r.finish(); o.code != 143 || o.stdout != "terminated\nclean\n" {
		t.Error(o)
	}
}

func TestRankThatIgnoresAnInterruptIsKilled(t *testing.T) {
	t.Parallel()
	r := launcher(t, ranks(2, "trap", "stubborn")).start()
	pids := r.awaitPIDs(2)
	check(r.Process.Signal(unix.SIGINT))
	r.failWith(130, "killing")
	expectGone(t, pids)
}

func TestOtherSignalsArePassedOn(t *testing.T) {
	t.Parallel()
	r := launcher(t, ranks(1, "trap", "calm")).start()
	pid := r.awaitPIDs(1)[0]
	check(r.Process.Signal(unix.SIGTSTP))
	if !testkit.Eventually(func() bool { return state(pid) == "T" && state(r.Process.Pid) == "T" }) {
		t.Error("the job does not stop")
	}
	check(r.Process.Signal(unix.SIGCONT))
	check(r.Process.Signal(unix.SIGUSR1))
	r.succeed("clean,user defined signal 1")
}

func TestPromptAndAnswerOnATerminal(t *testing.T) {
	t.Parallel()
	fd := must(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
	check(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	terminal := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(fd, unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	defer terminal.Close()
	user := os.NewFile(uintptr(fd), "ptmx")
	defer user.Close()
	check(user.SetDeadline(time.Now().Add(deadline)))

	r := launcher(t, shell("", `printf 'name?'; read name; echo "hello $name!"`))
	r.Stdin, r.Stdout, r.SysProcAttr = terminal, terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(r.Start())
	screen := bufio.NewReader(user)
	must(screen.ReadString('?'))
	must(user.WriteString("you\n"))
	if text := must(screen.ReadString('!')); !strings.HasSuffix(text, "hello you!") {
		t.Errorf("the terminal shows %q", text)
	}
	check(r.Wait())
}

//go:build linux

package tests

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/testkit"
)

// Here other hosts are made of namespaces, which an ordinary user can do.

// ip runs commands of iproute2, one a line.
func ip(commands string) {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(commands)
	out, err := cmd.CombinedOutput()
	expect(err == nil, "ip: %v: %s", err, out)
}

func enterEmptyNetwork() {
	expect(len(must(net.InterfaceAddrs())) == 0, "this network is not the test's own")
	check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	check(unix.Mount("sysfs", "/sys", "sysfs", 0, "")) // where UCX looks for interfaces
	ip("link set lo up")
}

// A puppet is a process that takes its cues on standard input, and answers in lines.
type puppet struct {
	*exec.Cmd
	cues  io.WriteCloser
	lines *bufio.Scanner
}

func startPuppet(argv []string, attributes syscall.SysProcAttr) *puppet {
	p := &puppet{Cmd: exec.Command(argv[0], argv[1:]...)}
	attributes.Pdeathsig = syscall.SIGKILL
	p.Dir, p.Stderr, p.SysProcAttr = "/", os.Stderr, &attributes
	p.cues, p.lines = must(p.StdinPipe()), bufio.NewScanner(must(p.StdoutPipe()))
	check(p.Start())
	return p
}

// onOtherHost starts a role at 10.72.n.2, with a cable to this host, which is 10.72.n.1.
func onOtherHost(r role, n int) *puppet {
	p := startPuppet(r.with(n).bare(), syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS})
	ip(fmt.Sprintf("link add eth%d up type veth peer name eth0 netns %d\naddress add 10.72.%[1]d.1/24 dev eth%[1]d", n, p.Process.Pid))
	p.cue("plugged in")
	p.line()
	expect(testkit.Eventually(func() bool {
		return must(net.InterfaceByName(fmt.Sprint("eth", n))).Flags&net.FlagRunning != 0
	}), "the cable has no carrier")
	return p
}

func (p *puppet) cue(line string) { must(fmt.Fprintln(p.cues, line)) }

func (p *puppet) line() string {
	expect(p.lines.Scan(), "%q has ended early", p.Args)
	return p.lines.Text()
}

func (p *puppet) finish() {
	p.cues.Close()
	err := p.Wait()
	expect(err == nil, "%q: %v", p.Args, err)
}

var cues = bufio.NewScanner(os.Stdin)

func nextCue() string {
	cues.Scan()
	return cues.Text()
}

// plugIn is the other end of onOtherHost.
func plugIn(n string) {
	nextCue()
	enterEmptyNetwork()
	ip(fmt.Sprintf("link set eth0 up\naddress add 10.72.%s.2/24 dev eth0\nroute add default via 10.72.%[1]s.1", n))
	fmt.Println("up")
}

// addBridge gives this host the address that every host with Docker has.
func addBridge() {
	ip("link add docker0 up type bridge\naddress add 172.17.0.1/16 dev docker0")
	expect(testkit.Eventually(func() bool {
		return slices.Contains(must(control.Advertised()), netip.MustParseAddr("172.17.0.1"))
	}), "the bridge is not on offer")
}

var (
	farClient = program("far client", func(args []string) {
		plugIn(args[1])
		addBridge()
		roles["portPeer"]([]string{"client", args[0]})
	})
	nearServer = program("near server", func(args []string) {
		expect(must(os.Hostname()) == "nowhere.invalid", "this network is not the test's own")
		check(unix.Mount("sysfs", "/sys", "sysfs", 0, ""))
		addBridge()
		client := onOtherHost(farClient.with(args[0]), 0)
		server := startPuppet(portPeer.with("server", args[0]).bare(), syscall.SysProcAttr{})
		client.finish()
		server.finish()
	})
)

func TestJobsOnHostsWithTheSameBridgeAddressMeetThroughAFile(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs iproute2")
	}
	if out := inSandbox(t, nearServer.with(t.TempDir()).bare(), "METHANE_IFACE=").exits(0); out != cleanRun {
		t.Error(out)
	}
}

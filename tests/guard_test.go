//go:build linux

package tests

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// These tests run in a network namespace of their own, where every socket is the job's.

// withTwoUsers starts a role as user 0 of new namespaces that also have a user 1.
func withTwoUsers(t *testing.T, r role, env ...string) *process {
	if testing.Short() {
		t.Skip("it needs iproute2, and root or a range in /etc/subuid")
	}
	t.Parallel()
	if os.Geteuid() != 0 {
		return prepare(t, append([]string{"unshare", "--map-root-user", "--map-auto", "--net", "--mount"}, r.bare()...), env...).start()
	}
	const nobody = 65534
	p := prepare(t, r.bare(), env...)
	ids := []syscall.SysProcIDMap{{Size: 1}, {ContainerID: 1, HostID: nobody, Size: 1}}
	p.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS
	p.SysProcAttr.UidMappings, p.SysProcAttr.GidMappings = ids, ids
	return p.start()
}

func asOtherUser(r role) *puppet {
	other := &syscall.Credential{Uid: 1, Gid: 1, NoSetGroups: true}
	return startPuppet(append([]string{"/proc/self/exe"}, r...), syscall.SysProcAttr{Credential: other}) // whose folder is private
}

// listeners returns this namespace's own sockets as NETWORK=ADDRESS. Control sockets and
// ports listen on every address; a netmod, or the library under it, on one.
func listeners(withNetmod bool) (found []string) {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/net/unix")))) {
		if f := strings.Fields(line); len(f) == 8 && f[3] == "00010000" && strings.HasPrefix(f[7], "@methane/") {
			found = append(found, "unix="+f[7])
		}
	}
	for line := range strings.Lines(string(must(exec.Command("ss", "-Hltn").Output()))) {
		host, port, err := net.SplitHostPort(strings.Fields(line)[3])
		check(err)
		if host == "*" || host == "0.0.0.0" {
			found = append(found, "tcp=10.72.0.1:"+port)
		} else if withNetmod {
			found = append(found, "tcp="+net.JoinHostPort(host, port))
		}
	}
	return found
}

const guardedName = "guarded"

// guarded serves one client after another, until one says that it is the last.
var guarded = ranks("guarded", func(ctx context.Context, world *mpi.Comm, _ []string) {
	heap := must(mpi.Alloc[byte](world.Session(), 1<<20))
	l := must(world.Listen(ctx, 0))
	pids := make([]int, world.Size())
	check(mpi.Allgather(ctx, world, pids, []int{os.Getpid()}))
	if world.Rank() == 0 {
		check(world.Session().Publish(ctx, guardedName, l.Port()))
		fmt.Println(l.Port(), pids[0], pids[1])
	}
	for last := false; !last; {
		inter := must(l.Accept(ctx))
		last = visit(ctx, inter, false, heap)
		check(inter.Disconnect(ctx))
	}
})

// visit is what both sides do with a connection. It reports whether either said that it is the last.
func visit(ctx context.Context, inter *mpi.Comm, last bool, room []byte) bool {
	all := must(inter.Merge(ctx, inter.Size() == 1))
	defer all.Close()
	expect(all.Size() == 3, "%d ranks have joined", all.Size())
	for root := range all.Size() {
		want := testkit.Pattern(len(room), root)
		clear(room)
		if all.Rank() == root {
			copy(room, want)
		}
		check(mpi.Bcast(ctx, all, room, root))
		expect(bytes.Equal(room, want), "the data of rank %d has changed", root)
	}
	return !must(all.Agree(ctx, !last))
}

// friend visits a port once for each cue, from another host.
var friend = program("friend", func(args []string) {
	plugIn(args[0])
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		for port, last := mpi.Port(nextCue()), false; !last; fmt.Println("visited") {
			last = nextCue() == "last"
			inter := must(world.Connect(ctx, 0, port))
			visit(ctx, inter, last, make([]byte, 1<<20))
			check(inter.Disconnect(ctx))
		}
		return nil
	})
})

// besiege tries each socket without the secret, and then keeps all busy until the cues end.
func besiege() {
	const greeting, proof = 28, 32
	forged := append(binary.BigEndian.AppendUint32([]byte("Methane\n"), control.WireVersion), make([]byte, 16+proof)...)
	for _, target := range strings.Fields(nextCue()) {
		network, address, _ := strings.Cut(target, "=")
		knock := func(say []byte) (net.Conn, error) {
			socket, err := net.Dial(network, address)
			if err == nil {
				_, _ = socket.Write(say) // it may have hung up already
			}
			return socket, err
		}
		for _, say := range [][]byte{forged, testkit.Pattern(1<<12, 0)} {
			socket := must(knock(say))
			reply, err := io.ReadAll(socket)
			expect(err == nil || control.HungUp(err), "%s: %v", target, err)
			// All that a stranger may hear is a greeting. A published name would be a port.
			expect(len(reply) == 0 || len(reply) == greeting+proof && bytes.HasPrefix(reply, forged[:12]), "%s said %q", target, reply)
			socket.Close()
		}
		held := make([]net.Conn, 48) // more than a listener keeps
		for i := range held {
			held[i] = must(knock(forged[:i%8]))
		}
		go func() {
			for i := 0; ; i++ {
				if socket, err := knock(forged[:i%8]); err == nil {
					held[i%len(held)].Close()
					held[i%len(held)] = socket
				}
				time.Sleep(time.Millisecond)
			}
		}()
	}
	fmt.Println("besieging")
	nextCue()
}

var stranger = program("stranger", func(args []string) {
	plugIn(args[0])
	besiege()
})

// otherUser tries to get at the memory of the given processes, and at their name and sockets.
var otherUser = program("other user", func(pids []string) {
	for _, pid := range pids {
		for _, file := range []string{"mem", "environ", "maps", "fd", "fd/3"} {
			expectError(errorOf(os.Open("/proc/"+pid+"/"+file)), fs.ErrPermission)
		}
		local, remote := []unix.Iovec{{Base: new(byte), Len: 1}}, []unix.RemoteIovec{{Len: 1}}
		expectError(errorOf(unix.ProcessVMReadv(number(pid), local, remote, 0)), unix.EPERM)
		expectError(errorOf(unix.ProcessVMWritev(number(pid), local, remote, 0)), unix.EPERM)
	}
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		expectError(errorOf(world.Session().Lookup(ctx, guardedName)), context.DeadlineExceeded)
		besiege()
		return nil
	})
})

var siege = program("siege", func(args []string) {
	enterEmptyNetwork()
	outsider, visitor := onOtherHost(stranger, 0), onOtherHost(friend, 1)
	mpiexec = args[0]
	job := startPuppet(guarded.on(2), syscall.SysProcAttr{})
	port, pids, _ := strings.Cut(job.line(), " ")
	visitor.cue(port)
	visitor.cue("first") // which opens the ranks' control sockets and netmods to the network
	visitor.line()

	targets := listeners(os.Getenv("METHANE_NETMOD") == "tcp")
	remote := slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return !strings.HasPrefix(target, "tcp=10.") })
	expect(len(targets) >= 7 && len(remote) >= 3, "two ranks, a port and a name have only %q", targets)
	neighbour := asOtherUser(append(otherUser.with(job.Process.Pid), strings.Fields(pids)...))
	neighbour.cue(strings.Join(slices.DeleteFunc(targets, func(target string) bool { return strings.HasPrefix(target, "tcp=10.") }), " "))
	outsider.cue(strings.Join(remote, " "))
	neighbour.line()
	outsider.line()

	for _, cue := range []string{"next", "next", "next", "next", "last"} {
		visitor.cue(cue)
		visitor.line()
	}
	for _, p := range []*puppet{visitor, job, neighbour, outsider} {
		p.finish()
	}
})

func TestAnotherUserAndAStrangerGetNothingAndHoldUpNothing(t *testing.T) {
	stacks := map[string][]string{
		"shm": {"METHANE_SHM=1", "METHANE_NETMOD=tcp"},
		"tcp": {"METHANE_SHM=0", "METHANE_NETMOD=tcp"},
	}
	if built("ofi") {
		stacks["ofi"] = []string{"METHANE_SHM=0", "METHANE_NETMOD=ofi", "FI_PROVIDER=tcp;ofi_rxm"}
	}
	if built("ucx") {
		stacks["ucx"] = []string{"METHANE_SHM=0", "METHANE_NETMOD=ucx", "UCX_TLS=tcp,self"}
	}
	for name, env := range stacks {
		t.Run(name, func(t *testing.T) {
			if out := withTwoUsers(t, siege.with(mpiexec), append(env, "METHANE_IFACE=", "METHANE_NAMES=")...).exits(0); out != "" {
				t.Errorf("strangers made the job print:\n%s", out)
			}
		})
	}
}

// squatter takes an address and never answers. With a backlog of 0, its own call fills the queue.
var squatter = program("squatter", func(args []string) {
	fd := must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0))
	check(errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: args[0]}), unix.Listen(fd, number(args[1]))))
	defer must(net.Dial("unix", args[0])).Close()
	fmt.Println("squatting")
	nextCue()
})

var squatted = ranks("squatted", func(ctx context.Context, world *mpi.Comm, args []string) {
	enterEmptyNetwork()
	before, l := listeners(false), must(world.Listen(ctx, 0))
	taken := slices.DeleteFunc(listeners(false), func(target string) bool { return slices.Contains(before, target) })
	check(l.Close())
	other := asOtherUser(squatter.with(strings.TrimPrefix(taken[0], "unix="), args[0]))
	defer other.finish()
	other.line()
	expectError(errorOf(world.Connect(ctx, 0, l.Port())), mpi.ErrPort)
})

func TestAnotherUserAtAClosedPortsAddressCannotKeepACallerWaiting(t *testing.T) {
	for _, backlog := range []int{0, 8} {
		t.Run(strconv.Itoa(backlog), func(t *testing.T) {
			withTwoUsers(t, squatted.with(backlog), "METHANE_IFACE=", "METHANE_NETMOD=", "FI_PROVIDER=", "UCX_TLS=").exits(0)
		})
	}
}

package pmi

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/clofork"
	"github.com/methane/methane/internal/shortage"
)

// A rank's place in its job must last through exec, since a program may start itself again
// before it joins. It must not pass to the programs that the rank starts, which inherit the
// same variables and descriptors.
//
// So the process claims the place as it loads, and notes its pid in claimVar. It sends the
// PMI socket to itself, and leaves it unread in a mailbox, a datagram socket that stays open
// through exec. Joining takes the socket out. A child that has inherited the mailbox then
// holds nothing that could hide the rank's death from the launcher.

const (
	claimVar    = "METHANE_CLAIMED"
	claimFormat = "%q %d %d %d"
)

// A claim says which process has a rank's place.
type claim struct {
	step    string // the Slurm step or PMIx job, whose variables are left for the program to read
	pid     int
	program uint64 // the inode of the executable that it was running
	mailbox int    // a descriptor, or -1
}

// socketPlace stands in for the PMI socket while that is in the mailbox. So joining cannot run out
// of descriptors, and a closed session leaves as many open as there were before it.
var socketPlace shortage.Spare

func currentStep() string {
	return os.Getenv("PMIX_NAMESPACE") + "/" + os.Getenv("SLURM_JOB_ID") + "/" + os.Getenv("SLURM_STEP_ID")
}

// programOf returns the inode of a process's executable, or 0 if that cannot be seen.
func programOf(pid int) uint64 {
	var stat unix.Stat_t
	if unix.Stat("/proc/"+strconv.Itoa(pid)+"/exe", &stat) != nil {
		return 0
	}
	return stat.Ino
}

func (c claim) String() string { return fmt.Sprintf(claimFormat, c.step, c.pid, c.program, c.mailbox) }

// earlierClaim returns the claim that an ancestor, or this process before an exec, has made
// on the place that the variables describe. variable is the value of PMI_FD.
func earlierClaim(variable string) (c claim, found bool) {
	text := os.Getenv(claimVar)
	if variable != "" {
		// PMI_FD names a mailbox if the variables were copied before the claim, as Python's are.
		mailbox, err := strconv.Atoi(variable)
		if err != nil || !isMailbox(mailbox) {
			return claim{}, false
		}
		if text = peek(mailbox); text == "" {
			return claim{mailbox: -1}, true // its process has joined
		}
	}
	_, err := fmt.Sscanf(text, claimFormat, &c.step, &c.pid, &c.program, &c.mailbox)
	return c, err == nil && (variable != "" || c.step == currentStep())
}

var errClosed = errors.New("pmi: the program closed its connection to the launcher before it called exec: " +
	"it must leave inherited descriptors open")

// inherit reports whether an earlier claim passes to this process, and returns the PMI
// socket that goes with it, or -1.
func (c claim) inherit() (socket int, passes bool, err error) {
	same := c.pid == os.Getpid()
	if same && !isMailbox(c.mailbox) {
		return -1, true, errClosed
	}
	if !same && !c.becameWrapper() || peek(c.mailbox) != c.String() {
		return -1, false, nil
	}
	flags := 0
	if !same {
		flags = unix.MSG_PEEK // a wrapper may run several programs in turn
	}
	socket, err = receive(c.mailbox, flags)
	if err == nil && socket < 0 {
		unix.Close(c.mailbox) // nothing will take over its number
	}
	return socket, true, err
}

// becameWrapper reports whether the claimant has replaced itself with another program, such
// as a shell or a profiler, which starts the real rank as its child.
func (c claim) becameWrapper() bool {
	now := programOf(c.pid)
	return now != 0 && now != c.program
}

// newClaim makes this process's claim. If there is a PMI socket, that goes into the mailbox,
// which takes the descriptor with the given number.
//
// If the system refuses a mailbox, the socket stays where it is. The process can still
// join, and only an exec fails, with errClosed.
func newClaim(socket, number int) claim {
	bare := claim{step: currentStep(), pid: os.Getpid(), program: programOf(os.Getpid()), mailbox: -1}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err != nil {
		return bare
	}
	defer unix.Close(ends[1])
	clofork.Set(ends[0])
	c := bare
	if socket < 0 {
		c.mailbox = ends[0]
		_, _ = unix.Write(ends[1], []byte(c.String())) // there is room in a new socket
		return c
	}
	defer unix.Close(ends[0])
	c.mailbox = number
	err = unix.Sendmsg(ends[1], []byte(c.String()), unix.UnixRights(socket), nil, 0)
	if err != nil || unix.Dup2(ends[0], number) != nil {
		return bare
	}
	if socket != number {
		unix.Close(socket)
	}
	_ = socketPlace.Keep() // joining reports a shortage that lasts
	return c
}

func isMailbox(fd int) bool {
	kind, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return err == nil && kind == unix.SOCK_DGRAM
}

// peek returns the claim in a mailbox, or nothing once its process has joined.
func peek(mailbox int) string {
	if !isMailbox(mailbox) {
		return ""
	}
	text := make([]byte, 1024)
	n, _, err := unix.Recvfrom(mailbox, text, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	if err != nil {
		return ""
	}
	return string(text[:n])
}

// receive returns the socket in a mailbox, or -1 if the claim has none.
func receive(mailbox, flags int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	control := make([]byte, unix.CmsgSpace(4))
	_, n, got, _, err := unix.Recvmsg(mailbox, make([]byte, 1), control, flags|unix.MSG_DONTWAIT)
	if err == nil && got&unix.MSG_CTRUNC != 0 {
		err = unix.EMFILE
	}
	var sockets []int
	messages, _ := unix.ParseSocketControlMessage(control[:n]) // the kernel has written them
	if err == nil && len(messages) > 0 {
		sockets, err = unix.ParseUnixRights(&messages[0])
	}
	if err != nil {
		return -1, fmt.Errorf("pmi: take up the connection to the launcher: %w", err)
	}
	if len(sockets) == 0 {
		return -1, nil
	}
	unix.CloseOnExec(sockets[0])
	return sockets[0], nil
}

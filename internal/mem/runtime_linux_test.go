package mem

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// run returns all that a command prints.
func run(t *testing.T, env []string, argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func goBuild(t *testing.T, args ...string) string {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("it needs the Go toolchain")
	}
	out, err := run(t, []string{"CGO_ENABLED=0"}, append([]string{"go", "build"}, args...)...)
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return out
}

// The probe is linked with the C library's defaults. GODEBUG overrides them with Go's own.
func TestInAProcessOfItsOwn(t *testing.T) {
	const goDefaults = "GODEBUG=gcshrinkstackoff=0,asyncpreemptoff=0,invalidptr=1"
	makefile, err := os.ReadFile("../../install.mk")
	defaults := regexp.MustCompile(`(?m)^ABI_RUNTIME = (.+)$`).FindSubmatch(makefile)
	if defaults == nil {
		t.Fatalf("install.mk sets no ABI_RUNTIME: %v", err)
	}
	probe := filepath.Join(t.TempDir(), "probe")
	goBuild(t, "-o", probe, "-ldflags", "-X runtime.godebugDefault="+string(defaults[1]), "./testdata/probe")

	for _, c := range []struct{ assumption, env, probe, arg, want string }{
		{"CollectorLeavesBytesAlone", goDefaults, "protected bytes survive", "", "true"},
		{"HeapGrowsByArenas", goDefaults, "heap takes at most an arena more", "", "true"},
		{"RawSyscallKeepsItsP", "GODEBUG=asyncpreemptoff=1 GOMAXPROCS=1", "others run during a sleep", "", "false"},
		{"PreemptionEndsARawSleep", goDefaults + " GOMAXPROCS=2", "sleep is interrupted", "1m", "true"},
		{"LibraryDefaults", "GODEBUG= GOMAXPROCS=2", "sleep is interrupted", "100ms", "false"},
		{"LibraryDefaults", "GODEBUG=", "stack shrinks", "", "false"},
		{"LibraryDefaults", "GODEBUG=", "small address survives", "", "true"},
		// These two show that the two before them can fail.
		{"LibraryDefaults", goDefaults, "stack shrinks", "", "true"},
		{"LibraryDefaults", goDefaults, "small address survives", "", "invalid pointer found on stack"},
	} {
		t.Run(c.assumption, func(t *testing.T) {
			out, err := run(t, strings.Fields(c.env), probe, c.probe, c.arg)
			assume(t, strings.Contains(out, c.want), "with %s, %q gives %.500q and %v, not %q", c.env, c.probe, out, err, c.want)
		})
	}
}

func TestHotFunctionsAreInlined(t *testing.T) {
	decisions := goBuild(t, "-gcflags=-m", ".", "../../datatype", "../../op")
	for _, function := range []string{
		"Add", "Bytes", "Address", "TypeID", "StoreRelease", "PrefetchRead", "PrefetchWrite", "Base[",
		"Buffer.Pack", "Buffer.Unpack", "Buffer.pack", "Buffer.unpack", "copyWords[", "each[", "vectorPart[",
	} {
		inlined := regexp.MustCompile(`can inline (mem\.)?` + regexp.QuoteMeta(function) + `(\n|go\.shape)`)
		assume(t, inlined.MatchString(decisions), "%s is not inlined", function)
	}
}

func TestNetpollerWaitsForAnEpollSet(t *testing.T) {
	set, err1 := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	event, err2 := unix.Eventfd(0, unix.EFD_CLOEXEC)
	err := errors.Join(err1, err2, unix.SetNonblock(set, true),
		unix.EpollCtl(set, unix.EPOLL_CTL_ADD, event, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT}))
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(event)
	file := os.NewFile(uintptr(set), "epoll set")
	defer file.Close()
	raw, err := file.SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	// sleep calls wake once the goroutine has found nothing, and is about to park.
	sleep := func(wake func()) error {
		assume(t, file.SetReadDeadline(time.Now().Add(time.Minute)) == nil, "an epoll set takes no deadline")
		return raw.Read(func(fd uintptr) bool {
			n, _ := unix.EpollWait(int(fd), make([]unix.EpollEvent, 1), 0)
			if n <= 0 && wake != nil {
				time.AfterFunc(10*time.Millisecond, wake)
				wake = nil
			}
			return n > 0
		})
	}
	err = sleep(func() { _, _ = unix.Write(event, BytesOf(new(uint64(1)))) })
	assume(t, err == nil, "an event did not end the sleep: %v", err)
	start := time.Now()
	err = sleep(func() { _ = file.SetReadDeadline(time.Unix(1, 0)) })
	assume(t, errors.Is(err, os.ErrDeadlineExceeded) && time.Since(start) < time.Minute, "a deadline in the past did not end the sleep: %v", err)
}

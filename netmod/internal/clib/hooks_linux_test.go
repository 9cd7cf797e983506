//go:build cgo

package clib

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// The library has a thread that reads a descriptor from a pipe. It answers with the result of a send
// to that socket, on a second pipe. Its variable has the ends of both.
const librarySource = `
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

int pipes[4];
void marker(void) {}

static void *serve(void *unused) {
	for (unsigned char fd; read(pipes[0], &fd, 1) == 1;) {
		char ok = send(fd, "x", 1, MSG_NOSIGNAL) == 1;
		if (write(pipes[3], &ok, 1) != 1)
			break;
	}
	return 0;
}

__attribute__((constructor)) static void start(void) {
	pthread_t thread;
	if (pipe(pipes) == 0 && pipe(pipes + 2) == 0)
		pthread_create(&thread, 0, serve, 0);
}
`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// loadLibrary builds and loads the library, and returns its file and a function that has it send.
func loadLibrary(t *testing.T, flags string, toHook ...string) (file string, send func(fd int) bool) {
	file = filepath.Join(t.TempDir(), "library.so")
	args := append(strings.Fields(flags), "-shared", "-fPIC", "-pthread", "-o", file, "-xc", "-")
	cc := exec.CommandContext(t.Context(), "cc", args...)
	cc.Stdin, cc.Stderr = strings.NewReader(librarySource), os.Stderr
	check(t, cc.Run())
	table := New[struct{ pipes *[4]int32 }]()
	t.Cleanup(func() { Free(table) })
	check(t, Load(file, "pipes", table, toHook...))
	check(t, unix.SetNonblock(int(table.pipes[2]), true))
	requests := os.NewFile(uintptr(table.pipes[1]), "requests")
	results := os.NewFile(uintptr(table.pipes[2]), "results")
	t.Cleanup(func() { requests.Close() })
	check(t, results.SetDeadline(time.Now().Add(time.Minute)))
	return file, func(fd int) bool {
		message := []byte{byte(fd)}
		_, err := requests.Write(message)
		check(t, err)
		_, err = io.ReadFull(results, message)
		check(t, err)
		return message[0] == 1
	}
}

// resetSocket returns a connection that has been reset with one byte unread.
func resetSocket(t *testing.T) int {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer listener.Close()
	check(t, listener.SetDeadline(time.Now().Add(time.Minute)))
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	check(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	to := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: listener.Addr().(*net.TCPAddr).Port}
	_ = unix.Connect(fd, to) // the accept tells whether it has worked
	peer, err := listener.AcceptTCP()
	check(t, err)
	_, err = peer.Write([]byte{7})
	check(t, err)
	check(t, peer.SetLinger(0))
	check(t, peer.Close())
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, 100); n > 0 {
			return fd
		}
	}
	t.Fatal("no reset came")
	return -1
}

// protections lists those of a file's mappings.
func protections(t *testing.T, file string) (list string) {
	maps, err := os.ReadFile("/proc/self/maps")
	check(t, err)
	for line := range strings.Lines(string(maps)) {
		if strings.Contains(line, file) {
			list += strings.Fields(line)[1] + " "
		}
	}
	return list
}

func TestHooksHoldBackAResetHoweverTheLibraryIsLinked(t *testing.T) {
	for _, flags := range []string{"-Wl,-z,norelro", "-Wl,-z,relro,-z,lazy", "-Wl,-z,relro,-z,now", "-fno-plt"} {
		t.Run(flags, func(t *testing.T) {
			hookedFile, hooked := loadLibrary(t, flags, "marker")
			plainFile, plain := loadLibrary(t, flags)
			if got, want := protections(t, hookedFile), protections(t, plainFile); got != want {
				t.Errorf("the hooked library's pages are %s, and the other's %s", got, want)
			}

			before := DelayedWrites()
			if plain(resetSocket(t)) || DelayedWrites() != before {
				t.Error("a library that is not hooked went through the wrappers")
			}
			fd := resetSocket(t)
			if !hooked(fd) || DelayedWrites() == before {
				t.Error("a write before the last read failed, or did not count as delayed")
			}
			if n, err := unix.Read(fd, make([]byte, 8)); n != 1 {
				t.Fatalf("read %d bytes: %v", n, err)
			}
			if hooked(fd) {
				t.Error("the reset stayed hidden after the last read")
			}
		})
	}
}

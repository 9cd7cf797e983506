package clib

// libfabric and UCX hide their TCP sockets, and so do not let a completed send outlive its sender:
//
//   - The connection of a process that has died is reset if anything is sent to it. The survivor's
//     kernel keeps what had arrived, but libfabric 2 closes the socket as soon as SO_ERROR shows the
//     reset, and UCX as soon as a write fails. They lose whatever they had yet to read.
//   - They complete a send when the socket has taken it, and the reset discards what the dead
//     process's kernel had yet to transmit.
//
// Neither has a setting for this, and looking at the socket before each of their calls would leave a
// race. So their calls of send, sendmsg and getsockopt go through wrappers, which hold back a reset
// until the socket has been read dry, and count the writes that leave data behind.
//
// The wrappers that take a path are for UCX. It reads its routes and its network namespace from files
// that go when a C program's main calls pthread_exit, and then aborts or finds no path to its peers.

/*
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

uint64_t methane_delayed_writes;

static int reset_too_early(int fd, int error) {
	return (error == ECONNRESET || error == EPIPE) && recv(fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

// Asking the kernel costs a small exchange 7% of its time. The few short frames that a link sends
// beyond its last ack fit any TCP window, unless a long write has just filled it. So only a long
// or partial write is checked, and the writes that follow it on its socket.
enum { SHORT_WRITE = 1024, CHECKED_WRITES = 255 };
static uint8_t checks_left[1 << 16]; // by descriptor

// A write that meets an early reset is discarded, as the one that caused the reset was.
// EAGAIN would not do: the libraries repeat some writes without reading in between.
static ssize_t after_write(int fd, ssize_t written, ssize_t length) {
	int error = errno, unsent;
	uint8_t *checks = &checks_left[(uint16_t)fd];
	if (length > SHORT_WRITE || written < length || !methane_delayed_writes)
		*checks = CHECKED_WRITES;
	if (*checks > 0) {
		--*checks;
		if (ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && (unsent || written < length || !methane_delayed_writes))
			__atomic_add_fetch(&methane_delayed_writes, 1, __ATOMIC_SEQ_CST);
	}
	if (written < 0 && reset_too_early(fd, error))
		written = length;
	errno = error;
	return written;
}

ssize_t methane_send(int fd, const void *buf, size_t length, int flags) {
	return after_write(fd, send(fd, buf, length, flags), length);
}

ssize_t methane_sendmsg(int fd, const struct msghdr *message, int flags) {
	size_t length = 0;
	for (size_t i = 0; i < message->msg_iovlen; i++)
		length += message->msg_iov[i].iov_len;
	return after_write(fd, sendmsg(fd, message, flags), length);
}

int methane_getsockopt(int fd, int level, int name, void *value, socklen_t *size) {
	int result = getsockopt(fd, level, name, value, size);
	if (result == 0 && level == SOL_SOCKET && name == SO_ERROR && reset_too_early(fd, *(int *)value))
		*(int *)value = 0;
	return result;
}

static const char *of_thread(const char *path) {
	if (strcmp(path, "/proc/net/route") == 0)
		return "/proc/thread-self/net/route";
	return strcmp(path, "/proc/self/ns/net") == 0 ? "/proc/thread-self/ns/net" : path;
}

FILE *methane_fopen(const char *path, const char *mode) { return fopen(of_thread(path), mode); }
ssize_t methane_readlink(const char *path, char *to, size_t n) { return readlink(of_thread(path), to, n); }
int methane_stat(const char *path, struct stat *info) { return stat(of_thread(path), info); }
// This is stat to a library that was built for glibc before 2.33.
int methane_xstat(int version, const char *path, struct stat *info) { return methane_stat(path, info); }
*/
import "C"

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
)

// DelayedWrites counts the TCP writes of hooked libraries that the kernel did not transmit whole and
// at once. Their very first write counts too, so 0 means that the hooks are not seeing any.
func DelayedWrites() uint64 { return atomic.LoadUint64((*uint64)(&C.methane_delayed_writes)) }

var wrappers = map[string]unsafe.Pointer{
	"send":       C.methane_send,
	"sendmsg":    C.methane_sendmsg,
	"getsockopt": C.methane_getsockopt,
	"fopen":      C.methane_fopen,
	"readlink":   C.methane_readlink,
	"stat":       C.methane_stat,
	"__xstat":    C.methane_xstat,
}

// hook puts the wrappers in the global offset table of the shared library that has function.
// Nothing else in the process is affected. If that cannot be done, [DelayedWrites] stays 0.
//
// Every pointer below is into the library's image, which is never unloaded, and where its own ELF headers say.
//
//nolint:misspell // ELF has its own spellings
func hook(function unsafe.Pointer) {
	var library C.Dl_info
	if C.dladdr(function, &library) == 0 {
		return
	}
	base := library.dli_fbase
	header := (*C.Elf64_Ehdr)(base)
	dynamic := make(map[uintptr]uintptr)
	segments := mem.Slice[C.Elf64_Phdr](unsafe.Add(base, header.e_phoff), int(header.e_phnum))
	for _, segment := range segments {
		switch segment.p_type {
		case C.PT_DYNAMIC:
			entries := unsafe.Add(base, segment.p_vaddr)
			for _, entry := range tableAt[[2]uintptr](entries, int(segment.p_memsz)) {
				dynamic[entry[0]] = entry[1]
			}
		case C.PT_GNU_RELRO: // the loader has made these pages read-only
			inPage := C.Elf64_Addr(os.Getpagesize() - 1)
			start, end := segment.p_vaddr&^inPage, (segment.p_vaddr+segment.p_memsz)&^inPage
			if start == end { // where pages are larger than the linker expected
				continue
			}
			pages := mem.Bytes(unsafe.Add(base, start), int(end-start))
			if unix.Mprotect(pages, unix.PROT_READ|unix.PROT_WRITE) != nil {
				return
			}
			defer func() { _ = unix.Mprotect(pages, unix.PROT_READ) }() // the library works either way
		}
	}
	// glibc has added base to the offsets of these tables, and musl has not.
	table := func(tag uintptr) unsafe.Pointer { return unsafe.Add(base, dynamic[tag]%uintptr(base)) }
	for tag, sizeTag := range map[uintptr]uintptr{C.DT_JMPREL: C.DT_PLTRELSZ, C.DT_RELA: C.DT_RELASZ} {
		for _, relocation := range tableAt[C.Elf64_Rela](table(tag), int(dynamic[sizeTag])) {
			symbol := (*C.Elf64_Sym)(unsafe.Add(table(C.DT_SYMTAB), relocation.r_info>>32*C.sizeof_Elf64_Sym))
			name := C.GoString((*C.char)(unsafe.Add(table(C.DT_STRTAB), symbol.st_name)))
			if wrapper := wrappers[name]; wrapper != nil {
				*(*uintptr)(unsafe.Add(base, relocation.r_offset)) = uintptr(wrapper)
			}
		}
	}
}

func tableAt[Entry any](start unsafe.Pointer, bytes int) []Entry {
	return mem.Cast[Entry](mem.Bytes(start, bytes))
}

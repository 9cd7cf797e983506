package clib

/*
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

#ifndef __GLIBC__ // the only one with versions of symbols
#define dlvsym(library, name, version) dlsym(library, name)
#endif

static void *find(void *library, const char *name, const char *version) {
	return version ? dlvsym(library, name, version) : dlsym(library, name);
}

static struct sigaction actions[NSIG];
static stack_t stack;

static void save_signals(void) {
	for (int sig = 1; sig < NSIG; sig++)
		sigaction(sig, NULL, &actions[sig]);
	sigaltstack(NULL, &stack);
}

// A change that Go itself made meanwhile, as a profile does, is left alone.
static void restore_signals(void) {
	Dl_info ours, owner;
	dladdr((void *)restore_signals, &ours);
	for (int sig = 1; sig < NSIG; sig++) {
		struct sigaction now;
		if (sigaction(sig, NULL, &now) != 0 || now.sa_handler == actions[sig].sa_handler)
			continue;
		if (dladdr((void *)now.sa_handler, &owner) && owner.dli_fbase != ours.dli_fbase)
			sigaction(sig, &actions[sig], NULL);
	}
	sigaltstack(&stack, NULL);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/methane/methane/internal/mem"
)

var guarding sync.Mutex

// Guard runs call, and then takes back the signal handlers and the signal stack
// that C libraries replaced during it. Go's own must stay: theirs would turn a
// nil dereference or a SIGTERM into the death of the process.
func Guard(call func()) {
	guarding.Lock()
	defer guarding.Unlock()
	runtime.LockOSThread() // the signal stack belongs to the thread
	defer runtime.UnlockOSThread()
	C.save_signals()
	defer C.restore_signals()
	call()
}

// Load opens a library for good. It fills table, a C structure with one function pointer for each
// word of names. A name may end in "@" and a version of the symbol.
//
// It also hooks the libraries that have the functions in toHook, which are this one or those that
// it depends on; see hooks_linux.go.
func Load[T any](file, names string, table *T, toHook ...string) (err error) {
	Guard(func() {
		err = load(file, strings.Fields(names), unsafe.Pointer(table), toHook)
	})
	return err
}

func load(file string, names []string, table unsafe.Pointer, toHook []string) error {
	library := C.dlopen(String[C.char](file), C.RTLD_LAZY)
	if library == nil {
		return errors.New(C.GoString(C.dlerror()))
	}
	pointers := mem.Slice[unsafe.Pointer](table, len(names))
	for i, name := range names {
		name, version, _ := strings.Cut(name, "@")
		pointers[i] = C.find(library, String[C.char](name), String[C.char](version))
		if pointers[i] == nil {
			return fmt.Errorf("%s is too old to have %s", file, name)
		}
	}
	for _, name := range toHook {
		hook(C.dlsym(library, String[C.char](name)))
	}
	return nil
}

// NoHeaders is the error of a netmod that was compiled without its library's headers.
// Go's build cache does not notice that they have been installed since, hence the -a.
func NoHeaders(library, debian, fedora string) error {
	return fmt.Errorf("this program was built without the headers of %s: "+
		"install them (Debian: %s, Fedora: %s), and rebuild it with go build -a",
		library, debian, fedora)
}

// SetDefault gives C code an environment variable, unless the user has set it.
// Package os, and so the processes that Go starts, do not see it.
func SetDefault(name, value string) { setenv(name, value, 0) }

// Override is [SetDefault] for a value that must win over the user's.
func Override(name, value string) { setenv(name, value, 1) }

func setenv(name, value string, overwrite C.int) {
	C.setenv(String[C.char](name), String[C.char](value), overwrite)
}

// String returns text as a string of the calling package's C.char, or nil if it is empty.
// It is in Go's memory, so C must not keep it after the call to which it is passed.
func String[Char any](text string) *Char {
	if text == "" {
		return nil
	}
	return mem.At[Char](mem.Base([]byte(text + "\x00")))
}

// New returns a zero T in C's memory, which C may keep until [Free].
func New[T any]() *T { return (*T)(C.calloc(1, C.size_t(mem.SizeOf[T]()))) }

// Free frees C's memory.
func Free[T any](p *T) { C.free(unsafe.Pointer(p)) }

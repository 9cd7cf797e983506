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
	return *version ? dlvsym(library, name, version) : dlsym(library, name);
}

struct signals {
	struct sigaction actions[NSIG];
	stack_t stack;
};

static void save_signals(struct signals *saved) {
	for (int sig = 1; sig < NSIG; sig++)
		sigaction(sig, NULL, &saved->actions[sig]);
	sigaltstack(NULL, &saved->stack);
}

// A change that Go itself made meanwhile, as a profile does, is left alone.
static void restore_signals(struct signals *saved) {
	Dl_info ours, owner;
	dladdr((void *)restore_signals, &ours);
	for (int sig = 1; sig < NSIG; sig++) {
		struct sigaction now;
		if (sigaction(sig, NULL, &now) == 0 && now.sa_handler != saved->actions[sig].sa_handler &&
		    dladdr((void *)now.sa_handler, &owner) && owner.dli_fbase != ours.dli_fbase)
			sigaction(sig, &saved->actions[sig], NULL);
	}
	sigaltstack(&saved->stack, NULL);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"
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
	// The saved state has addresses within Go's memory, so it lives in C's.
	saved := (*C.struct_signals)(C.calloc(1, C.sizeof_struct_signals))
	defer C.free(unsafe.Pointer(saved))
	C.save_signals(saved)
	defer C.restore_signals(saved)
	call()
}

// A Symbol names a function, and the C function pointer that is to hold it.
type Symbol struct {
	Name    string
	Version string         // if the library has several of that name
	Pointer unsafe.Pointer // to a function pointer in C's memory, which Load sets
}

// Load opens a library for good, and fills in the symbols. It also hooks it, or a library that it
// depends on, for each function of theirs that is named in toHook; see hooks_linux.go.
func Load(file string, symbols []Symbol, toHook ...string) (err error) {
	Guard(func() { err = load(file, symbols, toHook) })
	return err
}

func load(file string, symbols []Symbol, toHook []string) error {
	var text Strings
	defer text.Free()
	library := C.dlopen(text.c(file), C.RTLD_LAZY)
	if library == nil {
		return errors.New(C.GoString(C.dlerror()))
	}
	for _, s := range symbols {
		function := C.find(library, text.c(s.Name), text.c(s.Version))
		if function == nil {
			return fmt.Errorf("%s is too old to have %s", file, s.Name)
		}
		*(*unsafe.Pointer)(s.Pointer) = function
	}
	for _, name := range toHook {
		hook(C.dlsym(library, text.c(name)))
	}
	return nil
}

// NoHeaders is the error of a netmod that was compiled without its library's headers.
// Go's build cache does not notice that they have been installed since, hence the -a.
func NoHeaders(library, debian, fedora string) error {
	return fmt.Errorf("this program was built without the headers of %s: install them (Debian: %s, Fedora: %s), "+
		"and rebuild it with go build -a", library, debian, fedora)
}

// SetDefault gives C code an environment variable, unless the user has set it.
// Package os, and so the processes that Go starts, do not see it.
func SetDefault(name, value string) { setenv(name, value, 0) }

// Override is [SetDefault] for a value that must win over the user's.
func Override(name, value string) { setenv(name, value, 1) }

func setenv(name, value string, overwrite C.int) {
	var text Strings
	defer text.Free()
	C.setenv(text.c(name), text.c(value), overwrite)
}

// Strings makes C strings, and frees them together.
type Strings []unsafe.Pointer

// New returns a copy of text as a C string.
func (s *Strings) New(text string) unsafe.Pointer {
	*s = append(*s, unsafe.Pointer(C.CString(text)))
	return (*s)[len(*s)-1]
}

func (s *Strings) c(text string) *C.char { return (*C.char)(s.New(text)) }

// Free frees every string that New returned.
func (s *Strings) Free() {
	for _, text := range *s {
		C.free(text)
	}
}

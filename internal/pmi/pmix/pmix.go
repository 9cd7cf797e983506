package pmix

/*
#cgo linux LDFLAGS: -ldl
// Debian keeps the header off the usual path.
#cgo linux,amd64 CFLAGS: -I/usr/lib/x86_64-linux-gnu/pmix2/include
#cgo linux,arm64 CFLAGS: -I/usr/lib/aarch64-linux-gnu/pmix2/include
#include "shim.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe" // only to hand C strings back to free

	"github.com/methane/methane/internal/pmi"
)

func init() { pmi.PMIx = library{} }

// library implements [pmi.PMIxLibrary].
type library struct{}

func errorOf(status C.int) error {
	if status == C.PMIX_SUCCESS {
		return nil
	}
	return errors.New("PMIx: " + C.GoString(C.describe(status)))
}

func (library) Init() (rank int, err error) {
	if C.HAVE_PMIX == 0 {
		return 0, fmt.Errorf("%w, or install its headers (Debian: libpmix-dev, Fedora: pmix-devel) "+
			"and rebuild with go build -a", pmi.ErrNoPMIx)
	}
	runtime.LockOSThread() // dlerror's text belongs to the thread
	defer runtime.UnlockOSThread()
	if why := C.load(); why != nil {
		return 0, fmt.Errorf("the launcher speaks PMIx, but its client library cannot be loaded; "+
			"install it, or run srun --mpi=pmi2 or Methane's mpiexec: %s", C.GoString(why))
	}
	var n C.uint32_t
	err = errorOf(C.start(&n))
	return int(n), err
}

func (library) Size() (int, error) {
	var n C.uint32_t
	if err := errorOf(C.get_size(&n)); err != nil {
		return 0, err
	}
	return int(n), nil
}

func (library) LocalPeers() (string, error) {
	var value *C.char
	err := errorOf(C.get_local_peers(&value))
	defer C.free(unsafe.Pointer(value))
	return C.GoString(value), err
}

func (library) Put(key, value string) error {
	cKey, cValue := C.CString(key), C.CString(value)
	defer C.free(unsafe.Pointer(cKey))
	defer C.free(unsafe.Pointer(cValue))
	return errorOf(C.put_string(cKey, cValue))
}

func (library) Get(rank int, key string) (string, error) {
	cKey := C.CString(key)
	defer C.free(unsafe.Pointer(cKey))
	var value *C.char
	if err := errorOf(C.get_string(C.uint32_t(rank), cKey, &value)); err != nil {
		return "", err
	}
	defer C.free(unsafe.Pointer(value))
	return C.GoString(value), nil
}

func (library) Fence() error    { return errorOf(C.fence()) }
func (library) Abort(code int)  { C.abort_job(C.int(code)) }
func (library) Finalize() error { return errorOf(C.finalize()) }

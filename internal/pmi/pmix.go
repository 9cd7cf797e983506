//go:build cgo

package pmi

/*
#cgo linux LDFLAGS: -ldl
// Debian keeps the header off the usual path.
#cgo linux,amd64 CFLAGS: -I/usr/lib/x86_64-linux-gnu/pmix2/include
#cgo linux,arm64 CFLAGS: -I/usr/lib/aarch64-linux-gnu/pmix2/include
#include "pmix_shim.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"strings"
	"unsafe" // only to hand C strings back to free
)

// A pmixClient is the link to a launcher that speaks PMIx.
type pmixClient struct {
	opened  bool
	fencing chan struct{} // full while a fence, perhaps an abandoned one, is under way
}

func newPMIx() (link, error) {
	if C.HAVE_PMIX == 0 {
		return nil, noPMIx("install its headers (Debian: libpmix-dev, Fedora: pmix-devel) " +
			"and rebuild with go build -a")
	}
	return &pmixClient{fencing: make(chan struct{}, 1)}, nil
}

func pmixError(status C.int) error {
	if status == C.PMIX_SUCCESS {
		return nil
	}
	return errors.New("PMIx: " + C.GoString(C.describe(status)))
}

func loadPMIx() error {
	runtime.LockOSThread() // dlerror's text belongs to the thread
	defer runtime.UnlockOSThread()
	if why := C.load(); why != nil {
		return fmt.Errorf("the launcher speaks PMIx, but its client library cannot be loaded; "+
			"install it, or run srun --mpi=pmi2 or Methane's mpiexec: %s", C.GoString(why))
	}
	return nil
}

func (p *pmixClient) open(context.Context) (identity, error) {
	if p.opened {
		return identity{}, errJoinedOnce
	}
	if err := loadPMIx(); err != nil {
		return identity{}, err
	}
	var rank C.uint32_t
	if err := pmixError(C.start(&rank)); err != nil {
		return identity{}, err
	}
	p.opened = true
	var size, localSize C.uint32_t
	if err := pmixError(C.get_size(false, &size)); err != nil {
		return identity{}, fmt.Errorf("ask for the job's size: %w", err)
	}
	if C.get_size(true, &localSize) != C.PMIX_SUCCESS {
		localSize = 0
	}
	return identity{rank: int(rank), size: int(size), localSize: int(localSize)}, nil
}

func (p *pmixClient) put(name entry, value string) error {
	// The mark keeps an empty value from turning into a null one.
	key, text := C.CString(chunkKey(name, 0)), C.CString(":"+escape(value))
	defer C.free(unsafe.Pointer(key))
	defer C.free(unsafe.Pointer(text))
	return pmixError(C.put_string(key, text))
}

func (p *pmixClient) get(name entry) (string, error) {
	key := C.CString(chunkKey(name, 0))
	defer C.free(unsafe.Pointer(key))
	var text *C.char
	if err := pmixError(C.get_string(C.uint32_t(name.rank), key, &text)); err != nil {
		return "", err
	}
	defer C.free(unsafe.Pointer(text))
	return url.QueryUnescape(strings.TrimPrefix(C.GoString(text), ":"))
}

func (p *pmixClient) barrier(ctx context.Context) error {
	select {
	case p.fencing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	result := make(chan error, 1)
	go func() {
		err := pmixError(C.fence())
		<-p.fencing
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *pmixClient) abort(code int, message string) {
	printBeforeAbort(message)
	C.abort_job(C.int(code))
}

func (p *pmixClient) finalize() error { return pmixError(C.finalize()) }

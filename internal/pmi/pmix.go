//go:build pmix && cgo

package pmi

/*
#cgo linux LDFLAGS: -ldl
#cgo amd64 CFLAGS: -I/usr/lib/x86_64-linux-gnu/pmix2/include
#cgo arm64 CFLAGS: -I/usr/lib/aarch64-linux-gnu/pmix2/include
#include <dlfcn.h>
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>

// The header's macros call into the library, which is not linked, so these
// shims fill the structures themselves.

#define PMIX_CALLS(X) X(Init) X(Finalize) X(Abort) X(Put) X(Commit) X(Fence) X(Get) X(Error_string)
#define DECLARE(name) static __typeof__(PMIx_##name) *call_##name;
#define RESOLVE(name) if (!(call_##name = dlsym(library, "PMIx_" #name))) return dlerror();
PMIX_CALLS(DECLARE)

static pmix_proc_t self;

static const char *load(void) {
	void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
	if (!library) return dlerror();
	PMIX_CALLS(RESOLVE)
	return NULL;
}

static int start(pmix_rank_t *rank) {
	int status = call_Init(&self, NULL, 0);
	*rank = self.rank;
	return status;
}

static int get(pmix_rank_t rank, const char *key, pmix_data_type_t type, pmix_value_t *out) {
	pmix_proc_t proc = self;
	// A value may have to be fetched from another host, and a missing one is waited for.
	pmix_info_t seconds = {.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = 60}};
	pmix_value_t *value;
	proc.rank = rank;
	int status = call_Get(&proc, key, &seconds, 1, &value);
	if (status != PMIX_SUCCESS) return status;
	*out = *value;
	free(value);
	return out->type == type ? PMIX_SUCCESS : PMIX_ERR_TYPE_MISMATCH;
}

static int get_size(bool local, uint32_t *size) {
	pmix_value_t value = {0};
	int status = get(PMIX_RANK_WILDCARD, local ? PMIX_LOCAL_SIZE : PMIX_JOB_SIZE, PMIX_UINT32, &value);
	*size = value.data.uint32;
	return status;
}

static int get_string(pmix_rank_t rank, const char *key, char **text) {
	pmix_value_t value = {0};
	int status = get(rank, key, PMIX_STRING, &value);
	*text = status == PMIX_SUCCESS ? value.data.string : NULL;
	return status;
}

static int put_string(const char *key, char *text) {
	pmix_key_t name;
	snprintf(name, sizeof name, "%s", key);
	return call_Put(PMIX_GLOBAL, name, &(pmix_value_t){.type = PMIX_STRING, .data.string = text});
}

// The values are collected, as their owner may have left when one is wanted.
static int fence(void) {
	pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
	int status = call_Commit();
	return status != PMIX_SUCCESS ? status : call_Fence(NULL, 0, &collect, 1);
}

static void abort_job(int code) { call_Abort(code, "", NULL, 0); }
static int finalize(void) { return call_Finalize(NULL, 0); }
static const char *describe(int status) { return call_Error_string(status); }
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

func newPMIx() (link, error) { return &pmixClient{fencing: make(chan struct{}, 1)}, nil }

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
		return fmt.Errorf("the launcher speaks PMIx, but its client library cannot be loaded; install it, or run srun --mpi=pmi2 or Methane's mpiexec: %s", C.GoString(why))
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
	var rank C.pmix_rank_t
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
	if err := pmixError(C.get_string(C.pmix_rank_t(name.rank), key, &text)); err != nil {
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

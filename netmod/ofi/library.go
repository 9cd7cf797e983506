//go:build cgo && !noofi

package ofi

/*
#include "shim.h"
struct mofi_library mofi;
*/
import "C"

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/methane/methane/netmod/internal/clib"
	"github.com/methane/methane/netmod/internal/framed"
	"github.com/methane/methane/netmod/internal/rdma"
)

// maxPart is the most that is sent as one message, on any provider.
const maxPart = 1 << 30

var load = sync.OnceValue(func() error {
	if C.MOFI_HEADERS == 0 {
		return clib.NoHeaders("libfabric", "libfabric-dev", "libfabric-devel")
	}
	configure()
	return clib.Load("libfabric.so.1", C.MOFI_NAMES, &C.mofi, "fi_version")
})

// configure makes the settings that libfabric takes only from the environment.
func configure() {
	// The usual registration cache learns of freed pages by hooking libc, which Go
	// bypasses, and would go on sending from the old ones. These two ask the kernel.
	if monitor := os.Getenv("FI_MR_CACHE_MONITOR"); monitor != "userfaultfd" && monitor != "kdreg2" {
		clib.Override("FI_MR_CACHE_MONITOR", "disabled")
	}
	// One of Debian's dependencies takes the signals as it loads.
	clib.SetDefault("IPATH_NO_BACKTRACE", "1")
	// A peer's connection ends with its address.
	clib.Override("FI_AV_REMOVE_CLEANUP", "1")
	// Writes through io_uring would bypass clib's hooks.
	clib.Override("FI_TCP_IO_URING", "0")
	clib.Override("FI_NET_IO_URING", "0")
	// rxm would look for new connections only every 10 ms.
	clib.SetDefault("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "500")
	// Over tcp, rxm would set 64 MiB aside for messages that have no receive, and
	// add a round trip to long ones. Ours always have one.
	clib.SetDefault("FI_OFI_RXM_MSG_RX_SIZE", "128")
	clib.SetDefault("FI_OFI_RXM_EAGER_LIMIT", strconv.Itoa(maxPart+framed.Padding))
	// rxm sizes a queue for this many peers. That of a software device cannot be as
	// large as the default asks, and that of tcp grows when it must.
	if !slices.ContainsFunc(rdma.Devices(), func(d rdma.Device) bool { return !d.Software }) {
		clib.SetDefault("FI_UNIVERSE_SIZE", "64")
	}
}

func version() string {
	packed := C.mofi_version()
	return fmt.Sprintf("%d.%d", packed>>16, packed&0xffff)
}

// An errno is a positive libfabric error number.
type errno int

func (e errno) Error() string { return C.GoString(C.mofi_strerror(C.int(e))) }

// Unwrap relies on libfabric's numbers being the system's, where the system has them.
func (e errno) Unwrap() error { return syscall.Errno(e) }

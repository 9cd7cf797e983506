//go:build cgo

package ucx

/*
#include "shim.h"
struct mucx_library mucx;
*/
import "C"

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/methane/methane/netmod/internal/clib"
	"github.com/methane/methane/netmod/internal/framed"
	"github.com/methane/methane/netmod/internal/rdma"
)

var load = sync.OnceValue(func() error {
	if C.MUCX_HEADERS == 0 {
		return clib.NoHeaders("UCX 1.13 or later", "libucx-dev", "ucx-devel")
	}
	configure()
	// These two are in libucs, which makes the tcp transport's socket calls, and in libuct, which reads the routes.
	err := clib.Load("libucp.so.0", C.MUCX_NAMES, &C.mucx, "ucs_status_string", "uct_query_components")
	if err != nil {
		return err
	}
	// Over TCP, 1.13 aborts if a peer dies while it sends from the user's buffer.
	// 1.22 does not. Those before it are made to copy.
	var major, minor, release C.unsigned
	C.mucx_version(&major, &minor, &release)
	version = fmt.Sprintf("%d.%d.%d", major, minor, release)
	before122 = major == 1 && minor < 22
	if before122 {
		clib.SetDefault("UCX_TCP_MAX_IOV", "0")
	}
	return nil
})

// The library's version, once it is loaded.
var (
	version   string
	before122 bool
)

// configure makes the settings that UCX reads as it loads, or that every version takes
// only from the environment.
func configure() {
	// The registration cache learns of freed pages by hooking libc, which Go
	// bypasses, and would go on sending from the old ones. The last two are one
	// setting's names in later and in earlier versions.
	clib.Override("UCX_MEM_EVENTS", "no")
	clib.Override("UCX_RCACHE_ENABLE", "n")
	clib.Override("UCX_IB_REG_METHODS", "direct")
	// UCX would take the signals that Go turns into panics, and SIGHUP.
	clib.Override("UCX_HANDLE_ERRORS", "none")
	clib.Override("UCX_DEBUG_SIGNO", "0")
	// Each version knows only some of these, and every rank would log the errors that UCX returns.
	clib.SetDefault("UCX_WARN_UNUSED_ENV_VARS", "n")
	clib.SetDefault("UCX_LOG_LEVEL", "fatal")
	clib.SetDefault("UCX_LOG_FILE", "stderr")
	// Connecting to a silent host must not hold up the other links.
	clib.SetDefault("UCX_TCP_CONN_NB", "y")
	// With the default of 8 KiB, a wide frame would take nine system calls.
	segment := strconv.Itoa(framed.WideFrame + 1<<10)
	clib.SetDefault("UCX_TCP_TX_SEG_SIZE", segment)
	clib.SetDefault("UCX_TCP_RX_SEG_SIZE", segment)
}

// A status is a UCX error.
type status C.ucs_status_t

func (s status) Error() string { return C.GoString(C.mucx_status(C.int(s))) }

func asError(result C.ucs_status_t) error {
	if result == C.UCS_OK {
		return nil
	}
	return status(result)
}

func check(result C.mucx_result) error {
	if result.call == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", C.GoString(result.call), status(result.status))
}

// newContext starts UCX. If local is valid, TCP keeps to its interface.
func newContext(local netip.Addr, peers int) (context C.ucp_context_h, err error) {
	if err := load(); err != nil {
		return nil, err
	}
	var allowed string
	if local.IsValid() && os.Getenv("UCX_NET_DEVICES") == "" {
		if allowed, err = devices(local); err != nil {
			return nil, err
		}
	}
	if context, err = start("", allowed, peers); err != nil {
		return nil, fmt.Errorf("%w, with UCX_TLS=%q and UCX_NET_DEVICES=%q%s",
			err, os.Getenv("UCX_TLS"), os.Getenv("UCX_NET_DEVICES"), alternatives())
	}
	return context, nil
}

// start leaves an empty setting to the environment.
func start(transports, devices string, peers int) (context C.ucp_context_h, err error) {
	// Frames go eagerly, so that they need nothing of a sender that may die.
	threshold := strconv.Itoa(framed.WideFrame + 1)
	clib.Guard(func() {
		err = check(C.mucx_init(
			clib.String[C.char](threshold),
			clib.String[C.char](transports),
			clib.String[C.char](devices),
			C.size_t(max(peers, 1)), &context))
	})
	return context, err
}

// alternatives tells what UCX would have without the user's settings.
func alternatives() string {
	context, err := start("all", "all", 1)
	if err != nil {
		return ""
	}
	defer C.mucx_cleanup(context)
	return "; this host has " + strings.Join(resources(context), ", ")
}

// devices lists the interface that has local, and every RDMA port.
func devices(local netip.Addr) (string, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return "", err
	}
	ip := net.IP(local.AsSlice())
	isLocal := func(address net.Addr) bool {
		network, ok := address.(*net.IPNet)
		return ok && (network.IP.Equal(ip) || ip.IsLoopback() && network.IP.IsLoopback())
	}
	for _, candidate := range interfaces {
		addresses, _ := candidate.Addrs() // one that has gone meanwhile has none
		if slices.ContainsFunc(addresses, isLocal) {
			names := []string{candidate.Name}
			for _, device := range rdma.Devices() {
				names = append(names, device.Ports...)
			}
			return strings.Join(names, ","), nil
		}
	}
	return "", fmt.Errorf("no interface has the address %v", local)
}

// resources lists what a context can use between hosts, as in "rc_verbs/mlx5_0:1".
// UCX tells only in print.
func resources(context C.ucp_context_h) (names []string) {
	text := C.mucx_describe(context)
	defer clib.Free(text)
	for _, word := range strings.Fields(C.GoString(text)) {
		transport, _, isResource := strings.Cut(word, "/")
		family, _, _ := strings.Cut(transport, "_")
		if isResource && slices.Contains([]string{"tcp", "rc", "ud", "dc", "srd", "ugni"}, family) {
			names = append(names, word)
		}
	}
	return names
}

func anyRDMA(resources []string) bool {
	return slices.ContainsFunc(resources, func(name string) bool { return !strings.HasPrefix(name, "tcp/") })
}

//go:build cgo

package ucx

/*
#include "shim.h"
struct mucx_library mucx;
*/
import "C"

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/methane/methane/netmod/internal/clib"
	"github.com/methane/methane/netmod/internal/framed"
	"github.com/methane/methane/netmod/internal/rdma"
)

var load = sync.OnceValue(func() error {
	if C.MUCX_HEADERS == 0 {
		return clib.NoHeaders("UCX 1.13 or later", "libucx-dev", "ucx-devel")
	}
	configure()
	names := strings.Fields(C.GoString(C.mucx_names()))
	// The structure has one function pointer for each name, and nothing else.
	pointers := unsafe.Slice((*unsafe.Pointer)(unsafe.Pointer(&C.mucx)), len(names))
	var symbols []clib.Symbol
	for i, name := range names {
		symbols = append(symbols, clib.Symbol{Name: name, Pointer: unsafe.Pointer(&pointers[i])})
	}
	// These two are in libucs, which makes the tcp transport's socket calls, and in libuct, which reads the routes.
	if err := clib.Load("libucp.so.0", symbols, "ucs_status_string", "uct_query_components"); err != nil {
		return err
	}
	// Over TCP, 1.13 aborts if a peer dies while it sends from the user's buffer.
	// 1.22 does not. Those before it are made to copy.
	var major, minor, release C.unsigned
	C.mucx_version(&major, &minor, &release)
	version, before122 = fmt.Sprintf("%d.%d.%d", major, minor, release), major == 1 && minor < 22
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

func (s status) Error() string { return C.GoString(C.mucx_status(C.ucs_status_t(s))) }

func asError(result C.ucs_status_t) error {
	if result == C.UCS_OK {
		return nil
	}
	return status(result)
}

func check(call string, result C.ucs_status_t) error {
	if err := asError(result); err != nil {
		return fmt.Errorf("%s: %w", call, err)
	}
	return nil
}

// newContext starts UCX. If local is valid, TCP keeps to its interface.
func newContext(local netip.Addr, peers int) (context C.ucp_context_h, err error) {
	if err := load(); err != nil {
		return nil, err
	}
	// Frames go eagerly, so that they need nothing of a sender that may die.
	settings := map[string]string{"RNDV_THRESH": strconv.Itoa(framed.WideFrame + 1)}
	if local.IsValid() && os.Getenv("UCX_NET_DEVICES") == "" {
		if settings["NET_DEVICES"], err = devices(local); err != nil {
			return nil, err
		}
	}
	clib.Guard(func() { context, err = start(settings, peers) })
	if err != nil {
		return nil, fmt.Errorf("%w, with UCX_TLS=%q and UCX_NET_DEVICES=%q%s",
			err, os.Getenv("UCX_TLS"), os.Getenv("UCX_NET_DEVICES"), alternatives())
	}
	return context, nil
}

func start(settings map[string]string, peers int) (context C.ucp_context_h, err error) {
	var config *C.ucp_config_t
	if err := check("ucp_config_read", C.mucx_config_read(&config)); err != nil {
		return nil, err
	}
	defer C.mucx_config_release(config)
	var text clib.Strings
	defer text.Free()
	for name, value := range settings {
		result := C.mucx_config_modify(config, (*C.char)(text.New(name)), (*C.char)(text.New(value)))
		if err := check("UCX_"+name, result); err != nil {
			return nil, err
		}
	}
	params := C.ucp_params_t{
		field_mask:        C.UCP_PARAM_FIELD_FEATURES | C.UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
		features:          C.UCP_FEATURE_TAG | C.UCP_FEATURE_WAKEUP,
		estimated_num_eps: C.size_t(max(peers, 1)),
	}
	err = check("ucp_init", C.mucx_init(&params, config, &context))
	return context, err
}

// alternatives tells what UCX would have without the user's settings.
func alternatives() (text string) {
	clib.Guard(func() {
		if context, err := start(map[string]string{"TLS": "all", "NET_DEVICES": "all"}, 1); err == nil {
			defer C.mucx_cleanup(context)
			text = "; this host has " + strings.Join(resources(context), ", ")
		}
	})
	return text
}

// devices lists the interface that has local, and every RDMA port.
func devices(local netip.Addr) (string, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return "", err
	}
	ip := net.IP(local.AsSlice())
	i := slices.IndexFunc(interfaces, func(device net.Interface) bool {
		addresses, _ := device.Addrs() // one that has gone meanwhile has none
		return slices.ContainsFunc(addresses, func(address net.Addr) bool {
			network, ok := address.(*net.IPNet)
			return ok && (network.IP.Equal(ip) || ip.IsLoopback() && network.IP.IsLoopback())
		})
	})
	if i < 0 {
		return "", errors.New("no interface has the address " + local.String())
	}
	names := []string{interfaces[i].Name}
	for _, device := range rdma.Devices() {
		names = append(names, device.Ports...)
	}
	return strings.Join(names, ","), nil
}

// resources lists what a context can use between hosts, as in "rc_verbs/mlx5_0:1".
// UCX tells only in print.
func resources(context C.ucp_context_h) (names []string) {
	text := C.mucx_describe(context)
	defer C.free(unsafe.Pointer(text))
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

//go:build cgo && !noofi

package ofi

// #include "shim.h"
import "C"

import (
	"fmt"
	"math/bits"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod/internal/clib"
	"github.com/methane/methane/netmod/internal/framed"
)

// A provider is one way that libfabric can run: a provider on a device.
type provider struct{ info *C.struct_fi_info }

func (p provider) free() { C.mofi_freeinfo(p.info) }

func (p provider) name() string { return C.GoString(p.info.fabric_attr.prov_name) }

// core is the lowest layer, as "tcp" is of "tcp;ofi_rxm".
func (p provider) core() string {
	core, _, _ := strings.Cut(p.name(), ";")
	return core
}

func (p provider) layeredOnRxm() bool { return strings.HasSuffix(p.name(), ";ofi_rxm") }

// interfaceSettings has the providers that run on the kernel's sockets.
var interfaceSettings = map[string]string{"tcp": "FI_TCP_IFACE", "net": "FI_NET_IFACE"}

// unfit has the providers and layers that fail the conformance suite. The first holds
// messages back, and the others go on writing to a receive after its peer is removed.
var unfit = []string{"sockets", "udp", "ofi_rxd"}

func (p provider) onSockets() bool { return interfaceSettings[p.core()] != "" }

// followsConfig reports whether the interface is the device's to choose, not the user's or the hardware's.
func (p provider) followsConfig() bool {
	return p.onSockets() && os.Getenv(interfaceSettings[p.core()]) == ""
}

// streams reports whether a message of any length goes into a TCP socket as it is.
// After 1.17, rxm cuts long ones up, and loses their receives if the sender dies.
func (p provider) streams() bool {
	major, minor := version()
	return p.name() == "tcp" || p.name() == "net" || p.name() == "tcp;ofi_rxm" && major == 1 && minor == 17
}

func (p provider) frameSize() int {
	if p.streams() {
		return framed.WideFrame
	}
	return framed.NarrowFrame
}

// receives is how many transfers a link takes at a time. libfabric has no call that stops a
// receive which has begun. Where [conn.Abort] knows no other way, the program's memory is never
// posted, and large messages go through frames.
func (p provider) receives() int {
	if p.layeredOnRxm() || p.onSockets() {
		return tune.NetTransfers
	}
	return 0
}

func (p provider) partSize() int { return int(min(p.info.ep_attr.max_msg_size, maxPart)) }

func (p provider) usable() bool {
	tagBits := bits.Len64(uint64(p.info.ep_attr.mem_tag_format))
	return (tagBits == 0 || tagBits >= framed.TagBits) && p.partSize() >= p.frameSize() &&
		!slices.ContainsFunc(strings.Split(p.name(), ";"), func(layer string) bool { return slices.Contains(unfit, layer) })
}

// host decodes a fabric address, if it is an IP one.
func (p provider) host(address []byte) (none netip.Addr) {
	const v4At, v6At = 4, 8 // in sockaddr_in and sockaddr_in6
	switch format := p.info.addr_format; {
	case format == C.FI_SOCKADDR_IN && len(address) >= v4At+4:
		return netip.AddrFrom4([4]byte(address[v4At:]))
	case format == C.FI_SOCKADDR_IN6 && len(address) >= v6At+16:
		return netip.AddrFrom16([16]byte(address[v6At:]))
	}
	return none
}

func (p provider) localAddr() netip.Addr {
	return p.host(C.GoBytes(p.info.src_addr, C.int(p.info.src_addrlen)))
}

// newHints says what we need, and which of a provider's demands we can meet.
func newHints() *C.struct_fi_info {
	hints := C.mofi_dupinfo(nil)
	hints.caps = C.FI_TAGGED | C.FI_REMOTE_COMM
	hints.mode = C.FI_CONTEXT | C.FI_CONTEXT2
	hints.ep_attr._type = C.FI_EP_RDM
	domain := hints.domain_attr
	domain.threading = C.FI_THREAD_DOMAIN
	C.mofi_want_manual_progress(domain)
	domain.resource_mgmt = C.FI_RM_ENABLED
	domain.mr_mode = C.FI_MR_LOCAL | C.FI_MR_VIRT_ADDR | C.FI_MR_ALLOCATED | C.FI_MR_PROV_KEY | C.FI_MR_ENDPOINT
	return hints
}

// query returns a list that the caller frees, and its members.
func query(node string, flags C.uint64_t, hints *C.struct_fi_info) (list provider, members []provider) {
	var text clib.Strings
	defer text.Free()
	var source *C.char
	if node != "" {
		source = (*C.char)(text.New(node))
	}
	// The first call loads the providers. A failure leaves the list empty.
	clib.Guard(func() { C.mofi_getinfo(source, flags, hints, &list.info) })
	for info := list.info; info != nil; info = info.next {
		members = append(members, provider{info})
	}
	return list, members
}

// choose returns the best provider that FI_PROVIDER allows, for the caller to
// free. If local is valid, it decides among interfaces.
func choose(local netip.Addr) (provider, error) {
	if err := load(); err != nil {
		return provider{}, err
	}
	hints := newHints()
	defer C.mofi_freeinfo(hints)
	list, found := query("", 0, hints)
	defer list.free()
	found = slices.DeleteFunc(found, func(p provider) bool { return !p.usable() })
	if len(found) == 0 {
		return provider{}, noProvider()
	}
	// If the user's interface is not there, the provider has no address, and no peer could call it.
	core := found[0].core()
	found = slices.DeleteFunc(found, func(p provider) bool {
		return p.onSockets() && !p.followsConfig() && !p.localAddr().IsValid()
	})
	if len(found) == 0 {
		name := interfaceSettings[core]
		return provider{}, fmt.Errorf("%s=%q names no interface that provider %s can use", name, os.Getenv(name), core)
	}
	best := found[max(0, slices.IndexFunc(found, func(p provider) bool { return !p.onSockets() }))]
	local = local.Unmap()
	if best.followsConfig() && local.IsValid() {
		hints.fabric_attr.prov_name = C.CString(best.name()) // freed with the hints
		bound, onLocal := query(local.String(), C.FI_SOURCE, hints)
		defer bound.free()
		if len(onLocal) == 0 {
			return provider{}, fmt.Errorf("provider %s cannot use the address %v", best.name(), local)
		}
		best = onLocal[0]
	} else if i := slices.IndexFunc(found, func(p provider) bool {
		return p.name() == best.name() && local.IsValid() && p.localAddr() == local.WithZone("")
	}); i >= 0 {
		best = found[i]
	}
	return provider{C.mofi_dupinfo(best.info)}, nil
}

func noProvider() error {
	list, all := query("", C.FI_PROV_ATTR_ONLY, nil)
	defer list.free()
	var names []string
	for _, p := range all {
		name := p.name()
		if !slices.Contains(unfit, name) && !strings.HasPrefix(name, "ofi_hook") && !strings.HasPrefix(name, "off_") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	wanted, advice := os.Getenv("FI_PROVIDER"), ""
	if strings.Contains(wanted, "mlx") {
		advice = "; for what mlx drives, set METHANE_NETMOD=ucx"
	}
	major, minor := version()
	return fmt.Errorf("no provider works here with FI_PROVIDER=%q; libfabric %d.%d has these to try: %s%s",
		wanted, major, minor, strings.Join(names, ", "), advice)
}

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
	if p.name() == "tcp;ofi_rxm" {
		return version() == "1.17"
	}
	return p.name() == "tcp" || p.name() == "net"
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
	for layer := range strings.SplitSeq(p.name(), ";") {
		if slices.Contains(unfit, layer) {
			return false
		}
	}
	tagBits := bits.Len64(uint64(p.info.ep_attr.mem_tag_format))
	return (tagBits == 0 || tagBits >= framed.TagBits) && p.partSize() >= p.frameSize()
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

// query returns the list that a call of the shim's makes, which the caller frees, and its members.
func query(call func(list **C.struct_fi_info)) (list provider, members []provider) {
	// The first call loads the providers. A failure leaves the list empty.
	clib.Guard(func() { call(&list.info) })
	for info := list.info; info != nil; info = info.next {
		members = append(members, provider{info})
	}
	return list, members
}

// find returns the providers that can run here, or the named one on a local address.
func find(name, address string) (list provider, members []provider) {
	return query(func(list **C.struct_fi_info) {
		C.mofi_find(clib.String[C.char](name), clib.String[C.char](address), list)
	})
}

// choose returns the best provider that FI_PROVIDER allows, for the caller to
// free. If local is valid, it decides among interfaces.
func choose(local netip.Addr) (provider, error) {
	if err := load(); err != nil {
		return provider{}, err
	}
	list, found := find("", "")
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
		return provider{}, fmt.Errorf("%s=%q names no interface that provider %s can use",
			name, os.Getenv(name), core)
	}
	firstRDMA := slices.IndexFunc(found, func(p provider) bool { return !p.onSockets() })
	best := found[max(firstRDMA, 0)]
	local = local.Unmap()
	if best.followsConfig() && local.IsValid() {
		bound, onLocal := find(best.name(), local.String())
		defer bound.free()
		if len(onLocal) == 0 {
			return provider{}, fmt.Errorf("provider %s cannot use the address %v", best.name(), local)
		}
		best = onLocal[0]
	} else if local.IsValid() {
		for _, p := range found {
			if p.name() == best.name() && p.localAddr() == local.WithZone("") {
				best = p
				break
			}
		}
	}
	return provider{C.mofi_dupinfo(best.info)}, nil
}

func noProvider() error {
	list, all := query(func(list **C.struct_fi_info) { C.mofi_list(list) })
	defer list.free()
	var names []string
	for _, p := range all {
		name := p.name()
		auxiliary := strings.HasPrefix(name, "ofi_hook") || strings.HasPrefix(name, "off_")
		if !auxiliary && !slices.Contains(unfit, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	wanted, advice := os.Getenv("FI_PROVIDER"), ""
	if strings.Contains(wanted, "mlx") {
		advice = "; for what mlx drives, set METHANE_NETMOD=ucx"
	}
	return fmt.Errorf("no provider works here with FI_PROVIDER=%q; libfabric %s has these to try: %s%s",
		wanted, version(), strings.Join(names, ", "), advice)
}

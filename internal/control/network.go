package control

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/methane/methane/internal/tune"
)

// MaxAddrs is how many addresses a listener advertises.
const MaxAddrs = 6

var keepAlive = net.KeepAliveConfig{
	Enable:   true,
	Idle:     tune.HostTimeout / 4,
	Interval: tune.HostTimeout / 20,
	Count:    15,
}

// removeDeadline readies a proven socket for a long life, in which only a silent host ends it.
func removeDeadline(socket net.Conn) error {
	if tcp, ok := socket.(*net.TCPConn); ok {
		// Keepalive covers an idle socket only.
		if err := limitRetransmission(tcp, tune.HostTimeout); err != nil {
			return err
		}
	}
	return socket.SetDeadline(time.Time{})
}

// Advertised returns the addresses at which other hosts might reach this one, IPv4 first.
func Advertised() ([]netip.Addr, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	chosen := os.Getenv("METHANE_IFACE")
	var names []string
	var usable []netip.Addr
	for _, iface := range interfaces {
		names = append(names, iface.Name)
		external := iface.Flags&(net.FlagLoopback|net.FlagRunning) == net.FlagRunning
		if chosen != iface.Name && (chosen != "" || !external) {
			continue
		}
		addrs, err := iface.Addrs()
		if err != nil {
			return nil, fmt.Errorf("list the addresses of %s: %w", iface.Name, err)
		}
		usable = append(usable, slices.DeleteFunc(parseAddrs(addrs), netip.Addr.IsLinkLocalUnicast)...)
	}
	if chosen != "" && len(usable) == 0 {
		return nil, fmt.Errorf("METHANE_IFACE=%s names no interface with an address; this host has %q",
			chosen, names)
	}
	slices.SortStableFunc(usable, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	if chosen != "" {
		return usable[:1], nil
	}
	return usable[:min(len(usable), MaxAddrs)], nil
}

// elsewhere drops the addresses that lead to this host, such as the one that every
// host's container bridge has.
func elsewhere(addrs []netip.AddrPort) ([]netip.AddrPort, error) {
	if len(addrs) == 0 {
		return nil, nil
	}
	own, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	here := parseAddrs(own)
	isHere := func(a netip.AddrPort) bool { return slices.Contains(here, a.Addr()) }
	return slices.DeleteFunc(slices.Clone(addrs), isHere), nil
}

func parseAddrs(addrs []net.Addr) (parsed []netip.Addr) {
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			parsed = append(parsed, prefix.Addr())
		}
	}
	return parsed
}

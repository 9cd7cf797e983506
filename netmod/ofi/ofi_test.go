//go:build cgo && !noofi

package ofi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/netmodtest"
)

// TestConformance runs on the provider that the environment leads to.
func TestConformance(t *testing.T) { netmodtest.RunNetwork(t, Driver) }

// The provider that needs no rxm is "net" in 1.17, and "tcp" since.
func TestConformanceOfNativeTCP(t *testing.T) {
	if err := load(); err != nil {
		t.Fatal(err)
	}
	native := "tcp"
	if version() == "1.17" {
		native = "net"
	}
	netmodtest.WithSettings(t, func(t *testing.T) {
		if info, err := Driver.Probe(); info.Provider != native {
			t.Fatalf("got %+v, %v", info, err)
		}
		netmodtest.Run(t, netmodtest.Opener(Driver))
	}, "FI_PROVIDER="+native)
}

func TestUnknownProviderIsAnErrorThatListsTheOthers(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		_, err := Driver.Probe()
		if want := regexp.MustCompile(`FI_PROVIDER="mlx".* tcp\b.*METHANE_NETMOD=ucx`); !errors.Is(err, fault.Transport) || !want.MatchString(err.Error()) {
			t.Errorf("got %v", err)
		}
	}, "FI_PROVIDER=mlx")
}

func TestUnfitProviderIsRefused(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		if info, err := Driver.Probe(); !errors.Is(err, fault.Transport) {
			t.Errorf("got %+v, %v", info, err)
		}
	}, "FI_PROVIDER=sockets,udp")
}

func residentBytes(t *testing.T) int {
	statm, err := os.ReadFile("/proc/self/statm")
	var mapped, resident int
	if err == nil {
		_, err = fmt.Sscan(string(statm), &mapped, &resident)
	}
	if err != nil {
		t.Fatal(err)
	}
	return resident * os.Getpagesize()
}

// memoryOfOneLink returns what a transport takes that expects many peers and meets one.
func memoryOfOneLink(t *testing.T, peers int) int {
	before := residentBytes(t)
	transport, err := Driver.Open(netmod.Config{Addr: netip.MustParseAddr("127.0.0.1"), Peers: peers})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { transport.Close() })
	link, address, err := transport.NewLink(nil)
	if err == nil {
		err = link.Connect(address)
	}
	if err != nil {
		t.Fatal(err)
	}
	return residentBytes(t) - before
}

func TestPeersThatNeverComeTakeNoMemory(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		const few, many = 1000, 100_000
		memoryOfOneLink(t, few) // loads the library
		small, large := memoryOfOneLink(t, few), memoryOfOneLink(t, many)
		if large-small > 8*many {
			t.Errorf("%d bytes for %d expected peers, and %d for %d", small, few, large, many)
		}
	}, "FI_PROVIDER=tcp")
}

func TestMorePeersMayComeThanWereExpected(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		transport := netmodtest.Opener(Driver)(t)
		defer transport.Close()
		for port := range uint16(4 * maxExpected) {
			link, address, err := transport.NewLink(nil)
			if err == nil {
				const portFromEnd = 14 // of a sockaddr_in, to which nothing is sent
				binary.BigEndian.PutUint16(address.Data[len(address.Data)-portFromEnd:], port+1)
				err = link.Connect(address)
			}
			if err != nil {
				t.Fatalf("peer %d: %v", port, err)
			}
		}
	}, "FI_PROVIDER=tcp")
}

func chosenAddr(t *testing.T, configured string) string {
	p, err := choose(netip.MustParseAddr(configured))
	if err != nil {
		t.Fatal(err)
	}
	defer p.free()
	return p.localAddr().String()
}

func TestTrafficKeepsToTheConfiguredAddress(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		if got := chosenAddr(t, "127.0.0.7"); got != "127.0.0.7" {
			t.Errorf("got %s", got)
		}
	}, "FI_PROVIDER=tcp", "FI_TCP_IFACE=")
}

func TestUsersInterfaceWinsOverTheConfiguredAddress(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		if got := chosenAddr(t, "127.0.0.7"); got != "127.0.0.1" {
			t.Errorf("got %s", got)
		}
	}, "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo")
}

// Libfabric 1.17 ignores the name, and 2 offers an endpoint that nobody could call.
func TestUnknownInterfaceNeverLeadsToAnEndpointWithoutAnAddress(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		p, err := choose(netip.Addr{})
		if err != nil {
			if !strings.Contains(err.Error(), `FI_TCP_IFACE="nosuch"`) {
				t.Errorf("got %v", err)
			}
			return
		}
		defer p.free()
		if !p.localAddr().IsValid() {
			t.Errorf("%s was chosen without an address", p.name())
		}
	}, "FI_PROVIDER=tcp", "FI_TCP_IFACE=nosuch")
}

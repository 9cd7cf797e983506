//go:build cgo && !noofi

package ofi

import (
	"errors"
	"net/netip"
	"regexp"
	"testing"

	"github.com/methane/methane/internal/fault"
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
	if major, minor := version(); major == 1 && minor == 17 {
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

//go:build cgo

package ucx

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod/netmodtest"
)

// TestConformance runs on the transports that the environment leads to.
func TestConformance(t *testing.T) { netmodtest.RunNetwork(t, Driver) }

func TestUnusableTransportIsAnErrorThatListsTheOthers(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		if _, err := Driver.Probe(); !errors.Is(err, fault.Transport) || !strings.Contains(err.Error(), "tcp/lo") {
			t.Errorf("got %v", err)
		}
	}, "UCX_TLS=self")
}

func TestTrafficKeepsToTheInterfaceOfTheConfiguredAddress(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		context, err := newContext(netip.MustParseAddr("127.0.0.1"), 1)
		if err != nil {
			t.Fatal(err)
		}
		if got := resources(context); !slices.Equal(got, []string{"tcp/lo"}) {
			t.Errorf("got %v", got)
		}
	}, "UCX_TLS=tcp", "UCX_NET_DEVICES=")
}

package drivers

import (
	"errors"
	"strings"
	"testing"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
)

func TestChoice(t *testing.T) {
	for _, c := range []struct {
		about, name, provider, tls string
		build, device, servedBy    string
		want, wantError            string
	}{
		{about: "plain host", build: "ofi ucx tcp", want: "tcp"},
		{about: "name beats settings", name: "ucx", provider: "tcp", build: "ofi ucx tcp", want: "ucx"},
		{about: "provider set", provider: "tcp", tls: "tcp", build: "ofi ucx tcp", want: "ofi"},
		{about: "transports set", tls: "tcp", build: "ofi ucx tcp", want: "ucx"},
		{about: "both serve the device", device: "mlx5_0", servedBy: "ofi ucx", build: "ofi ucx tcp", want: "ofi"},
		{about: "ucx serves the device", device: "mlx5_0", servedBy: "ucx", build: "ofi ucx tcp", want: "ucx"},
		{about: "none serves the device", device: "mlx5_0", build: "ofi tcp", want: "tcp"},
		{about: "not built", tls: "rc", build: "ofi tcp", wantError: "UCX_TLS is set, but it needs a build with cgo"},
		{about: "unknown", name: "myrinet", build: "ofi tcp", wantError: `"myrinet"; METHANE_NETMOD can be ofi, tcp`},
	} {
		t.Run(c.about, func(t *testing.T) {
			t.Setenv("FI_PROVIDER", c.provider)
			t.Setenv("UCX_TLS", c.tls)
			modules := Modules()
			for i, m := range modules {
				name := m.Name
				if modules[i].Driver = nil; !strings.Contains(c.build, name) {
					continue
				}
				modules[i].Driver = &netmod.Driver{Name: name, Probe: func() (netmod.Info, error) {
					if c.device == "" {
						t.Errorf("%s was loaded on a host without RDMA", name)
					}
					return netmod.Info{Provider: name, RDMA: strings.Contains(c.servedBy, name)}, nil
				}}
			}
			got, err := choose(c.name, modules, func() []string { return strings.Fields(c.device) })
			if asked := c.name+c.provider+c.tls != ""; got.Asked != asked || Asked(c.name) != asked {
				t.Errorf("asked: got %t and %t, want %t", got.Asked, Asked(c.name), asked)
			}
			if c.wantError != "" {
				if !errors.Is(err, fault.Transport) || !strings.Contains(err.Error(), c.wantError) {
					t.Errorf("got the error %v, want one with %q", err, c.wantError)
				}
			} else if err != nil || got.Driver.Name != c.want || got.Reason == "" {
				t.Errorf("got %s because %q (%v), want %s", got.Driver.Name, got.Reason, err, c.want)
			}
		})
	}
}

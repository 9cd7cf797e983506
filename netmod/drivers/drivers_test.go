package drivers

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/chaos"
)

// A deaf transport never delivers.
type deaf struct{ netmod.Transport }

func (deaf) Poll() bool { return false }

// fake returns a driver that is "absent" from the build, has no "library", has only "sockets", or
// serves RDMA and then is "closed", "deaf" or "good".
func fake(name, state string, probed *[]string) *netmod.Driver {
	if state == "absent" {
		return nil
	}
	return &netmod.Driver{
		Name: name,
		Probe: func() (netmod.Info, error) {
			*probed = append(*probed, name)
			if state == "library" {
				return netmod.Info{}, fault.Transport.Errorf("%s has no library", name)
			}
			return netmod.Info{Provider: state, RDMA: state != "sockets"}, nil
		},
		Open: func(config netmod.Config) (netmod.Transport, error) {
			if state == "closed" {
				return nil, fmt.Errorf("%s does not open", name)
			}
			transport, err := chaos.New(1).Open(config)
			if state == "deaf" {
				transport = deaf{transport}
			}
			return transport, err
		},
	}
}

func TestChoice(t *testing.T) {
	for _, c := range []struct {
		about, name, provider, tls string
		device, ofi, ucx           string
		want, warning, failure     string
	}{
		{about: "plain host", want: "tcp"},
		{about: "name beats settings", name: "ucx", provider: "tcp", want: "ucx"},
		{about: "provider set", provider: "tcp", tls: "tcp", want: "ofi"},
		{about: "transports set", tls: "tcp", want: "ucx"},
		{about: "one of two settings is served", provider: "psm", tls: "rc", ofi: "library", want: "ucx", warning: `FI_PROVIDER="psm".*no library`},
		{about: "setting not built", tls: "rc", ucx: "absent", failure: `UCX_TLS="rc" cannot be served: .*needs a build with cgo`},
		{about: "name not served", name: "ofi", ofi: "library", failure: "no library"},
		{about: "unknown", name: "myrinet", ucx: "absent", failure: `"myrinet"; METHANE_NETMOD can be ofi, tcp`},
		{about: "both serve the device", device: "mlx5_0", want: "ofi"},
		{about: "only ucx serves the device", device: "mlx5_0", ofi: "sockets", want: "ucx"},
		{about: "ofi cannot open the device", device: "mlx5_0", ofi: "closed", want: "ucx", warning: "ofi does not open"},
		{about: "nothing passes the device", device: "mlx5_0", ofi: "deaf", ucx: "deaf", want: "tcp", warning: "mlx5_0.*nothing came"},
		{about: "none serves the device", device: "mlx5_0", ofi: "sockets", ucx: "absent", want: "tcp", warning: "ofi has only sockets.*ucx needs"},
	} {
		t.Run(c.about, func(t *testing.T) {
			t.Setenv("FI_PROVIDER", c.provider)
			t.Setenv("UCX_TLS", c.tls)
			var probed []string
			modules := Modules()
			modules[0].Driver, modules[1].Driver = fake("ofi", c.ofi, &probed), fake("ucx", c.ucx, &probed)
			var got Choice
			var err error
			synctest.Test(t, func(*testing.T) {
				got, err = choose(c.name, 2, modules, func() []string { return strings.Fields(c.device) })
			})
			asked := c.name+c.provider+c.tls != ""
			if Asked(c.name) != asked || !asked && c.device == "" && len(probed) > 0 {
				t.Errorf("Asked is %t, and %v were loaded", Asked(c.name), probed)
			}
			switch {
			case c.failure != "":
				if !errors.Is(err, fault.Transport) || !regexp.MustCompile(c.failure).MatchString(err.Error()) {
					t.Errorf("got the error %v, want one with %q", err, c.failure)
				}
			case err != nil || got.Driver.Name != c.want || got.Reason == "":
				t.Errorf("got %s because %q (%v), want %s", got.Driver.Name, got.Reason, err, c.want)
			case (got.Warning == "") != (c.warning == "") || !regexp.MustCompile(c.warning).MatchString(got.Warning):
				t.Errorf("got the warning %q, want %q", got.Warning, c.warning)
			}
		})
	}
}

package control_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

func TestConnectToAnotherReleaseNamesBothVersions(t *testing.T) {
	t.Setenv("METHANE_IFACE", "lo")
	ctx, world := testkit.Context(t), testkit.Job(t, 2, nil)
	l, err := world[0].Session().Self().Listen(ctx, 0)
	if err := errors.Join(err, l.Close()); err != nil {
		t.Fatal(err)
	}
	secret, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(string(l.Port()), "methane:"))
	served, err := control.ListenAsNextRelease(control.Secret(secret))
	if err != nil {
		t.Fatal(err)
	}
	want := fmt.Sprintf("wire version %d and its peer has %d: build both with the same release", control.WireVersion, control.WireVersion+1)
	testkit.Each(t, world, func(_ int, c *mpi.Comm) error {
		if _, err := c.Connect(ctx, 0, l.Port()); !errors.Is(err, mpi.ErrPort) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v", err)
		}
		return c.Barrier(ctx)
	})
	if _, refused := errors.AsType[control.IncompatibleError](<-served); !refused {
		t.Error("the server took the call")
	}
}

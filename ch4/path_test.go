package ch4

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/chaos"
)

func TestRanksWithoutAPathOnTheFabricBothFailAndNeitherCountsAsDead(t *testing.T) {
	usual := tune.PathTimeout
	tune.PathTimeout = 10 * time.Millisecond
	t.Cleanup(func() { tune.PathTimeout = usual })
	cfg := Config{LocalSize: 2, Cores: 1}
	cfg.Config = conn.Config{
		Job: av.JobID{2}, Secret: control.NewSecret(), Size: 2,
		Locate:    func(int) ([]netip.AddrPort, error) { return nil, nil },
		Finalized: func(int) bool { return false },
		Logger:    zap.NewNop(),
		// Each rank gets a network to itself, on which its packets reach nobody.
		Netmod: func() (netmod.Driver, error) { return chaos.New(1), nil },
	}
	ctx := deadline(t)
	var job [2]*Device
	for cfg.Rank = range job {
		d, err := Open(cfg)
		noError(t, err)
		job[cfg.Rank] = d
		defer func() { noError(t, d.Close(ctx)) }()
	}
	receive := job[1].world.Irecv(datatype.Buffer{}, 0, 0)
	sent := job[0].world.Send(ctx, datatype.Buffer{}, 1, 0)
	_, received := receive.Wait(ctx)
	for rank, err := range []error{sent, received} {
		dead := job[rank].world.Failed(Span{Size: 2})
		if !errors.Is(err, fault.Transport) || !strings.Contains(err.Error(), "no path") || len(dead) > 0 {
			t.Errorf("rank %d got %v, and takes %v for dead", rank, err, dead)
		}
	}
}

package session_test

import (
	"testing"

	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/internal/topology"
)

func TestRanksCompareTheirCores(t *testing.T) {
	on := func(mask byte, quotas ...topology.Quota) topology.Allowance {
		return topology.Allowance{CPUs: topology.CPUSet{mask}, Quotas: quotas}
	}
	shared := topology.Quota{Group: 1, Cores: 2}
	for name, c := range map[string]struct {
		ranks []topology.Allowance
		cores int
	}{
		"one to a core":     {[]topology.Allowance{on(1), on(2), on(4)}, 3},
		"two on one core":   {[]topology.Allowance{on(1), on(0xf0), on(1)}, 2},
		"unbound":           {[]topology.Allowance{on(0xff), on(0xff), on(0xff)}, 8},
		"within one quota":  {[]topology.Allowance{on(1, shared), on(2, shared), on(4, shared)}, 2},
		"alone on its core": {[]topology.Allowance{on(8)}, 1},
	} {
		ctx := testkit.Context(t)
		testkit.Each(t, pmi.Local(len(c.ranks)), func(rank int, job pmi.Job) error {
			fixture := session.Fixture{Job: job, Allowed: &c.ranks[rank]}
			s, err := session.Open(session.WithFixture(ctx, fixture), session.Config{})
			if err != nil {
				return err
			}
			if d := s.Device; d.Cores() != c.cores || d.Crowded() != (c.cores < len(c.ranks)) {
				t.Errorf("%s: rank %d has %d cores, crowded %t; want %d", name, rank, d.Cores(), d.Crowded(), c.cores)
			}
			return s.Close(ctx)
		})
	}
}

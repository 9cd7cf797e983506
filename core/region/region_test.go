package region_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/region"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/testkit"
)

func TestAWaitEndsWithThePublishingOrWithARevocation(t *testing.T) {
	t.Setenv("METHANE_SHM", "1")
	ctx := testkit.Context(t)
	var ranks sync.WaitGroup
	var unmapped atomic.Int32
	for _, job := range pmi.Local(2) {
		ranks.Go(func() {
			s, err := session.Open(session.WithFixture(ctx, session.Fixture{Job: job}), session.Config{Logger: zap.NewNop()})
			if err != nil {
				t.Error(err)
				return
			}
			defer s.Close(ctx)
			c := s.Device.World()
			r, err := region.New(ctx, c, []int{1, 0}, ch4.Collective.Tag(0), 64)
			if err != nil {
				t.Error(err)
				return
			}
			r.Unmapped = func() { unmapped.Add(1) }
			counters, other := mem.View[atomic.Uint64](r.Memory, 0, 2), 1-c.Me()
			if c.Me() == 0 {
				r.Memory[63] = 42
				r.Publish(&counters[0], 1)
			} else if err := r.Await(ctx, &counters[0], 1, other); err != nil || r.Memory[63] != 42 {
				t.Errorf("read %d, %v", r.Memory[63], err)
			}
			if c.Me() == 1 {
				c.Revoke(nil)
			}
			if err := r.Await(ctx, &counters[1], 1, other); !errors.Is(err, fault.Revoked) {
				t.Errorf("got %v", err)
			}
			r.Close()
			r.Close()
		})
	}
	ranks.Wait()
	if unmapped.Load() != 2 {
		t.Errorf("%d unmappings, want one on each rank", unmapped.Load())
	}
}

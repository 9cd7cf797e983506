package region_test

import (
	"context"
	"slices"
	"testing"

	"github.com/methane/methane/core/region"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/shmmod"
)

func openJob(t *testing.T) []*session.Session {
	if !shmmod.Supported {
		t.Skip("there is no shared memory")
	}
	t.Setenv("METHANE_SHM", "1")
	ctx, ranks := testkit.Context(t), make([]*session.Session, 2)
	testkit.Each(t, pmi.Local(2), func(rank int, job pmi.Job) (err error) {
		ranks[rank], err = session.Open(session.WithFixture(ctx, session.Fixture{Job: job}), session.Config{})
		return err
	})
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testkit.Deadline)
		defer cancel()
		testkit.Each(t, ranks, func(_ int, s *session.Session) error { return s.Close(ctx) })
	})
	return ranks
}

// take stands in for the members' allgather. Rank 1 is the first member.
func take(size int, ranks ...*session.Session) (regions []*region.Region) {
	var reservations []region.Reservation
	var words []region.Word
	for i, s := range slices.Backward(ranks) {
		reservations = slices.Insert(reservations, 0, region.Reserve(s.Device.World(), []int{1, 0}, size))
		words = append(words, reservations[0].Word()|region.Word(i)) // with a spare bit set
	}
	for _, v := range reservations {
		if r := v.Take(words); r != nil {
			regions = append(regions, r)
		}
	}
	return regions
}

func TestAllMembersGetAPartOfThePoolOrNone(t *testing.T) {
	ranks, strangers := openJob(t), openJob(t)
	most := ranks[0].Device.Pool().Unit * (shmmod.PoolUnits - 1)
	for range 2 {
		if got := take(most, strangers[0], ranks[1]); got != nil {
			t.Fatalf("%d members of different jobs got a region", len(got))
		}
		regions := take(most, ranks...)
		if len(regions) != 2 || regions[0].Memory[0] != 0 {
			t.Fatalf("%d members got a region, or it is not zeroed", len(regions))
		}
		regions[1].Memory[0] = 7
		regions[1].Close()
		if got := take(1, ranks...); got != nil || regions[0].Memory[0] != 7 {
			t.Fatalf("%d members got a region from a full pool, or the memory is not shared", len(got))
		}
		regions[0].Close()
	}
}

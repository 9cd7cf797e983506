package main

import (
	"slices"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestAnyNumberOfRanksGivesTheSerialOrder(t *testing.T) {
	inputs := [][]uint64{nil, {5, 3}, randomKeys(0, 20011), slices.Repeat([]uint64{2, 1, 2}, 500)}
	for _, ranks := range []int{1, 2, 3, 7} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			for i, all := range inputs {
				mine := slices.Clone(all[len(all)*c.Rank()/ranks : len(all)*(c.Rank()+1)/ranks])
				mine, _, err := sampleSort(t.Context(), c, mine)
				var got mpi.Parts[uint64]
				if err == nil {
					err = mpi.Allgatherv(t.Context(), c, &got, mine)
				}
				if err != nil || !slices.Equal(got.Data, slices.Sorted(slices.Values(all))) {
					t.Fatalf("input %d on %d ranks is out of order, %v", i, ranks, err)
				}
				if i == 2 && len(mine) > 2*len(all)/ranks {
					t.Errorf("%d of %d keys went to one of %d ranks", len(mine), len(all), ranks)
				}
			}
		})
	}
}

package mpitest_test

import (
	"slices"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestCleanupsRunInReverseWithThoseThatTheyAdd(t *testing.T) {
	var order []int
	mpitest.Run(t, 1, func(t testing.TB, _ *mpi.Comm) {
		t.Cleanup(func() {
			order = append(order, 2)
			t.Cleanup(func() { order = append(order, 3) })
		})
		t.Cleanup(func() { order = append(order, 1) })
	})
	if !slices.Equal(order, []int{1, 2, 3}) {
		t.Errorf("they ran as %v", order)
	}
}

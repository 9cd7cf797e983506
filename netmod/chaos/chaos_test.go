package chaos_test

import (
	"strconv"
	"testing"

	"github.com/methane/methane/netmod/chaos"
	"github.com/methane/methane/netmod/netmodtest"
)

func TestConformance(t *testing.T) {
	seeds := uint64(4)
	if testing.Short() {
		seeds = 1
	}
	for seed := range seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			netmodtest.Run(t, netmodtest.Opener(chaos.New(seed)))
		})
	}
}

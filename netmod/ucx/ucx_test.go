//go:build cgo && ucx

package ucx_test

import (
	"testing"

	"github.com/methane/methane/netmod/netmodtest"
	"github.com/methane/methane/netmod/ucx"
)

func TestConformance(t *testing.T) { netmodtest.RunNetwork(t, ucx.Driver) }

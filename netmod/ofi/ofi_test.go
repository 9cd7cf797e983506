//go:build cgo && !noofi

package ofi_test

import (
	"testing"

	"github.com/methane/methane/netmod/netmodtest"
	"github.com/methane/methane/netmod/ofi"
)

func TestConformance(t *testing.T) { netmodtest.RunNetwork(t, ofi.Driver) }

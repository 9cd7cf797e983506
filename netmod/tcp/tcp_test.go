package tcp_test

import (
	"testing"

	"github.com/methane/methane/netmod/netmodtest"
	"github.com/methane/methane/netmod/tcp"
)

func TestConformance(t *testing.T) { netmodtest.RunNetwork(t, tcp.Driver) }

package ch4

import (
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

func TestSilentListenerAtADeadRanksAddressKeepsNobodyWaiting(t *testing.T) {
	// No interface has this address, so it counts as another host's.
	silent, err := net.Listen("tcp", "127.0.0.2:0")
	noError(t, err)
	defer silent.Close()
	var asked atomic.Int32
	d, err := Open(Config{LocalSize: 1, Cores: 1, Config: conn.Config{
		Job: av.JobID{1}, Secret: control.NewSecret(), Size: 2, SharedMemory: true,
		Locate: func(int) ([]netip.AddrPort, error) {
			return []netip.AddrPort{silent.Addr().(*net.TCPAddr).AddrPort()}, nil
		},
		Finalized: func(int) bool { return false },
		Exited:    func(int) bool { return asked.Add(1) > 1 }, // at first it is only stopped
		Logger:    zap.NewNop(),
	}})
	noError(t, err)

	_, err = d.base.Recv(deadline(t), datatype.Buffer{}, 1, 0)
	if !errors.Is(err, fault.ProcFailed) {
		t.Errorf("a receive from the dead rank gave %v", err)
	}
	if asked.Load() < 2 {
		t.Error("the call was given up while the rank lived")
	}
	noError(t, d.Close(deadline(t)))
}

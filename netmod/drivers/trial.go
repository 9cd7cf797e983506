package drivers

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/rdma"
)

func (c Choice) checkLockedMemory(peers int) error {
	if err := rdma.CanLock(c.Info.Locked + peers*c.Info.LockedPerPeer); err != nil {
		return fault.Transport.Errorf("%s/%s %w", c.Driver.Name, c.Info.Provider, err)
	}
	return nil
}

// try sends a packet through the device and back. A library lists devices that it then cannot
// open or connect through, and by the first real message it is too late to choose another.
func (c Choice) try(peers int) error {
	if err := c.checkLockedMemory(peers); err != nil {
		return err
	}
	transport, err := c.Driver.Open(netmod.Config{Addr: netip.MustParseAddr("127.0.0.1"), Peers: peers})
	if err != nil {
		return err
	}
	if err := sendToSelf(transport); err != nil {
		// The transport stays open, as UCX 1.13 aborts if it closes a connection that is half made.
		return fmt.Errorf("%s cannot send to itself: %w", transport.Name(), err)
	}
	return transport.Close()
}

// An echo is the sink of a link to itself.
type echo struct {
	arrived bool
	err     error
}

func (e *echo) Fail(err error) { e.err = err }

func (e *echo) Packet(netmod.Head, []byte) bool {
	e.arrived = true
	return true
}

func sendToSelf(transport netmod.Transport) error {
	var e echo
	link, address, err := transport.NewLink(&e)
	if err != nil {
		return err
	}
	if err := link.Connect(address); err != nil {
		return err
	}
	if _, ok := link.Reserve(0); ok { // or else the link is broken, and will say why
		link.Commit(netmod.Head{}, false)
	}
	for deadline := time.Now().Add(tune.NetTrialTime); !e.arrived && e.err == nil; {
		if time.Now().After(deadline) {
			return fmt.Errorf("nothing came in %v", tune.NetTrialTime)
		}
		if !transport.Poll() {
			time.Sleep(100 * time.Microsecond)
		}
	}
	return e.err
}

//go:build cgo && !noofi

package ofi

import (
	"errors"
	"testing"
	"time"

	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/netmodtest"
)

type failure struct{ err error }

func (f *failure) Fail(err error)                { f.err = err }
func (*failure) Packet(netmod.Head, []byte) bool { return true }

// TCP refuses at once to connect to loopback's broadcast address, as it does where there is no route.
func TestAPeerWithoutARouteFailsItsLinkEachTime(t *testing.T) {
	netmodtest.WithSettings(t, func(t *testing.T) {
		transport := netmodtest.Opener(Driver)(t)
		defer transport.Close()
		deadline := time.Now().Add(time.Minute)
		for range 2 {
			var f failure
			link, address, err := transport.NewLink(&f)
			if err != nil {
				t.Fatal(err)
			}
			const hostFromEnd = 12 // of a sockaddr_in
			copy(address.Data[len(address.Data)-hostFromEnd:], []byte{127, 255, 255, 255})
			if err := link.Connect(address); err != nil {
				t.Fatal(err)
			}
			link.Reserve(0)
			link.Commit(netmod.Head{}, false)
			for f.err == nil && time.Now().Before(deadline) {
				transport.Poll()
				time.Sleep(time.Millisecond)
			}
			if transmitted := link.(netmod.Buffered).Transmitted(); !errors.Is(f.err, netmod.ErrNoPath) || transmitted > 0 {
				t.Fatalf("got %v, and %d packets transmitted", f.err, transmitted)
			}
			link.Close()
			transport.Poll() // which releases the address
		}
	}, "FI_PROVIDER=tcp;ofi_rxm")
}

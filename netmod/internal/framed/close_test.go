package framed

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/methane/methane/netmod"
)

func TestAFabricThatLosesSendsIsGivenOnlySoMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, true)
		sendAndClose := func(size int) (result error) {
			link, address, err := r.NewLink(r)
			if err := errors.Join(err, link.Connect(address)); err != nil {
				t.Fatal(err)
			}
			link.Send(&netmod.Transfer{Buf: make([]byte, size), Done: func(err error) { result = err }}, 1)
			link.Close()
			r.pollFor(time.Second)
			return result
		}
		if err := sendAndClose(maxLeakedSends * MinFrame); !errors.Is(err, netmod.ErrStopped) {
			t.Fatalf("the lost send gave %v", err)
		}
		if err := sendAndClose(1); !errors.Is(err, netmod.ErrUsePackets) {
			t.Errorf("the next gave %v", err)
		}
		r.complete()
		if err := sendAndClose(1); !errors.Is(err, netmod.ErrStopped) {
			t.Errorf("once the fabric had completed them, a send gave %v", err)
		}
	})
}

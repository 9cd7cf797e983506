package tcp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/framed"
	"github.com/methane/methane/netmod/netmodtest"
)

func TestConformance(t *testing.T) { netmodtest.RunNetwork(t, Driver) }

// A station is a transport with one link, and its sink.
type station struct {
	netmod.Transport
	link    netmod.Link
	address netmod.Address
	packets int
	failure error
}

func (s *station) Fail(err error) { s.failure = err }

func (s *station) Packet(netmod.Head, []byte) bool {
	s.packets++
	return true
}

func newStation(t *testing.T) *station {
	s := &station{Transport: netmodtest.Opener(Driver)(t)}
	t.Cleanup(func() { s.Close() })
	var err error
	if s.link, s.address, err = s.NewLink(s); err != nil {
		t.Fatal(err)
	}
	return s
}

// call connects to the station's listener, whose address is at the end of the link's.
func (s *station) call(t *testing.T, say []byte) net.Conn {
	var listener netip.AddrPort
	if err := listener.UnmarshalBinary(s.address.Data[len(s.address.Data)-6:]); err != nil {
		t.Fatal(err)
	}
	socket, err := net.Dial("tcp", listener.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	if _, err := socket.Write(say); err != nil {
		t.Fatal(err)
	}
	return socket
}

func until(t *testing.T, what string, done func() bool, stations ...*station) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(100 * time.Microsecond) {
		for _, s := range stations {
			s.Poll()
		}
		if time.Now().After(deadline) {
			t.Fatalf("no end to the wait for %s", what)
		}
	}
}

func connectAndGreet(t *testing.T, a, b *station) {
	if err := errors.Join(a.link.Connect(b.address), b.link.Connect(a.address)); err != nil {
		t.Fatal(err)
	}
	for _, s := range []*station{a, b} {
		if _, ok := s.link.Reserve(0); !ok {
			t.Fatal("a new link has no room")
		}
		s.link.Commit(netmod.Head{}, false)
	}
	until(t, "the packets", func() bool { return a.packets == 1 && b.packets == 1 }, a, b)
}

func hungUp(socket net.Conn) bool {
	_ = socket.SetReadDeadline(time.Now().Add(time.Millisecond))
	_, err := io.ReadAll(socket)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

func TestStrangersAreTurnedAwayAndDisturbNothing(t *testing.T) {
	a, b := newStation(t), newStation(t)
	for _, s := range []*station{a, b} {
		s.call(t, nil)
		garbage, mumbler := s.call(t, bytes.Repeat([]byte("GET / "), 100)), s.call(t, []byte{1})
		until(t, "garbage to be refused", func() bool { return hungUp(garbage) }, s)
		for range 2 * maxUnexpected {
			s.call(t, []byte{1, 2, 3})
		}
		until(t, "the oldest stranger to be dismissed", func() bool { return hungUp(mumbler) }, s)
	}
	connectAndGreet(t, a, b)
	if a.failure != nil || b.failure != nil {
		t.Error(a.failure, b.failure)
	}
}

func TestLostConnectionFailsItsLink(t *testing.T) {
	a, b := newStation(t), newStation(t)
	connectAndGreet(t, a, b)
	b.link.Close()
	until(t, "the failure", func() bool { return errors.Is(a.failure, fault.ProcFailed) }, a)
}

func TestOpenNeedsAnAddress(t *testing.T) {
	if _, err := Driver.Open(netmod.Config{}); !errors.Is(err, fault.Transport) {
		t.Errorf("got %v", err)
	}
}

// A firewall may let the control socket through in one direction, and reject this connection in the other.
func TestARefusedConnectionIsNoDeath(t *testing.T) {
	a, b := newStation(t), newStation(t)
	if a.link.(*framed.Link).Cookie() > b.link.(*framed.Link).Cookie() {
		a, b = b, a // a dials
	}
	if err := errors.Join(b.Close(), a.link.Connect(b.address)); err != nil {
		t.Fatal(err)
	}
	until(t, "the failure", func() bool { return a.failure != nil }, a)
	if !errors.Is(a.failure, netmod.ErrNoPath) || errors.Is(a.failure, fault.ProcFailed) {
		t.Errorf("got %v", a.failure)
	}
}

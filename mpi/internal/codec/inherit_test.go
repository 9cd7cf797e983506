package codec_test

import (
	"encoding/gob"
	"errors"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi/internal/codec"
)

type event[T any] struct {
	time.Time
	Name  string
	Extra T
}

var noon = time.Unix(12*3600, 0).UTC()

func arrivesWithout[T any](t *testing.T, extra T) {
	t.Helper()
	arrivesAs(t, []event[T]{{noon, "a", extra}}, []event[T]{{Time: noon, Name: "a"}})
}

// A writeOnly can be encoded, and not decoded.
type writeOnly struct{ Text string }

func (w writeOnly) MarshalBinary() ([]byte, error) { return []byte(w.Text), nil }

func TestAnInheritorArrivesWithoutTheFieldsThatCannotTravel(t *testing.T) {
	type unregistered struct{ N int }
	ring, once := &node{}, new(event[sync.Once])
	ring.Next = ring
	arrivesWithout(t, func() {})
	arrivesWithout(t, make(chan int))
	arrivesWithout(t, os.Stdin)
	arrivesWithout(t, errors.New("text"))
	arrivesWithout[any](t, unregistered{1})
	arrivesWithout(t, []hidden{{secret: 1}})
	arrivesWithout(t, writeOnly{"a"})
	arrivesWithout(t, ring)
	once.Extra.Do(func() {})
	arrivesAs(t, once, new(event[sync.Once]))
}

func arrivesWith[T any](t *testing.T, extra T) {
	t.Helper()
	roundTrip(t, []event[T]{{noon, "a", extra}, {}})
}

func TestAnInheritorArrivesWithTheFieldsThatOnlyGobRefuses(t *testing.T) {
	zero := 0.0
	arrivesWith(t, []*node{nil})
	arrivesWith(t, []*node{{Name: "a", Weight: &zero, Children: []*node{{}, nil}}, nil, {Children: []*node{}}})
	arrivesWith(t, []*time.Time{nil, &noon, {}})
	arrivesWith(t, [2]*int{nil, new(0)})
	arrivesWith(t, map[string]*node{"nil": nil, "": {Name: "b"}})
	arrivesWith(t, []map[int]*string{nil, {}, {1: nil}})
	arrivesWith(t, map[string]big.Int{"gob cannot address it": *big.NewInt(7)})
	arrivesWith(t, []*event[[]*int]{nil, {noon, "b", []*int{nil, new(1)}}})
}

func TestACycleThroughInheritorsIsCut(t *testing.T) {
	type link struct {
		time.Time
		Name        string
		Left, Right *link
	}
	a, b := &link{Time: noon, Name: "a"}, &link{Name: "b"}
	a.Left, a.Right, b.Left, b.Right = b, b, a, a
	arrivesAs(t, a, &link{Time: noon, Name: "a"})
}

type amount struct {
	*big.Int
	Unit string
}

// A counted embeds a pointer too, but decodes itself.
type counted struct {
	*big.Int
	Hook func()
}

func (c *counted) GobDecode(data []byte) error {
	c.Int = new(big.Int)
	return c.Int.GobDecode(data)
}

func TestAStructThatEmbedsAPointerArrives(t *testing.T) {
	type (
		page struct {
			*url.URL
			*page
		}
		nested struct{ amount }
		hooked struct {
			*big.Int
			Hook func()
		}
	)
	five := amount{big.NewInt(5), "m"}
	roundTrip(t, five, amount{}, amount{Unit: "s"})
	roundTrip(t, nil, &five, &amount{})
	roundTrip(t, nil, []*amount{}, []*amount{&five, nil, {}})
	roundTrip(t, nil, map[string]amount{}, map[string]amount{"a": five, "": {}})
	roundTrip(t, nested{five})
	roundTrip(t, event[amount]{noon, "a", five})
	roundTrip(t, page{&url.URL{Host: "a"}, &page{}})
	arrivesAs(t, []amount{five, {}}, []*amount{&five, {}})
	arrivesAs(t, counted{five.Int, func() {}}, counted{Int: five.Int})
	refuses(t, hooked{five.Int, func() {}}, "field Hook")
	loop := &page{}
	loop.page = loop
	refuses(t, loop, "back to itself")

	gob.Register(amount{})
	isRefusedAs[any, any](t, five) // only gob can make what an interface holds
	data, err := codec.Append(nil, []amount{five})
	if err != nil {
		t.Fatal(err)
	}
	for n := range data {
		if _, err := codec.Decode[[]amount](data[:n]); !errors.Is(err, fault.Type) {
			t.Errorf("%d of %d bytes: %v", n, len(data), err)
		}
	}
}

func TestTheTypesOfAnInheritorsFieldsAreCompared(t *testing.T) {
	type (
		older struct{ Name, Unit string }
		newer struct{ Name string }
	)
	isRefusedAs[struct {
		time.Time
		What newer
	}](t, struct {
		time.Time
		What older
	}{What: older{"length", "m"}})
}

func TestTypesOfTheStandardLibraryArrive(t *testing.T) {
	type mixed struct {
		Address  netip.Addr
		Prefixes map[netip.Prefix]netip.AddrPort
		IP       net.IP
		Link     *url.URL
		Query    url.Values
		Ratio    *big.Rat
		Numbers  []*big.Int
		Wait     time.Duration
		Failure  error
	}
	address := netip.MustParseAddr("fe80::1%lo")
	roundTrip(t, mixed{}, mixed{
		address, map[netip.Prefix]netip.AddrPort{netip.MustParsePrefix("127.0.0.0/8"): {}}, net.IPv6loopback,
		&url.URL{Scheme: "file", Path: "/a"}, url.Values{"a": {}, "b": nil}, big.NewRat(1, 3), []*big.Int{nil, big.NewInt(-1)}, time.Hour, nil,
	})
}

// The methods of a raw are so short that the compiler copies them into those that a struct inherits.
type raw struct{ data []byte }

func (r raw) MarshalBinary() ([]byte, error) { return r.data, nil }

func (r *raw) UnmarshalBinary(data []byte) error {
	r.data = data
	return nil
}

func TestFieldsBesideAnInlinedMethodArrive(t *testing.T) {
	type (
		first struct {
			raw
			Name string
		}
		last[T any] struct {
			Name T
			*raw
		}
	)
	roundTrip(t, first{raw{[]byte("a")}, "n"})
	roundTrip(t, last[string]{"n", &raw{[]byte("a")}})
	arrivesWith(t, particles(3))
}

package codec_test

import (
	"bytes"
	"encoding/gob"
	"errors"
	"net/url"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi/internal/codec"
)

func receiveAs[To, From any](t *testing.T, v From) (To, error) {
	t.Helper()
	data, err := codec.Append(nil, v)
	if err != nil {
		t.Fatal(err)
	}
	return codec.Decode[To](data)
}

func isRefusedAs[To, From any](t *testing.T, v From) {
	t.Helper()
	if got, err := receiveAs[To](t, v); !errors.Is(err, fault.Type) {
		t.Errorf("a %T was received as %#v, %v", v, got, err)
	}
}

func arrivesAs[To, From any](t *testing.T, v From, want To) {
	t.Helper()
	if got, err := receiveAs[To](t, v); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("a %T was received as %#v, %v", v, got, err)
	}
}

// URL has the name of a type in another package.
type URL struct{ text string }

func (u *URL) MarshalBinary() ([]byte, error) { return []byte(u.text), nil }

func (u *URL) UnmarshalBinary(text []byte) error {
	u.text = string(text)
	return nil
}

func TestATypeWithOtherFieldsIsAnError(t *testing.T) {
	type (
		latLon struct{ Lat, Lon float64 }
		lonLat struct{ Lon, Lat float64 }
	)
	isRefusedAs[lonLat](t, latLon{1, 2})
	isRefusedAs[[]lonLat](t, []latLon{{1, 2}})
	isRefusedAs[[1]struct{ At lonLat }](t, [1]struct{ At latLon }{})
	isRefusedAs[struct{ y, x int }](t, struct{ x, y int }{1, 2})
	isRefusedAs[[2]float64](t, latLon{1, 2})
	isRefusedAs[[3][2]int](t, [2][3]int{})
	isRefusedAs[[][3]string](t, [][2]string{})
	isRefusedAs[int32](t, int64(1))
	isRefusedAs[uint64](t, int64(1))
	isRefusedAs[[]float32](t, []float64(nil))
	isRefusedAs[struct{ N *int }](t, &struct{ N int }{})
	isRefusedAs[node](t, (*node)(nil))
	isRefusedAs[URL](t, url.URL{Host: "a"})
	isRefusedAs[struct {
		time.Time
		B int
	}](t, struct {
		time.Time
		A int
	}{A: 1})
}

func TestNamesOfTypesAndPointersAtTheTopDoNotMatter(t *testing.T) {
	type place struct{ Lat, Lon float64 }
	arrivesAs(t, struct{ Lat, Lon float64 }{1, 2}, place{1, 2})
	arrivesAs(t, 5, int64(5))
	arrivesAs(t, "", new(""))
	arrivesAs(t, &[]int{}, []int{})
	arrivesAs(t, []*node{{Weight: new(0.0)}}, []node{{Weight: new(0.0)}})
	arrivesAs(t, map[int][]*int{1: {new(0), new(7)}}, map[int][]int{1: {0, 7}})
	arrivesAs(t, map[int][]int{1: {0, 7}}, map[int][]*int{1: {new(0), new(7)}})
}

// Two programs may register different types under one name.
func TestTheTypeInAnInterfaceIsCompared(t *testing.T) {
	type (
		older struct{ Name, Unit string }
		newer struct{ Name string }
	)
	gob.RegisterName("version-1", older{})
	gob.RegisterName("version-2", newer{})
	data, err := codec.Append(nil, map[string]any{"k": older{"length", "m"}})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := codec.Decode[map[string]any](bytes.ReplaceAll(data, []byte("version-1"), []byte("version-2"))); !errors.Is(err, fault.Type) {
		t.Errorf("got %v, %v", got, err)
	}
}

// A cached embeds a type that encodes itself, but has methods of its own.
type cached[T any] struct {
	URL
	Lookup func() T
}

func (c *cached[T]) MarshalBinary() ([]byte, error) { return c.URL.MarshalBinary() }

type dated struct {
	time.Time
	Format func() string
}

func (d dated) GobEncode() ([]byte, error) { return d.Time.GobEncode() }

func TestAnInheritedMethodLeavesOutNoFieldThatCanTravel(t *testing.T) {
	when := time.Unix(1, 0).UTC()
	arrivesAs(t, cached[int]{URL{"a"}, func() int { return 1 }}, cached[int]{URL: URL{"a"}})
	arrivesAs(t, dated{when, when.String}, dated{Time: when})

	type inheritor[T any] struct {
		URL
		Value T
		Hook  func()
		mu    sync.Mutex
		inner hidden
	}
	locked := &inheritor[int]{URL: URL{"a"}, Value: 2, inner: hidden{"b", 3}}
	locked.mu.Lock()
	defer locked.mu.Unlock()
	arrivesAs(t, locked, &inheritor[int]{URL: URL{"a"}, Value: 2, inner: hidden{"b", 3}})
	arrivesAs(t, &inheritor[int]{Value: 2, Hook: func() {}}, &inheritor[int]{Value: 2})
}

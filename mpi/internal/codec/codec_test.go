package codec_test

import (
	"encoding/gob"
	"errors"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi/internal/codec"
)

type node struct {
	Name     string
	Weight   *float64
	Children []*node
	Next     *node
}

type record struct {
	When   time.Time
	Big    *big.Int
	Waves  map[string][]complex128
	Detail any
}

type hidden struct {
	Name   string
	secret int
}

type nested []nested

func roundTrip[T any](t *testing.T, values ...T) {
	t.Helper()
	for range 3 { // with types that are new, and known
		for _, v := range values {
			data, err := codec.Append([]byte("ab"), v)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := codec.Decode[T](data[2:]); err != nil || !reflect.DeepEqual(got, v) {
				t.Fatalf("a %T arrived changed: %v", v, err)
			}
		}
	}
}

func TestValuesArriveAsTheyWereSent(t *testing.T) {
	gob.Register(node{})
	var list *node
	for range 2000 {
		list = &node{Next: list}
	}
	roundTrip(t, 0, -7)
	roundTrip(t, struct{}{})
	roundTrip(t, struct{ x, y float32 }{1, 2})
	roundTrip(t, "", "\xff", strings.Repeat("x", 2<<20))
	roundTrip(t, nil, []byte{}, []byte("bytes"))
	roundTrip(t, []complex64{1, 2i}, []complex64{3})
	roundTrip(t, nil, new(0), new(5))
	roundTrip(t, nil, &node{}, &node{"a", new(1.5), []*node{{Name: "b"}}, nil}, list)
	roundTrip(t, [1]*node{{Name: "its zero value has a nil element"}})
	roundTrip(t, nested{{{nil}}, nil})
	roundTrip(t, map[[2]int]*int{{1, 2}: new(0)})
	roundTrip[any](t, nil, 3, "s", []float64{1}, map[string]any{"n": 1, "list": []any{int8(2), node{Name: "c"}}})
	roundTrip(t, record{}, record{time.Unix(5, 6).UTC(), big.NewInt(1 << 60), map[string][]complex128{"a": {1i}}, node{}})
}

// Descriptions of types are kept, but what one message has brought must not be needed for the next.
func TestEachMessageCanBeReadAlone(t *testing.T) {
	gob.Register(node{})
	values := []any{node{Name: "a"}, []any{1, []float64{2}}, node{Name: "b"}, []int8{3}, map[string]any{"k": []string{"v"}}, []int8{4}}
	var messages [][]byte
	for _, v := range values {
		data, err := codec.Append(nil, record{Detail: v})
		if err != nil {
			t.Fatal(err)
		}
		messages = append(messages, data)
	}
	for i, data := range slices.Backward(messages) {
		if got, err := codec.Decode[record](data); err != nil || !reflect.DeepEqual(got.Detail, values[i]) {
			t.Errorf("message %d gave %v, %v", i, got, err)
		}
	}
}

func refuses[T any](t *testing.T, v T, reason string) {
	t.Helper()
	if _, err := codec.Append(nil, v); !errors.Is(err, fault.Type) || !strings.Contains(err.Error(), reason) {
		t.Errorf("a %T gave %v, want %q", v, err, reason)
	}
}

func TestValuesThatWouldArriveChangedAreRefused(t *testing.T) {
	ring, deep, knot, tangle := &node{}, &node{}, make(nested, 1), map[string]any{}
	ring.Children, knot[0], tangle["me"] = []*node{{Next: ring}}, knot, tangle
	for range 50001 {
		deep = &node{Next: deep}
	}
	refuses(t, ring, "back to itself")
	refuses(t, knot, "back to itself")
	refuses(t, tangle, "back to itself")
	refuses(t, deep, "deep")
	refuses(t, []hidden{{secret: 1}}, "field secret")
	refuses[any](t, hidden{}, "field secret")
	refuses(t, struct{ F func() }{}, "another process")
	refuses[any](t, record{}, "not registered")
}

func TestAnotherTypeOrABrokenMessageIsAnError(t *testing.T) {
	data, err := codec.Append(nil, node{Name: "n", Weight: new(2.0)})
	if byPointer, _ := codec.Decode[*node](data); err != nil || byPointer.Name != "n" {
		t.Fatalf("got %v, %v", byPointer, err)
	}
	_, asOther := codec.Decode[struct{ Name string }](data)
	_, asPlain := codec.Decode[int](data)
	errs := []error{asOther, asPlain}
	for n := range data {
		_, err := codec.Decode[node](data[:n])
		errs = append(errs, err)
	}
	for i, err := range errs {
		if !errors.Is(err, fault.Type) {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func FuzzMessage(f *testing.F) {
	tree, _ := codec.Append(nil, node{Name: "root", Children: []*node{{Name: "leaf"}}})
	numbers, _ := codec.Append(nil, []float64{1, 2})
	zeros, _ := codec.Append(nil, node{Weight: new(0.0), Children: []*node{{Children: []*node{}}}})
	f.Add(tree)
	f.Add(zeros)
	f.Add(numbers)
	f.Fuzz(func(t *testing.T, data []byte) {
		_, treeErr := codec.Decode[node](data)
		_, numbersErr := codec.Decode[[]float64](data)
		for _, err := range []error{treeErr, numbersErr} {
			if err != nil && !errors.Is(err, fault.Type) {
				t.Fatalf("got %v, want a type error", err)
			}
		}
		if treeErr == nil && numbersErr == nil {
			t.Fatal("one message was taken for two types")
		}
	})
}

func TestAnInterfaceMayHoldATypeWhoseZeroGobRefuses(t *testing.T) {
	type pair [2]*string
	gob.Register(pair{})
	a, b := pair{new("a"), new("")}, pair{new("b"), new("c")}
	roundTrip[any](t, a, b, []any{b, a})
}

// Each lap of a cycle is written out until the cycle is found.
func TestACycleIsFoundWithinAFewLaps(t *testing.T) {
	var self any
	self = &self
	refuses(t, self, "back to itself")

	ring := &node{Name: strings.Repeat("x", 1<<20)}
	ring.Next = &node{Next: &node{Next: ring}}
	data, err := codec.Append(nil, &node{Next: &node{Next: ring}})
	if !errors.Is(err, fault.Type) || len(data) > 4<<20 {
		t.Errorf("got %v after %d bytes", err, len(data))
	}
}

func TestATripAllocatesLittleButTheValue(t *testing.T) {
	type sample struct {
		Label  string
		Values []float64
	}
	for name, test := range map[string]struct {
		trip func()
		want float64
	}{
		"plain":   {tripOf(t, [2]int{1, 2}), 0},
		"numbers": {tripOf(t, make([]float64, 100)), 3},
		"structs": {tripOf(t, slices.Repeat([]sample{{"label", []float64{1}}}, 10)), 3 + 2*10},
	} {
		if got := testing.AllocsPerRun(10, test.trip); got > test.want {
			t.Errorf("%s: %v allocations, want %v", name, got, test.want)
		}
	}
}

func tripOf[T any](t *testing.T, v T) func() {
	room := make([]byte, 0, 1<<10)
	return func() {
		data, err := codec.Append(room, v)
		if _, decodeErr := codec.Decode[T](data); err != nil || decodeErr != nil {
			t.Error(err, decodeErr)
		}
	}
}

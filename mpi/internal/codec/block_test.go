package codec_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/mpi/internal/codec"
)

type particle struct {
	at   [3]float64
	ID   int32
	kind int8
}

func particles(n int) []particle {
	all := make([]particle, n)
	for i := range all {
		all[i] = particle{[3]float64{1, 2, float64(i)}, int32(i), -1}
	}
	return all
}

func put[T any](t *testing.T, v T) *codec.Scratch {
	t.Helper()
	room := new(codec.Scratch)
	if err := codec.Put(room, v); err != nil {
		t.Fatal(err)
	}
	return room
}

func TestStructsOfNumbersTravelAsTheyLieAtAnyDepth(t *testing.T) {
	type cell struct{ Particles *[]particle }
	inner := particles(100)
	v := map[string][]cell{"a": {{}, {&inner}}}
	roundTrip(t, v)
	if data, block := put(t, v).Data, mem.Cast[byte](inner); !bytes.Contains(data, block) || len(data) > len(block)+40 {
		t.Errorf("the %d bytes of the message are not the block of %d and little else", len(data), len(block))
	}
	roundTrip(t, make([]struct{}, 3), nil)
	roundTrip(t, make([][0]int, 3))
	arrivesAs(t, inner[:2], []*particle{&inner[0], &inner[1]})
	arrivesAs(t, []*particle{&inner[0], &inner[1]}, inner[:2])
	isRefusedAs[[]struct{ a, b int32 }](t, []struct{ b, a int32 }{})
	isRefusedAs[[]struct{ a, b int32 }](t, []struct{ a, b float32 }{})
	isRefusedAs[[][2]*int](t, [][2]int{{1, 2}})
	refuses(t, make([]struct{ Lock sync.Mutex }, 1), "not exported")
}

// A rounded has no pointers, but its method decides what arrives.
type rounded struct{ X float64 }

func (r rounded) MarshalBinary() ([]byte, error) { return []byte{byte(r.X)}, nil }

func (r *rounded) UnmarshalBinary(data []byte) error {
	r.X = float64(data[0])
	return nil
}

func TestAPartThatEncodesItselfIsNotTakenAsItLies(t *testing.T) {
	type pair struct{ Both [2]rounded }
	arrivesAs(t, []pair{{[2]rounded{{1.5}, {2.5}}}}, []pair{{[2]rounded{{1}, {2}}}})
}

func TestNilPointersArriveAnywhere(t *testing.T) {
	roundTrip(t, []*node{nil, {Children: []*node{nil}}})
	roundTrip(t, []**int{nil, new(*int), new(new(3))})
	roundTrip(t, [2]*time.Time{nil, &noon})
	roundTrip(t, map[*int]*string{nil: nil})
	roundTrip[any](t, (*int)(nil), []any{nil, (*float64)(nil), new(1.5)})
	isRefusedAs[[]node](t, []*node{nil})
}

type mixture struct {
	Text      string
	Bytes     []byte
	Waves     []complex128
	Shorts    [][]int16
	Particles map[int][]particle
	Any       any
}

func randomMixture(r *rand.Rand) mixture {
	length := func() int { return r.IntN(1 << r.IntN(14)) }
	return mixture{
		Text:      strings.Repeat("t", length()),
		Bytes:     bytes.Repeat([]byte{byte(r.Int())}, length()),
		Waves:     slices.Repeat([]complex128{complex(r.Float64(), 1)}, length()),
		Shorts:    [][]int16{slices.Repeat([]int16{1}, length()), nil, slices.Repeat([]int16{2}, length())},
		Particles: map[int][]particle{1: particles(length()), 2: particles(length())},
		Any:       slices.Repeat([]float64{r.Float64()}, length()),
	}
}

func TestATakenValueHasItsMemoryToItself(t *testing.T) {
	var room codec.Scratch
	var sent, taken []mixture
	for seed := range uint64(200) {
		v := randomMixture(rand.New(rand.NewPCG(seed, 0)))
		putErr := codec.Put(&room, v)
		got, err := codec.Take[mixture](&room)
		if err := errors.Join(putErr, err); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		clear(room.Data)
		if cap(got.Bytes) != len(got.Bytes) || cap(got.Waves) != len(got.Waves) || cap(got.Shorts[0]) != len(got.Shorts[0]) {
			t.Fatalf("seed %d: an append could reach a neighbour", seed)
		}
		if len(got.Waves) > 0 && mem.AddressOf(got.Waves)%8 != 0 || len(got.Shorts[2]) > 0 && mem.AddressOf(got.Shorts[2])%2 != 0 {
			t.Fatalf("seed %d: a slice is not aligned", seed)
		}
		clear(got.Bytes)
		clear(v.Bytes)
		sent, taken = append(sent, v), append(taken, got)
	}
	runtime.GC()
	for seed := range sent {
		if !reflect.DeepEqual(taken[seed], sent[seed]) {
			t.Errorf("seed %d: the value has changed", seed)
		}
	}
}

func TestOnlyALargeShareOfAMessageStaysInIt(t *testing.T) {
	stays := func(room *codec.Scratch, part func(mixture) []byte) bool {
		memory := room.Data
		got, err := codec.Take[mixture](room)
		if err != nil {
			t.Fatal(err)
		}
		return mem.AddressOf(part(got))-mem.AddressOf(memory) < uintptr(len(memory))
	}
	waves := func(m mixture) []byte { return mem.Cast[byte](m.Waves) }
	held := func(m mixture) []byte { return mem.Cast[byte](m.Any.([]float64)) }
	for letters := range 8 {
		v := mixture{Text: strings.Repeat("t", letters), Waves: make([]complex128, 4096), Any: make([]float64, 8192)}
		if !stays(put(t, v), waves) || !stays(put(t, v), held) {
			t.Errorf("after %d letters, a long slice was copied", letters)
		}
	}
	if stays(put(t, mixture{Bytes: make([]byte, 1<<20), Waves: make([]complex128, 4096)}), waves) {
		t.Error("a slice keeps a much longer message alive")
	}
	roomy := put(t, mixture{Waves: make([]complex128, 4096)})
	roomy.Data = slices.Grow(roomy.Data, 1<<20)
	if stays(roomy, waves) {
		t.Error("a slice keeps much spare room alive")
	}
}

// isRefusedCheaply decodes a message that has the signature of T and the given body.
func isRefusedCheaply[T any](t *testing.T, body []byte) {
	t.Helper()
	message := append(binary.LittleEndian.AppendUint64(nil, codec.Signature[T]()), body...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := codec.Decode[T](message)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, fault.Type) || used > 4<<20 {
		t.Errorf("%v: got %v, after allocating %d bytes", reflect.TypeFor[T](), err, used)
	}
}

func TestMadeUpLengthsGetNoMoreMemoryThanTheMessageJustifies(t *testing.T) {
	type (
		wide struct {
			Numbers [1 << 16]int
			Name    string
		}
		maps map[int8]maps
	)
	start := func(length uint64, rest ...byte) []byte {
		return append(binary.AppendUvarint([]byte{0}, length), rest...)
	}
	filler := make([]byte, 20_000)
	isRefusedCheaply[nested](t, append(bytes.Repeat(start(20_000, 0), 1000), filler...))
	isRefusedCheaply[maps](t, append(bytes.Repeat(start(5000, 0, 1), 1000), filler...))
	isRefusedCheaply[[]wide](t, append(start(1000, 0), filler...))
	isRefusedCheaply[[]*wide](t, append(start(1000, 0), filler...))
	isRefusedCheaply[[]*[1 << 16]int](t, append(start(1000, 1), filler...))
	for _, length := range []uint64{1 << 40, 1 << 61, 1<<64 - 1} {
		isRefusedCheaply[[]float64](t, start(length, 1))
		isRefusedCheaply[[]struct{}](t, start(length, 1))
		isRefusedCheaply[[]string](t, start(length, 0))
	}
}

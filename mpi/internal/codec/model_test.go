package codec_test

import (
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
	"unsafe"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi/internal/codec"
)

type (
	numbers struct {
		F32  float32
		F64  float64
		C64  complex64
		C128 complex128
		I8   int8
		U64  uint64
		_    float64
		B    bool
	}
	// A degree encodes itself.
	degree struct{ value float64 }
	// A stamped inherits the method of its time.
	stamped struct {
		time.Time
		Name   string
		Count  *int
		weight float64 //nolint:unused // the generator sets it
		Extra  any
	}
	restamped struct {
		stamped
		List []string
	}
	// A wrapper inherits through a pointer.
	wrapper struct {
		*degree
		Name  string
		x     float64 //nolint:unused // the generator sets it
		Inner *wrappers
	}
	wrappers struct {
		One    wrapper
		Twice  **wrapper
		List   []*wrapper
		Pair   [2]wrapper
		ByName map[string][]wrapper
		AsKey  map[wrapper]float32
		Next   *wrappers
		Rest   numbers
		Count  int
		Stamp  stamped
	}
	byValue   struct{ X float64 }
	byPointer struct{ X float32 }

	everything struct {
		Numbers   numbers
		Text      string
		Bytes     []byte
		Singles   []float32
		Pair      [2]complex64
		Rows      [][]float64
		Structs   []numbers
		Pointer   *float64
		Twice     **int
		ToSlice   *[]string
		ToMap     *map[int]bool
		ToAny     *any
		Pointers  []*numbers
		Maps      []map[string]int
		ByName    map[string]everything
		ByArray   map[[2]int8][]int
		ByNumbers map[numbers]map[int]string
		ByPointer map[*int][]byte
		ByTime    map[time.Time]int
		ByAny     map[any]float32
		Any       any
		Anys      []any
		Next      *everything
		When      time.Time
		Degree    degree
		ToDegree  **degree
		Stamps    []restamped
		Nested    [][2]struct {
			At   [3]float32
			kind int8
		}
		Optionals map[string][2]*numbers
		Degrees   []struct{ D degree }
	}
)

func (d degree) MarshalBinary() ([]byte, error) {
	return fmt.Append(nil, math.Float64bits(d.value)), nil
}

func (d *degree) UnmarshalBinary(text []byte) error {
	var bits uint64
	_, err := fmt.Sscan(string(text), &bits)
	d.value = math.Float64frombits(bits)
	return err
}

var (
	comparables = []any{0, "", float32(0), 0.0, complex64(0), new(0), byValue{}, &byValue{}, byPointer{}, &byPointer{}}
	contents    = append([]any{[]int{}, []float32{}, []any{}, map[string]any{}, time.Time{}, stamped{}, everything{}}, comparables...)
)

func init() {
	for _, v := range []any{byValue{}, &byPointer{}, time.Time{}, stamped{}, everything{}} {
		gob.Register(v)
	}
}

// A generator makes values that are full of zeros, of every sort.
type generator struct {
	*rand.Rand
	zones []*time.Location
}

func newGenerator(t testing.TB, seed uint64) generator {
	g := generator{rand.New(rand.NewPCG(seed, 0)), []*time.Location{time.UTC, time.Local, time.FixedZone("CET", 3600), time.FixedZone("", 0)}}
	for _, name := range []string{"America/New_York", "Asia/Kolkata", "Etc/GMT+5"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		g.zones = append(g.zones, zone)
	}
	return g
}

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }

func exposed(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

// fill sets v.
func (g generator) fill(v reflect.Value, depth int) {
	length := min(g.IntN(3), depth)
	t := v.Type()
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(pick(g, false, true))
	case reflect.Int, reflect.Int8:
		v.SetInt(pick(g, 0, -1, g.Int64()))
	case reflect.Uint8, reflect.Uint64:
		v.SetUint(pick(g, 0, g.Uint64()))
	case reflect.String:
		v.SetString(pick(g, "", "a", "\xff"))
	case reflect.Float32, reflect.Complex64:
		for i, words := 0, unsafe.Slice((*uint32)(v.Addr().UnsafePointer()), t.Size()/4); i < len(words); i++ {
			words[i] = pick(g, 0, 1<<31, 1, 0x7f800000, 0xff800001, 0x7fc00123, g.Uint32())
		}
	case reflect.Float64, reflect.Complex128:
		for i, words := 0, unsafe.Slice((*uint64)(v.Addr().UnsafePointer()), t.Size()/8); i < len(words); i++ {
			words[i] = pick(g, 0, 1<<63, 1, 0x7ff0000000000001, 0xfff8000000000123, g.Uint64())
		}
	case reflect.Struct:
		if t == reflect.TypeFor[time.Time]() {
			when := pick(g, time.Time{}, time.Unix(g.Int64N(1<<32), 5), time.Unix(-4e9, 0))
			v.Set(reflect.ValueOf(when.In(pick(g, g.zones...))))
			return
		}
		for i := range v.NumField() {
			if t.Field(i).Name != "_" && (v.NumField() < 10 || g.IntN(3) == 0) {
				g.fill(exposed(v.Field(i)), depth)
			}
		}
	case reflect.Pointer:
		if length > 0 {
			v.Set(reflect.New(t.Elem()))
			g.fill(v.Elem(), max(depth-1, 0))
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && g.IntN(4) > 0 {
			v.Set(reflect.MakeSlice(t, length, length))
		}
		for i := range v.Len() {
			g.fill(v.Index(i), max(depth-1, 0))
		}
	case reflect.Map:
		if g.IntN(4) > 0 {
			v.Set(reflect.MakeMap(t))
			for range length {
				key := t.Key()
				if key.Kind() == reflect.Interface {
					key = reflect.TypeOf(pick(g, comparables...))
				}
				v.SetMapIndex(g.value(key, depth-1), g.value(t.Elem(), depth-1))
			}
		}
	case reflect.Interface:
		if length > 0 {
			v.Set(g.value(reflect.TypeOf(pick(g, contents...)), depth-1))
		}
	default:
		panic(t)
	}
}

func (g generator) value(t reflect.Type, depth int) reflect.Value {
	v := reflect.New(t).Elem()
	g.fill(v, depth)
	return v
}

// spell writes out all that a program can see of a value, but for its addresses.
func spell(from reflect.Value) string {
	v := reflect.New(from.Type()).Elem()
	v.Set(from)
	var parts []string
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		t := v.Interface().(time.Time)
		_, offset := t.Zone()
		return fmt.Sprint(t, offset, t.Location(), t.AddDate(0, 6, 0))
	case v.CanFloat(), v.CanComplex():
		return fmt.Sprintf("%x", unsafe.Slice((*byte)(v.Addr().UnsafePointer()), v.Type().Size()))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			parts = append(parts, spell(exposed(v.Field(i))))
		}
	case kind != reflect.Pointer && kind != reflect.Interface && kind != reflect.Slice && kind != reflect.Map && kind != reflect.Array:
		return fmt.Sprintf("%#v", v)
	case kind != reflect.Array && v.IsNil():
		return "nil"
	case kind == reflect.Pointer, kind == reflect.Interface:
		parts = []string{v.Elem().Type().String(), spell(v.Elem())}
	case kind == reflect.Map:
		for key, value := range v.Seq2() {
			parts = append(parts, spell(key)+":"+spell(value))
		}
		slices.Sort(parts)
	default:
		for _, element := range v.Seq2() {
			parts = append(parts, spell(element))
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func arrivesIntact[T any](t *testing.T, seed uint64, v T) {
	t.Helper()
	want := spell(reflect.ValueOf(&v).Elem())
	data, err := codec.Append(nil, v)
	if err != nil {
		t.Fatalf("seed %d, %T: %v", seed, v, err)
	}
	got, err := codec.Decode[T](data)
	clear(data)
	if text := spell(reflect.ValueOf(&got).Elem()); err != nil || text != want {
		t.Fatalf("seed %d, %T: %v\n got %s\nwant %s", seed, v, err, text, want)
	}
	if spell(reflect.ValueOf(&v).Elem()) != want {
		t.Fatalf("seed %d: sending a %T changed it", seed, v)
	}
}

func random[T any](g generator) (v T) {
	g.fill(reflect.ValueOf(&v).Elem(), 4)
	return v
}

func TestRandomValuesArriveBitForBit(t *testing.T) {
	g := newGenerator(t, 0)
	for seed := range uint64(300) {
		g.Rand = rand.New(rand.NewPCG(seed, 0))
		arrivesIntact(t, seed, random[everything](g))
		arrivesIntact(t, seed, random[any](g))
		arrivesIntact(t, seed, random[numbers](g))
		arrivesIntact(t, seed, random[[]float32](g))
		arrivesIntact(t, seed, random[***complex128](g))
		arrivesIntact(t, seed, random[*[]int](g))
		arrivesIntact(t, seed, random[map[float64][]degree](g))
		arrivesIntact(t, seed, random[restamped](g))
		arrivesIntact(t, seed, random[time.Time](g))
		arrivesIntact(t, seed, random[*wrapper](g))
		arrivesIntact(t, seed, random[map[int]wrapper](g))
	}
}

func TestADeepValueArrivesBitForBit(t *testing.T) {
	type tree struct {
		X    float64
		Kids map[string]*tree
	}
	root := &tree{X: math.Copysign(0, -1)}
	for range 5000 {
		root = &tree{Kids: map[string]*tree{"only": root}}
	}
	data, err := codec.Append(nil, root)
	if err != nil || len(data) > 2<<20 {
		t.Fatalf("%d bytes, %v", len(data), err)
	}
	leaf, err := codec.Decode[*tree](data)
	for err == nil && leaf.Kids != nil {
		leaf = leaf.Kids["only"]
	}
	if err != nil || !math.Signbit(leaf.X) {
		t.Errorf("got %v, %v", leaf, err)
	}
}

func TestAMessageThatIsCutShortIsAnError(t *testing.T) {
	data, err := codec.Append(nil, node{Weight: new(0.0), Children: []*node{}})
	if err != nil {
		t.Fatal(err)
	}
	for n := range data {
		if _, err := codec.Decode[node](data[:n]); !errors.Is(err, fault.Type) {
			t.Errorf("%d of %d bytes: %v", n, len(data), err)
		}
	}
}

func TestAGarbledMessageIsAnErrorOrAValue(t *testing.T) {
	g := newGenerator(t, 0)
	for seed := range uint64(200) {
		g.Rand = rand.New(rand.NewPCG(seed, 0))
		data, err := codec.Append(nil, random[everything](g))
		if err != nil {
			t.Fatal(err)
		}
		for range 20 {
			garbled := slices.Clone(data)
			garbled[g.IntN(len(data))] = pick[byte](g, 0, 1, 2, 3, 0x7f, 0xff)
			if _, err := codec.Decode[everything](garbled); err != nil && !errors.Is(err, fault.Type) {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	}
}

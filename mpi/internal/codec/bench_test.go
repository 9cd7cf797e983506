package codec_test

import (
	"slices"
	"testing"

	"github.com/methane/methane/mpi/internal/codec"
)

func benchmarkTrip[T any](b *testing.B, name string, v T) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		var data []byte
		var err error
		for b.Loop() {
			if data, err = codec.Append(data[:0], v); err != nil {
				b.Fatal(err)
			}
			if _, err = codec.Decode[T](data); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkRoundTrip(b *testing.B) {
	type sample struct {
		Label  string
		Values []float64
	}
	benchmarkTrip(b, "plain", struct{ X, Y float64 }{1, 2})
	benchmarkTrip(b, "flat", make([]float64, 8))
	benchmarkTrip(b, "struct", sample{"label", []float64{1.5, 2.5}})
	benchmarkTrip(b, "structs", slices.Repeat([]sample{{"label", []float64{1.5, 2.5}}}, 1000))
	benchmarkTrip(b, "empties", slices.Repeat([]sample{{"label", []float64{}}}, 1000))
	benchmarkTrip(b, "interfaces", slices.Repeat([]any{map[string]any{"n": 1, "s": "text"}}, 1000))
}

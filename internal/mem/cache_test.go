package mem

import (
	"bytes"
	"testing"
)

func TestANonTemporalCopyIsRightAtAnyAlignment(t *testing.T) {
	src := make([]byte, 400)
	for i := range src {
		src[i] = byte(i%251 + 1)
	}
	for start := range 70 {
		for _, n := range []int{0, 1, 63, 64, 127, 128, 300} {
			got, want := make([]byte, 400), make([]byte, 400)
			copy(want[start:start+n], src[3:])
			CopyNonTemporal(got[start:start+n], src[3:])
			if !bytes.Equal(got, want) {
				t.Fatalf("%d bytes at %d: got %x, want %x", n, start, got, want)
			}
		}
	}
}

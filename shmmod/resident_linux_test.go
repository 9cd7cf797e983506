package shmmod

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
)

func TestANewBufferGetsItsPagesAndKeepsItsBytes(t *testing.T) {
	memory, err := unix.Mmap(-1, 0, 6*frameSize, readWrite, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	defer Segment(memory).Unmap()
	if errors.Is(unix.Madvise(memory[:1], unix.MADV_POPULATE_WRITE), unix.EINVAL) {
		t.Skip("the kernel is too old")
	}
	frames := memory[-mem.AddressOf(memory)%frameSize:][frameSize:]
	buf := frames[:2*frameSize+frameSize/4]
	buf[1] = 7
	MakeResident(buf[1:])
	if missing := missingBytes(buf); missing != 0 || buf[1] != 7 {
		t.Errorf("%d bytes have no page, and the first is %d", missing, buf[1])
	}
	if beyond := frames[3*frameSize:][:frameSize]; missingBytes(beyond) != frameSize {
		t.Error("the frame after the buffer has pages")
	}
}

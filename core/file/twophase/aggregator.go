package twophase

import (
	"bytes"
	"cmp"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/file/disk"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// zeros is never written, so it takes no memory but the kernel's zero page.
var zeros = sync.OnceValue(func() []byte { return make([]byte, tune.FileBlockBytes) })

// serve takes every rank's portion of a block, starting with this rank's own.
func (x *exchange) serve(index int, own *portion) {
	start := max(index*tune.FileBlockBytes, x.Start)
	length := min(x.End-start, tune.FileBlockBytes-start%tune.FileBlockBytes)
	block, write := disk.Grow(&x.block, length), x.Job.Write
	if write {
		fillWithOnes(disk.Grow(&x.holes, length))
	} else {
		n, err := x.Disk.ReadAt(block, start)
		block = block[:n]
		x.diskErr = cmp.Or(x.diskErr, err)
	}
	move := func(strips []view.Strip, packed []byte) int {
		if write {
			view.Copy(view.Scatter, x.holes[:length], start, strips, zeros())
		}
		return view.Copy(view.Direction(write), block, start, strips, packed)
	}
	own.moved = move(own.strips, own.packed)
	for i, ranks := 1, x.Comm.Local().Size; i < ranks && x.err == nil; i++ {
		rank := (x.Comm.Rank() + i) % ranks
		packed := disk.Grow(&x.packed, x.receiveStrips(rank, start, length))
		switch {
		case len(packed) == 0:
		case write:
			x.check(x.Comm.Recv(x.ctx, datatype.Bytes(packed), rank, x.dataTag))
			move(x.strips, packed)
		default:
			packed = packed[:move(x.strips, packed)]
			x.check(ch4.Status{}, x.Comm.Send(x.ctx, datatype.Bytes(packed), rank, x.dataTag))
		}
	}
	if write && x.err == nil && x.diskErr == nil {
		x.diskErr = x.write(block, start)
	}
}

// fillWithOnes doubles what is filled, in steps that stay in the first-level cache.
func fillWithOnes(b []byte) {
	b[0] = 1
	for n := 1; n < len(b); {
		n += copy(b[n:], b[:min(n, 16<<10)])
	}
}

// receiveStrips receives a rank's strips, and checks that they lie in the block. It returns their
// size, or 0 after an error.
func (x *exchange) receiveStrips(rank, start, length int) (size int) {
	count := x.check(x.Comm.Probe(x.ctx, rank, x.stripTag)) / mem.SizeOf[view.Strip]()
	x.strips = disk.Grow(&x.strips, min(count, length))
	x.check(x.Comm.Recv(x.ctx, stripBuffer(x.strips), rank, x.stripTag))
	end := start
	for _, s := range x.strips {
		sized := min(s.Length, s.Count) > 0 && max(s.Length, s.Count) <= length
		spaced := s.Count == 1 || s.Stride >= s.Length && s.Stride <= length
		placed := s.Offset >= end && s.Offset-start <= length && s.End()-start <= length
		if !sized || !spaced || !placed {
			x.check(ch4.Status{}, fault.Mismatch.Errorf("the pieces of rank %d are garbled", rank))
		}
		size += s.Size()
		end = s.End()
	}
	if x.err != nil {
		return 0
	}
	return size
}

// write writes the bytes of the block that are not holes. It packs them in place.
func (x *exchange) write(block []byte, start int) error {
	holes, size := x.holes[:len(block)], 0
	x.strips = x.strips[:0]
	for at := 0; ; {
		gap := bytes.IndexByte(holes[at:], 0)
		if gap < 0 {
			break
		}
		at += gap
		length := bytes.IndexByte(holes[at:], 1)
		if length < 0 {
			length = len(holes) - at
		}
		x.strips = append(x.strips, view.Strip{Offset: start + at, Length: length, Count: 1})
		if at > size {
			copy(block[size:], block[at:at+length])
		}
		at += length
		size += length
	}
	if size == 0 {
		return nil
	}
	_, err := x.Disk.WriteStrips(x.diskCtx, x.strips, block[:size], &x.packed, false)
	return err
}

package twophase

import (
	"bytes"
	"cmp"
	"sync"

	"github.com/methane/methane/core/file/disk"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// An aggregator is the memory with which a rank serves one block.
type aggregator struct {
	block  []byte
	holes  []byte       // for a write: 1 for each byte of the block that no rank has sent, and else 0
	strips []view.Strip // those of the rank that is being served
	packed []byte       // and their bytes
}

// zeros is never written, so it takes no memory but the kernel's zero page.
var zeros = sync.OnceValue(func() []byte { return make([]byte, tune.FileBlockBytes) })

// serve takes every rank's portion of a block, starting with this rank's own.
func (a *aggregator) serve(r *run, index int, own *portion) (err error) {
	start := max(index*tune.FileBlockBytes, r.start)
	length := min(r.end-start, tune.FileBlockBytes-start%tune.FileBlockBytes)
	block, write := disk.Grow(&a.block, length), r.job.Write
	if write {
		fillWithOnes(disk.Grow(&a.holes, length))
	} else {
		n, err := r.disk.ReadAt(block, start)
		block, r.failure = block[:n], cmp.Or(r.failure, err)
	}
	move := func(strips []view.Strip, packed []byte) int {
		if write {
			view.Copy(view.Scatter, a.holes[:length], start, strips, zeros())
		}
		return view.Copy(view.Direction(write), block, start, strips, packed)
	}
	own.moved = move(own.strips, own.packed)
	for i, ranks := 1, r.comm.Local().Size; i < ranks && err == nil; i++ {
		rank := (r.comm.Rank() + i) % ranks
		var packed []byte
		packed, err = a.receiveStrips(r, rank, start, length)
		switch {
		case len(packed) == 0:
		case write:
			_, err = r.comm.Recv(r.ctx, datatype.Bytes(packed), rank, r.dataTag)
			move(a.strips, packed)
		default:
			err = r.comm.Send(r.ctx, datatype.Bytes(packed[:move(a.strips, packed)]), rank, r.dataTag)
		}
	}
	if write && err == nil && r.failure == nil {
		r.failure = a.write(r, block, start)
	}
	return err
}

// fillWithOnes doubles what is filled, in steps that stay in the first-level cache.
func fillWithOnes(b []byte) {
	b[0] = 1
	for n := 1; n < len(b); {
		n += copy(b[n:], b[:min(n, 16<<10)])
	}
}

// receiveStrips receives a rank's strips, checks that they lie in the block, and returns room for
// their bytes.
func (a *aggregator) receiveStrips(r *run, rank, start, length int) ([]byte, error) {
	status, err := r.comm.Probe(r.ctx, rank, r.stripTag)
	if err != nil {
		return nil, err
	}
	a.strips = disk.Grow(&a.strips, min(status.Bytes/mem.SizeOf[view.Strip](), length))
	if _, err := r.comm.Recv(r.ctx, stripBuffer(a.strips), rank, r.stripTag); err != nil {
		return nil, err
	}
	size, end := 0, start
	for _, s := range a.strips {
		if s.Offset < end || s.Offset-start > length || min(s.Length, s.Count) <= 0 || max(s.Length, s.Count) > length ||
			s.Count > 1 && (s.Stride < s.Length || s.Stride > length) || s.End()-start > length {
			return nil, fault.Mismatch.Errorf("the pieces of rank %d are garbled", rank)
		}
		size, end = size+s.Size(), s.End()
	}
	return disk.Grow(&a.packed, size), nil
}

// write writes the bytes of the block that are not holes. It packs them in place.
func (a *aggregator) write(r *run, block []byte, start int) error {
	holes, size := a.holes[:len(block)], 0
	a.strips = a.strips[:0]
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
		a.strips = append(a.strips, view.Strip{Offset: start + at, Length: length, Count: 1})
		if at > size {
			copy(block[size:], block[at:at+length])
		}
		at, size = at+length, size+length
	}
	if size == 0 {
		return nil
	}
	_, err := r.disk.WriteStrips(r.diskCtx, a.strips, block[:size], &a.packed, false)
	return err
}

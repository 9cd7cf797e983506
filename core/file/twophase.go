package file

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"
	"unsafe"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// When the ranks' pieces are small and interleave, a collective access goes through the
// file in rounds. In each, a few ranks are aggregators for one block apiece:
//
//	strips in the block  ->
//	their bytes          ->   for a write, and the aggregator writes the block
//	                     <-   for a read, from the block that it has read
//
// So the file system sees long, aligned accesses, and a rank stages a few blocks at most.

const (
	maxAggregators = 16
	// Pieces of this mean length gain nothing by a detour.
	longPiece = 64 << 10
	// Rounds cover the gaps too, so those must not be most of the span by far.
	maxSparseness = 16
	// Trading a byte costs about as much as reading it from the page cache this many times.
	maxOverread = 2
)

// An extent is what a rank tells the others about its job.
type extent struct {
	Start, End, Size, Runs int
	Ordered                bool
}

// together carries out the ranks' jobs. bad is why this rank has none. ctx bounds the
// waits for the file system.
func (f *File) together(ctx context.Context, k *coll.Call, j *job, bad error) (moved int, err error) {
	mine := extent{Size: j.size, Runs: j.runs, Ordered: j.ordered}
	if bad == nil && j.size > 0 {
		mine.Start, mine.End = j.bounds()
	}
	extents, err := poll(k, mine, bad)
	if err != nil {
		return 0, err
	}
	start, end, worthwhile := plan(extents)
	if !worthwhile || j.atomic || !j.write && f.comm.OnOneHost() && overreadIsCheap(extents) {
		moved, err = f.transfer(ctx, j)
		return moved, k.Unanimous(err)
	}
	x := trade{f: f, k: k, ctx: ctx, job: j, start: start, end: end, stripTag: k.Tag(), dataTag: k.Tag(), workspace: workspaces.Get().(*workspace)}
	defer workspaces.Put(x.workspace)
	aggregators := min(len(extents), maxAggregators)
	first := start / blockBytes
	for block := first; block <= (end-1)/blockBytes && err == nil; block += aggregators {
		err = x.round(block, min(aggregators, (end-1)/blockBytes-block+1))
	}
	if err == nil {
		err = k.Unanimous(x.failure)
	}
	if j.write {
		f.unsettleIfRevoked(err)
	}
	if err != nil {
		return 0, err
	}
	return x.moved, nil
}

// plan returns the span of all extents, and whether trading pieces pays.
func plan(extents []extent) (start, end int, worthwhile bool) {
	extents = slices.DeleteFunc(slices.Clone(extents), func(e extent) bool { return e.Size == 0 })
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.Start, b.Start) })
	size, runs, interleaved := 0, 0, false
	start = math.MaxInt
	for _, e := range extents {
		if !e.Ordered {
			return 0, 0, false
		}
		interleaved = interleaved || e.Start < end
		start, end, size, runs = min(start, e.Start), max(end, e.End), size+e.Size, runs+e.Runs
	}
	return start, end, interleaved && runs >= 4*len(extents) && size/runs < longPiece && (end-start)/maxSparseness <= size
}

// overreadIsCheap reports whether ranks that share a page cache had better each read their
// own span, gaps and all.
func overreadIsCheap(extents []extent) bool {
	spans, size := 0, 0
	for _, e := range extents {
		spans, size = spans+(e.End-e.Start), size+e.Size
	}
	return spans <= max(maxOverread*size, longPiece)
}

// aggregation is the part of a workspace that only collective accesses use.
type aggregation struct {
	shares       []share
	block, holes []byte // holes is 1 for each byte that nobody has written, and else 0
	theirs       []byte // one rank's bytes of the block
}

// A share is this rank's bytes in one block.
type share struct {
	strips     []strip
	size       int
	packed     []byte
	moved      int
	tell, data ch4.Request
}

// A trade is one rank's side of a collective access in two phases.
type trade struct {
	f   *File
	k   *coll.Call
	ctx context.Context // of the waits for the file system
	*job
	*workspace
	start, end        int
	stripTag, dataTag ch4.Tag

	done, moved int
	failure     error // of the file system; the rounds go on, so that nobody waits
}

// aggregator returns the rank that takes a block. They are spread out, and so over the hosts.
func (x *trade) aggregator(block int) int {
	ranks := x.f.comm.Local().Size
	aggregators := min(ranks, maxAggregators)
	return block % aggregators * ranks / aggregators
}

func stripBuffer(strips []strip) datatype.Buffer {
	return datatype.Buffer{Base: unsafe.Pointer(unsafe.SliceData(strips)), Size: len(strips) * stripBytes}
}

const stripBytes = int(unsafe.Sizeof(strip{}))

// round trades so many blocks, from the first on.
func (x *trade) round(first, blocks int) (err error) {
	c, from := x.f.comm, x.done
	shares := room(&x.shares, maxAggregators)[:blocks]
	for i := range shares {
		s := &shares[i]
		s.strips, s.size = x.cut(s.strips, x.done, min((first+i)*blockBytes, maxOffset-blockBytes)+blockBytes)
		x.done += s.size
	}
	packed, own := x.stage(x.job, from, x.done-from), -1
	for i, rest := 0, packed; i < blocks; i++ {
		s, to := &shares[i], x.aggregator(first+i)
		s.packed, rest, s.moved = rest[:s.size], rest[s.size:], s.size
		if to == c.Rank() {
			own = i
			continue
		}
		s.tell = c.Isend(stripBuffer(s.strips), to, x.stripTag)
		if s.size > 0 && x.write {
			s.data = c.Isend(datatype.Bytes(s.packed), to, x.dataTag)
		} else if s.size > 0 {
			s.data = c.Irecv(datatype.Bytes(s.packed), to, x.dataTag)
		}
	}
	if own >= 0 {
		err = x.aggregate(first+own, &shares[own])
	}
	moved, short := 0, false
	for i := range shares {
		s := &shares[i]
		_, err = x.finish(&s.tell, err)
		if isRead := s.data.Live() && !x.write; isRead {
			s.moved, err = x.finish(&s.data, err)
		} else {
			_, err = x.finish(&s.data, err)
		}
		if !short {
			moved, short = moved+s.moved, s.moved < s.size
		}
		s.packed = nil
	}
	if x.moved == from { // or the file has ended already
		unstage(x.job, from, packed[:moved])
		x.moved += moved
	}
	return err
}

// finish collects a request. After an earlier error, it first makes sure that it ends.
func (x *trade) finish(request *ch4.Request, earlier error) (size int, _ error) {
	if earlier != nil {
		x.f.comm.RevokeAfter("a collective access", earlier)
	}
	status, err := request.Finish(x.k.Context())
	if err != nil {
		x.f.comm.RevokeAfter("a collective access", err)
	}
	return status.Bytes, cmp.Or(earlier, err)
}

// aggregate serves every rank's share of a block.
func (x *trade) aggregate(block int, own *share) error {
	c, ctx := x.f.comm, x.k.Context()
	start := max(block*blockBytes, x.start)
	window := room(&x.block, min(x.end-start, blockBytes-start%blockBytes))
	length, dir := len(window), direction(x.write)
	if x.write {
		fill(room(&x.holes, length), 1)
	} else {
		n, err := x.f.disk.readAt(window, start)
		window, x.failure = window[:n], cmp.Or(x.failure, err)
	}
	for i := range c.Local().Size {
		rank, strips, packed := (c.Rank()+i)%c.Local().Size, own.strips, own.packed
		if i > 0 {
			size, err := x.hearStrips(rank, start, length)
			if err != nil {
				return err
			}
			strips, packed = x.strips, room(&x.theirs, size)
		}
		if len(packed) == 0 {
			continue
		}
		if x.write && i > 0 {
			if _, err := c.Recv(ctx, datatype.Bytes(packed), rank, x.dataTag); err != nil {
				return err
			}
		}
		switch moved := shuffle(dir, window, start, strips, packed); {
		case x.write:
			shuffle(scattering, x.holes[:length], start, strips, zeros[:])
		case i == 0:
			own.moved = moved
		default:
			if err := c.Send(ctx, datatype.Bytes(packed[:moved]), rank, x.dataTag); err != nil {
				return err
			}
		}
	}
	if x.write && x.failure == nil {
		x.failure = x.writeBlock(window, start)
	}
	return nil
}

var zeros [blockBytes]byte

func fill(b []byte, value byte) {
	b[0] = value
	for n := 1; n < len(b); {
		n += copy(b[n:], b[:min(n, 16<<10)])
	}
}

// hearStrips receives a rank's strips into the workspace, and returns their size once it has
// checked that they lie in the window.
func (x *trade) hearStrips(rank, start, length int) (size int, err error) {
	c, ctx := x.f.comm, x.k.Context()
	status, err := c.Probe(ctx, rank, x.stripTag)
	if err != nil {
		return 0, err
	}
	x.strips = room(&x.strips, min(status.Bytes/stripBytes, length))
	if _, err := c.Recv(ctx, stripBuffer(x.strips), rank, x.stripTag); err != nil {
		return 0, err
	}
	end := start
	for _, s := range x.strips {
		if s.Offset < end || s.Offset-start > length || min(s.Length, s.Count) <= 0 || max(s.Length, s.Count) > length ||
			s.Count > 1 && (s.Stride < s.Length || s.Stride > length) || s.End()-start > length {
			return 0, fault.Mismatch.Errorf("the pieces of rank %d are garbled", rank)
		}
		size, end = size+s.Size(), s.End()
	}
	return size, nil
}

// writeBlock writes the bytes of a window that are not holes. It packs them in place.
func (x *trade) writeBlock(window []byte, start int) error {
	holes, size := x.holes[:len(window)], 0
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
		if x.strips = append(x.strips, strip{Offset: start + at, Length: length, Count: 1}); at > size {
			copy(window[size:], window[at:at+length])
		}
		at, size = at+length, size+length
	}
	if size == 0 {
		return nil
	}
	_, err := x.f.disk.writeStrips(x.ctx, x.workspace, x.strips, window[:size], false)
	return err
}

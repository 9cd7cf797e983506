// Package twophase is two-phase I/O, for collective accesses whose pieces are small and interleave.
//
// It goes through the file in rounds. In each, a few ranks are the aggregators of one aligned block
// apiece, and every rank has this exchange with every one of them:
//
//	rank                           aggregator
//	its strips in the block  --->
//	their bytes              --->  for a write. The aggregator then writes the block.
//	                         <---  for a read, from the block that the aggregator has read.
//
// So the file system sees long, aligned accesses, and a rank stages a few blocks at most. A failure
// of the file system does not stop the rounds, or other ranks would wait. All hear of it at the end.
package twophase

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/file/disk"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// An Extent is what a rank tells the others about its job.
type Extent struct {
	start, end, size, pieces int
	ordered                  bool
}

// ExtentOf sums up a job.
func ExtentOf(j *disk.Job) Extent {
	e := Extent{size: j.Size, pieces: j.Runs, ordered: j.Ordered}
	if j.Size > 0 {
		e.start, e.end = j.Bounds()
	}
	return e
}

// Choose returns the span of all ranks' extents, and whether two-phase I/O pays for them. Ranks that
// read through one page cache may do better to sieve their own spans, although those overlap.
// It changes the list.
func Choose(extents []Extent, readsOneCache bool) (start, end int, pays bool) {
	extents = slices.DeleteFunc(extents, func(e Extent) bool { return e.size == 0 })
	slices.SortFunc(extents, func(a, b Extent) int { return cmp.Compare(a.start, b.start) })
	size, spans, pieces, interleaved := 0, 0, 0, false
	start = math.MaxInt
	for _, e := range extents {
		if !e.ordered {
			return 0, 0, false
		}
		interleaved = interleaved || e.start < end
		start, end = min(start, e.start), max(end, e.end)
		size += e.size
		spans += e.end - e.start
		pieces += e.pieces
	}
	if !interleaved || readsOneCache && spans <= max(tune.FileMaxOverread*size, tune.FileLongPieceBytes) {
		return 0, 0, false
	}
	small := pieces >= tune.FileMinPieces*len(extents) && size/pieces < tune.FileLongPieceBytes
	return start, end, small && (end-start)/tune.FileMaxSparseness <= size
}

// An Access is one rank's side of a collective read or write.
type Access struct {
	Comm       *ch4.Comm
	Disk       *disk.Disk
	Job        disk.Job
	Start, End int // from Choose
}

// An exchange is an access under way. It is pooled for the sake of its buffers.
type exchange struct {
	Access
	ctx, diskCtx      context.Context // of the messages, and of the waits for the file system
	stripTag, dataTag ch4.Tag
	err, diskErr      error // the first of the messages, and of the file system
	buffers
}

type buffers struct {
	staged   []byte // this rank's data of one round, if its buffer has gaps
	portions []portion

	// These are for the block of which this rank is the aggregator.
	block  []byte
	holes  []byte       // for a write: 1 for each byte of the block that no rank has sent, and else 0
	strips []view.Strip // those of the rank that is being served
	packed []byte       // and their bytes
}

// A portion is this rank's data in one block.
type portion struct {
	strips           []view.Strip
	packed           []byte
	size, moved      int
	stripSend, bytes ch4.Request
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// Run carries out every rank's job, and returns the bytes that this rank has moved. It is collective.
// diskCtx bounds the waits for the file system.
func (a Access) Run(diskCtx context.Context, k *coll.Call) (moved int, _ error) {
	x := exchanges.Get().(*exchange)
	x.Access, x.ctx, x.diskCtx = a, k.Context(), diskCtx
	x.stripTag, x.dataTag = k.Tag(), k.Tag()
	defer func() {
		*x = exchange{buffers: x.buffers}
		exchanges.Put(x)
	}()
	first, last := a.Start/tune.FileBlockBytes, (a.End-1)/tune.FileBlockBytes
	for done := 0; first <= last && x.err == nil; first += x.aggregators() {
		portions := disk.Grow(&x.portions, min(x.aggregators(), last-first+1))
		from := done
		for i := range portions {
			p := &portions[i]
			p.strips, p.size = a.Job.Cut(p.strips, done, (first+i)*tune.FileBlockBytes)
			done += p.size
		}
		packed := a.Job.Stage(&x.staged, from, done-from)
		n := x.round(first, portions, packed)
		if moved == from { // or an earlier round has met the end of the file
			a.Job.Unstage(from, packed[:n])
			moved += n
		}
	}
	if x.err == nil {
		x.err = k.Unanimous(x.diskErr)
	}
	if x.err != nil {
		return 0, x.err
	}
	return moved, nil
}

func (a *Access) aggregators() int { return min(a.Comm.Local().Size, tune.FileAggregators) }

// aggregatorOf returns the rank that takes a block. They are spread over the ranks, and so over the hosts.
func (a *Access) aggregatorOf(block int) int {
	return block % a.aggregators() * a.Comm.Local().Size / a.aggregators()
}

// stripBuffer lets strips travel as they lie in memory. They hold no pointers.
func stripBuffer(strips []view.Strip) datatype.Buffer {
	return datatype.Bytes(mem.Cast[byte](strips))
}

// round exchanges the portions of the blocks from the first on. It returns how many of the packed
// bytes were moved before the end of the file.
func (x *exchange) round(first int, portions []portion, packed []byte) (moved int) {
	own := -1
	for i := range portions {
		p, to := &portions[i], x.aggregatorOf(first+i)
		p.packed, packed = packed[:p.size], packed[p.size:]
		p.moved = p.size
		if to == x.Comm.Rank() {
			own = i
			continue
		}
		p.stripSend = x.Comm.Isend(stripBuffer(p.strips), to, x.stripTag)
		if p.size > 0 && x.Job.Write {
			p.bytes = x.Comm.Isend(datatype.Bytes(p.packed), to, x.dataTag)
		} else if p.size > 0 {
			p.bytes = x.Comm.Irecv(datatype.Bytes(p.packed), to, x.dataTag)
		}
	}
	if own >= 0 {
		x.serve(first+own, &portions[own])
	}
	short := false
	for i := range portions {
		p := &portions[i]
		x.check(p.stripSend.Finish(x.ctx))
		received := x.check(p.bytes.Finish(x.ctx))
		if !x.Job.Write && i != own {
			p.moved = received
		}
		if !short {
			moved += p.moved
			short = p.moved < p.size
		}
		p.packed = nil
	}
	return moved
}

// check takes the result of a message, and returns its size. After an error it revokes the
// communicator, so that the round's remaining requests end.
func (x *exchange) check(status ch4.Status, err error) int {
	if err != nil && x.err == nil {
		x.err = err
		x.Comm.RevokeAfter("a collective access", err)
	}
	return status.Bytes
}

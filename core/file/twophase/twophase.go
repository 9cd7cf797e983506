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
func Choose(extents []Extent, readsOneCache bool) (start, end int, pays bool) {
	extents = slices.DeleteFunc(slices.Clone(extents), func(e Extent) bool { return e.size == 0 })
	slices.SortFunc(extents, func(a, b Extent) int { return cmp.Compare(a.start, b.start) })
	size, spans, pieces, interleaved := 0, 0, 0, false
	start = math.MaxInt
	for _, e := range extents {
		if !e.ordered {
			return 0, 0, false
		}
		interleaved = interleaved || e.start < end
		start, end = min(start, e.start), max(end, e.end)
		size, spans, pieces = size+e.size, spans+e.end-e.start, pieces+e.pieces
	}
	if !interleaved || readsOneCache && spans <= max(tune.FileMaxOverread*size, tune.FileLongPieceBytes) {
		return 0, 0, false
	}
	small := pieces >= tune.FileMinPieces*len(extents) && size/pieces < tune.FileLongPieceBytes
	return start, end, small && (end-start)/tune.FileMaxSparseness <= size
}

// An exchange is one rank's side of a collective access. It is pooled for the sake of its memory.
type exchange struct {
	run
	staged   []byte // this rank's data of one round, if its buffer has gaps
	portions []portion
	aggregator
}

// A run is what one access and its aggregators have in common.
type run struct {
	comm              *ch4.Comm
	ctx, diskCtx      context.Context // of the messages, and of the waits for the file system
	disk              *disk.Disk
	job               disk.Job
	start, end        int
	stripTag, dataTag ch4.Tag
	failure           error // the first of the file system
}

// A portion is this rank's data in one block.
type portion struct {
	strips           []view.Strip
	packed           []byte
	size, moved      int
	stripSend, bytes ch4.Request
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// Run carries out every rank's job, given the span from [Choose], and returns the bytes that this
// rank has moved. It is collective. diskCtx bounds the waits for the file system.
func Run(diskCtx context.Context, k *coll.Call, c *ch4.Comm, d *disk.Disk, j disk.Job, start, end int) (moved int, err error) {
	x := exchanges.Get().(*exchange)
	defer exchanges.Put(x)
	x.run = run{c, k.Context(), diskCtx, d, j, start, end, k.Tag(), k.Tag(), nil}
	last, done := (end-1)/tune.FileBlockBytes, 0
	for block := start / tune.FileBlockBytes; block <= last && err == nil; block += x.aggregators() {
		portions := disk.Grow(&x.portions, x.aggregators())[:min(x.aggregators(), last-block+1)]
		from := done
		for i := range portions {
			p := &portions[i]
			p.strips, p.size = j.Cut(p.strips, done, (block+i)*tune.FileBlockBytes)
			done += p.size
		}
		packed := j.Stage(&x.staged, from, done-from)
		var n int
		n, err = x.round(block, portions, packed)
		if moved == from { // or an earlier round has met the end of the file
			j.Unstage(from, packed[:n])
			moved += n
		}
	}
	if err == nil {
		err = k.Unanimous(x.failure)
	}
	x.run = run{}
	if err != nil {
		return 0, err
	}
	return moved, nil
}

func (r *run) aggregators() int { return min(r.comm.Local().Size, tune.FileAggregators) }

// aggregatorOf returns the rank that takes a block. They are spread over the ranks, and so over the hosts.
func (r *run) aggregatorOf(block int) int {
	return block % r.aggregators() * r.comm.Local().Size / r.aggregators()
}

// stripBuffer lets strips travel as they lie in memory. They hold no pointers.
func stripBuffer(strips []view.Strip) datatype.Buffer { return datatype.Bytes(mem.Cast[byte](strips)) }

// round exchanges the portions of the blocks from the first on. It returns how many of the packed
// bytes were moved before the end of the file.
func (x *exchange) round(first int, portions []portion, packed []byte) (moved int, err error) {
	own := -1
	for i := range portions {
		p, to := &portions[i], x.aggregatorOf(first+i)
		p.packed, packed = packed[:p.size], packed[p.size:]
		p.moved = p.size
		if to == x.comm.Rank() {
			own = i
			continue
		}
		p.stripSend = x.comm.Isend(stripBuffer(p.strips), to, x.stripTag)
		if p.size > 0 && x.job.Write {
			p.bytes = x.comm.Isend(datatype.Bytes(p.packed), to, x.dataTag)
		} else if p.size > 0 {
			p.bytes = x.comm.Irecv(datatype.Bytes(p.packed), to, x.dataTag)
		}
	}
	if own >= 0 {
		err = x.revokeAfter(x.serve(&x.run, first+own, &portions[own]))
	}
	short := false
	for i := range portions {
		p := &portions[i]
		_, failure := p.stripSend.Finish(x.ctx)
		err = cmp.Or(err, x.revokeAfter(failure))
		status, failure := p.bytes.Finish(x.ctx)
		err = cmp.Or(err, x.revokeAfter(failure))
		if !x.job.Write && i != own {
			p.moved = status.Bytes
		}
		if !short {
			moved, short = moved+p.moved, p.moved < p.size
		}
		p.packed = nil
	}
	return moved, err
}

// revokeAfter makes sure, after an error, that the round's remaining requests end.
func (r *run) revokeAfter(err error) error {
	if err != nil {
		r.comm.RevokeAfter("a collective access", err)
	}
	return err
}

package front

import (
	"math"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/ctype"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/datatype"
)

// data is a buffer as C describes one. It is checked when it is used, since a collective
// ignores some of its arguments.
type data struct {
	base     abi.Address
	count    int
	datatype abi.Handle
}

func (c *call) data(i int) data { return data{c.address(i), c.int(i + 1), c.handle(i + 2)} }

// basics holds what a message needs of each scalar type, by its handle.
var basics [handle.FirstIssued]struct {
	size      uint32
	signature datatype.Signature
}

// basic reports whether d is a valid run of such a type. Most buffers are, and are spared
// the calls that the others go through.
func (d data) basic() bool {
	return d.datatype < handle.FirstIssued && basics[d.datatype].size != 0 &&
		uint(d.count-1) < math.MaxInt32 && !d.base.Special()
}

// run returns the memory of a basic buffer.
func (d data) run() datatype.Buffer {
	return datatype.Buffer{Base: d.base.Pointer(), Size: d.count * int(basics[d.datatype].size)}
}

// buffer returns memory that matches a message of any type, as C programs have come to expect.
func (d data) buffer() (datatype.Buffer, error) {
	if d.basic() {
		return d.run(), nil
	}
	t, err := d.findType()
	if err != nil {
		return datatype.Buffer{}, err
	}
	return t.Buffer(d.base, d.count)
}

// message returns memory to send, with the type that a Go rank will check.
func (d data) message() (datatype.Buffer, error) {
	b, err := d.buffer()
	if t := datatypes.Get(d.datatype); t != nil {
		b.Signature = t.Signature()
	}
	return b, err
}

func (c *call) incoming(i int) datatype.Buffer {
	d := c.data(i)
	if d.basic() {
		return d.run()
	}
	b, err := d.buffer()
	c.fail(err)
	return b
}

func (c *call) outgoing(i int) datatype.Buffer {
	d := c.data(i)
	if d.basic() {
		b := d.run()
		b.Signature = basics[d.datatype].signature
		return b
	}
	b, err := d.message()
	c.fail(err)
	return b
}

// findType lets MPI_DATATYPE_NULL stand for the type of no elements.
func (d data) findType() (*mpiType, error) {
	if d.count == 0 && d.datatype == abi.DatatypeNull {
		return findCommitted(abi.TypeByte)
	}
	return findCommitted(d.datatype)
}

// times returns n blocks like d, end to end. For none, d may be anything.
func (d data) times(n int) (datatype.Buffer, error) {
	switch {
	case n == 0:
		return datatype.Buffer{}, nil
	case n > 1 && (d.count < 0 || d.count > math.MaxInt/n):
		return datatype.Buffer{}, abi.ErrCount.Errorf("%d blocks of %d elements", n, d.count)
	}
	return data{d.base, d.count * n, d.datatype}.buffer()
}

// extent returns 0 for a bad handle, which is reported when a buffer is made with it.
func extent(h abi.Handle) int {
	if h < handle.FirstIssued && basics[h].size != 0 {
		return int(basics[h].size)
	}
	if t := datatypes.Get(h); t != nil {
		return t.Layout.Extent()
	}
	return 0
}

// withBlock returns n blocks like d, and the one among them that is a rank's own.
func (d data) withBlock(n, rank int) (all, own datatype.Buffer, err error) {
	if all, err = d.times(n); err == nil {
		own, err = d.displaced(rank * d.count * extent(d.datatype))
	}
	return all, own, err
}

// displaced returns d's memory, moved by so many bytes. A bad address stays bad.
func (d data) displaced(bytes int) (datatype.Buffer, error) {
	moved := d.base + abi.Address(bytes)
	if !d.base.Special() || d.base == abi.Bottom && !moved.Special() {
		d.base = moved
	} else if t, _ := findCommitted(d.datatype); t != nil && d.count > 0 && bytes != 0 {
		// Go takes a small pointer for corruption, so the type moves instead of MPI_BOTTOM.
		layout, err := t.Layout.HindexedBlock(d.count, []int{bytes})
		if err != nil {
			return datatype.Buffer{}, err
		}
		return ctype.Derive(layout).Buffer(d.base, 1)
	}
	return d.buffer()
}

// blocks is the argument of a v or w form: a block for each peer.
type blocks struct {
	base           abi.Address
	counts, places array
	datatype       abi.Handle
	types          abi.Address // of a w form, whose places are in bytes
	typed          bool
}

func (c *call) blocks(i int) blocks {
	counts, places := c.array(i+1, c.width()), c.array(i+2, c.width())
	return blocks{base: c.address(i), counts: counts, places: places, datatype: c.handle(i + 3)}
}

func (c *call) typedBlocks(i int) blocks {
	b := c.blocks(i)
	b.types, b.typed = c.address(i+3), true
	return b
}

func (c *call) farBlocks(i int) blocks {
	b := c.typedBlocks(i)
	b.places.width = wide
	return b
}

// fill sets each buffer of a list to its block. For an empty list, b may be anything.
func (b *blocks) fill(list []datatype.Buffer) error {
	n := len(list)
	if n > 0 && (b.counts.at.Special() || b.places.at.Special() || b.typed && b.types.Special()) {
		return checkArray(0, n)
	}
	unit := 1
	if !b.typed {
		unit = extent(b.datatype)
	}
	for i := range list {
		block := data{b.base, b.counts.get(i), b.datatype}
		if b.typed {
			block.datatype = abi.Slice[abi.Handle](b.types, n)[i]
		}
		bytes := unit * b.places.get(i)
		if moved := (data{b.base + abi.Address(bytes), block.count, block.datatype}); moved.basic() && !b.base.Special() {
			list[i] = moved.run()
			continue
		}
		var err error
		if list[i], err = block.displaced(bytes); err != nil {
			return err
		}
	}
	return nil
}

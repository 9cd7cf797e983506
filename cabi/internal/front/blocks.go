package front

import (
	"cmp"
	"math"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/datatype"
)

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

// shifted returns d, moved by so many extents of its type. A bad type or address stays bad.
func (d data) shifted(extents int) data {
	if t := datatypes.Get(d.datatype); t != nil {
		return d.displaced(extents * t.Layout.Extent())
	}
	return d
}

func (d data) displaced(bytes int) data {
	if !d.base.Special() || d.base == abi.Bottom {
		d.base += abi.Address(bytes)
	}
	return d
}

// blocks is the argument of a v or w form: a block for each peer.
type blocks struct {
	base           abi.Address
	counts, places array
	datatype       abi.Handle
	types          handles // of a w form, whose places are in bytes
	typed          bool
}

func (c *call) blocks(i int) blocks {
	counts, places := c.array(i+1, c.width()), c.array(i+2, c.width())
	return blocks{base: c.address(i), counts: counts, places: places, datatype: c.handle(i + 3)}
}

func (c *call) typedBlocks(i int) blocks {
	b := c.blocks(i)
	b.types, b.typed = c.handles(i+3), true
	return b
}

func (c *call) farBlocks(i int) blocks {
	b := c.typedBlocks(i)
	b.places.width = wide
	return b
}

func (b blocks) buffers(n int) (list []datatype.Buffer, err error) {
	var types []abi.Handle
	if b.typed {
		types, err = b.types.slice(n)
	}
	if err := cmp.Or(err, checkArray(b.counts.at, n), checkArray(b.places.at, n)); err != nil {
		return nil, err
	}
	list = make([]datatype.Buffer, n)
	for i := 0; i < n && err == nil; i++ {
		if b.typed {
			list[i], err = data{b.base, b.counts.get(i), types[i]}.displaced(b.places.get(i)).buffer()
		} else {
			list[i], err = data{b.base, b.counts.get(i), b.datatype}.shifted(b.places.get(i)).buffer()
		}
	}
	return list, err
}

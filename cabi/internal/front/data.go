package front

import (
	"math"

	"github.com/methane/methane/cabi/internal/abi"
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
	return d.datatype < handle.FirstIssued && basics[d.datatype].size != 0 && uint(d.count-1) < math.MaxInt32 && !d.base.Special()
}

// run returns the memory of a basic buffer.
func (d data) run() datatype.Buffer {
	return datatype.Buffer{Base: d.base.Pointer(), Size: d.count * int(basics[d.datatype].size)}
}

// typedRun is run for a message to send.
func (d data) typedRun() datatype.Buffer {
	b := d.run()
	b.Signature = basics[d.datatype].signature
	return b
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
	if d.basic() {
		return d.typedRun(), nil
	}
	t, err := d.findType()
	if err != nil {
		return datatype.Buffer{}, err
	}
	b, err := t.Buffer(d.base, d.count)
	b.Signature = t.Signature()
	return b, err
}

// findType lets MPI_DATATYPE_NULL stand for the type of no elements.
func (d data) findType() (*mpiType, error) {
	if d.count == 0 && d.datatype == abi.DatatypeNull {
		return findCommitted(abi.TypeByte)
	}
	return findCommitted(d.datatype)
}

package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/datatype"
)

// advance returns the next n bytes of a packing buffer, and moves the position past them.
func advance(base abi.Address, size int, position cell, n int) ([]byte, error) {
	at := position.get()
	switch {
	case size < 0 || at < 0:
		return nil, abi.ErrArg.Errorf("position %d in a buffer of %d bytes", at, size)
	case n == 0:
		return nil, nil
	case n > size-at:
		return nil, abi.ErrTruncate.Errorf("%d bytes from position %d pass the end of a buffer of %d", n, at, size)
	case base.Special():
		return nil, abi.ErrBuffer.Errorf("it is a null pointer")
	}
	position.set(at + n)
	return abi.Slice[byte](base+abi.Address(at), n), nil
}

func pack(in data, out abi.Address, size int, position cell) error {
	b, err := in.buffer()
	if err != nil {
		return err
	}
	room, err := advance(out, size, position, b.Size)
	b.Pack(room, 0)
	return err
}

func unpack(in abi.Address, size int, position cell, out data) error {
	b, err := out.buffer()
	if err != nil {
		return err
	}
	bytes, err := advance(in, size, position, b.Size)
	b.Unpack(0, bytes)
	return err
}

func packSize(count int, t *mpiType) (int, error) { return t.Bytes(count) }

const external32 = "external32"

func packExternalSize(representation string, count int, t *mpiType) (int, error) {
	if representation != external32 {
		return 0, abi.ErrUnsupportedDatarep.Errorf("%q", representation)
	}
	return t.ExternalBytes(count)
}

// external returns d's memory and type, and the part of a packing buffer that it takes.
func (d data) external(representation string, base abi.Address, size int, position cell) (b datatype.Buffer, t *mpiType, room []byte, err error) {
	var n int
	if t, err = findCommitted(d.datatype); err == nil {
		b, err = d.buffer()
	}
	if err == nil {
		n, err = packExternalSize(representation, d.count, t)
	}
	if err == nil {
		room, err = advance(base, size, position, n)
	}
	return b, t, room, err
}

func packExternal(representation string, in data, out abi.Address, size int, position cell) error {
	b, t, room, err := in.external(representation, out, size, position)
	if err == nil {
		t.Export(room, pt2pt.Pack(b).Bytes(), in.count)
	}
	return err
}

func unpackExternal(representation string, in abi.Address, size int, position cell, out data) error {
	b, t, room, err := out.external(representation, in, size, position)
	if err == nil {
		native := make([]byte, b.Size)
		t.Import(native, room, out.count)
		b.Unpack(0, native)
	}
	return err
}

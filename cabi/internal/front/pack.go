package front

import (
	"cmp"

	"github.com/methane/methane/cabi/internal/abi"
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
		return nil, abi.ErrTruncate.Errorf("%d bytes from position %d pass the end of a buffer of %d",
			n, at, size)
	case base.Special():
		return nil, abi.ErrBuffer.Errorf("it is a null pointer")
	}
	position.set(at + n)
	return abi.Slice[byte](base+abi.Address(at), n), nil
}

func pack(in datatype.Buffer, out abi.Address, size int, position cell) error {
	room, err := advance(out, size, position, in.Size)
	in.Pack(room, 0)
	return err
}

func unpack(in abi.Address, size int, position cell, out datatype.Buffer) error {
	bytes, err := advance(in, size, position, out.Size)
	out.Unpack(0, bytes)
	return err
}

const external32 = "external32"

func packExternalSize(representation []byte, count int, t *mpiType) (int, error) {
	if string(representation) != external32 {
		return 0, abi.ErrUnsupportedDatarep.Errorf("%q", representation)
	}
	return t.ExternalBytes(count)
}

// convertExternal is MPI_Pack_external or MPI_Unpack_external.
func convertExternal(
	way direction, representation []byte, d data,
	base abi.Address, size int, position cell,
) error {
	t, badType := findCommitted(d.datatype)
	_, badBuffer := d.buffer()
	if err := cmp.Or(badType, badBuffer); err != nil {
		return err
	}
	n, err := packExternalSize(representation, d.count, t)
	if err != nil {
		return err
	}
	stored, err := advance(base, size, position, n)
	if err != nil {
		return err
	}
	return externalDatarep{}.convert(way, stored, d, t)
}

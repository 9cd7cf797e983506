package front

import (
	"math"
	"strings"
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/ctype"
	"github.com/methane/methane/datatype"
)

// A datarep is a form, other than the native one, that data has in a file.
type datarep interface {
	// size returns the bytes that one copy of t takes in the file.
	size(t *mpiType) (int, error)
	// convert encodes or decodes the copies of t that d describes.
	convert(way direction, stored []byte, d data, t *mpiType) error
}

// A direction is that from memory to a file's form, or back.
type direction uint8

const (
	encoding direction = iota
	decoding
)

var userDatareps sync.Map // of *userDatarep, by name

// findDatarep returns nil for the native form. The standard's names may be in any case.
func findDatarep(name string) (_ datarep, canonical string, _ error) {
	switch lower := strings.ToLower(name); lower {
	case "native", "internal":
		return nil, lower, nil
	case external32:
		return externalDatarep{}, lower, nil
	}
	if found, ok := userDatareps.Load(name); ok {
		return found.(*userDatarep), name, nil
	}
	return nil, "", abi.ErrUnsupportedDatarep.Errorf("%q", name)
}

// layoutIn returns how t lies in a file. Its gaps are known only in memory's terms, so a type
// can change its size only if it has none.
func layoutIn(rep datarep, t *mpiType) (*datatype.Layout, error) {
	if rep == nil {
		return t.Layout, nil
	}
	size, err := rep.size(t)
	switch {
	case err != nil || size == t.Size():
		return t.Layout, err
	case !t.isRunOfScalars():
		return nil, abi.ErrUnsupportedDatarep.Errorf(
			"a type whose size differs in the file must be predefined, or contiguous")
	}
	return datatype.Basic(1, 1).Contiguous(size)
}

func (t *mpiType) isRunOfScalars() bool {
	for t.recipe.combiner == abi.CombinerContiguous || t.recipe.combiner == abi.CombinerDup {
		t = t.recipe.types[0]
	}
	return t.permanent && t.IsScalar()
}

type externalDatarep struct{}

func (externalDatarep) size(t *mpiType) (int, error) { return t.ExternalBytes(1) }

func (externalDatarep) convert(way direction, stored []byte, d data, t *mpiType) error {
	memory, err := t.Buffer(d.base, d.count)
	if err != nil {
		return err
	}
	native := datatype.NewScratch(memory.Size)
	defer native.Release()
	if way == encoding {
		memory.Pack(native.Bytes(), 0)
		t.Export(stored, native.Bytes(), d.count)
	} else {
		t.Import(native.Bytes(), stored, d.count)
		memory.Unpack(0, native.Bytes())
	}
	return nil
}

// A userDatarep is one that the program has registered. A null conversion copies the bytes.
type userDatarep struct {
	conversions   [2]abi.Address // by direction
	extent, state abi.Address
	counts        width // that its conversions take
}

func registerDatarep(counts width, name string, read, write, extent, state abi.Address) error {
	if extent.Special() || len(name) >= abi.MaxDatarepString {
		err := abi.ErrArg.Errorf("the extent function is a null pointer, or the name is too long")
		return nullFile.blame(err)
	}
	if _, _, unknown := findDatarep(name); unknown != nil {
		u := &userDatarep{[2]abi.Address{encoding: write, decoding: read}, extent, state, counts}
		if _, taken := userDatareps.LoadOrStore(name, u); !taken {
			return nil
		}
	}
	return nullFile.blame(abi.ErrDupDatarep.Errorf("%q", name))
}

func (u *userDatarep) size(t *mpiType) (total int, _ error) {
	if t.permanent && t.IsScalar() {
		return u.scalarSize(t.handle)
	}
	members := t.recipe.types
	for _, p := range ctype.Pairs {
		if p.Handle == t.handle {
			members = []*mpiType{datatypes.Get(p.Value), datatypes.Get(p.Index)}
		}
	}
	for i, member := range members {
		copies := 1 // in a pair
		if !t.permanent {
			copies = t.recipe.copies(i, t.Size())
		}
		each, err := u.size(member)
		if err != nil {
			return 0, err
		}
		bytes, err := ctype.Times(copies, each)
		total += bytes
		if err != nil || total < 0 {
			return 0, abi.ErrCount.Errorf("the type is too large in the file")
		}
	}
	return total, nil
}

func (u *userDatarep) scalarSize(h abi.Handle) (size int, _ error) {
	code := callBack(u.extent, h, &size, u.state)
	switch {
	case code == abi.Success && size == abi.Undefined:
		return 0, abi.ErrValueTooLarge.Errorf("the extent of %s in the file", abi.TypeNames[h])
	case code != abi.Success || size <= 0:
		return 0, abi.ErrConversion.Errorf("the extent function returned %d, and %d bytes for %s",
			code, size, abi.TypeNames[h])
	}
	return size, nil
}

func (u *userDatarep) convert(way direction, stored []byte, d data, t *mpiType) error {
	function := u.conversions[way]
	memory, err := t.Buffer(d.base, d.count)
	items := t.Elements(memory.Size)
	switch {
	case err != nil || items == 0:
		return err
	case function.Special() && len(stored) != memory.Size:
		return abi.ErrConversion.Errorf(
			"there is no function to convert between %d bytes in memory and %d in the file",
			memory.Size, len(stored))
	case function.Special() && way == encoding:
		memory.Pack(stored, 0)
	case function.Special():
		memory.Unpack(0, stored)
	case items > math.MaxInt32 && u.counts == narrow:
		return abi.ErrValueTooLarge.Errorf("converting %d items takes MPI_Register_datarep_c", items)
	}
	code := callBack(function, d.base, t.handle, items, stored, 0, u.state)
	if code != abi.Success {
		return abi.ErrConversion.Errorf("the conversion function returned %d", code)
	}
	return nil
}

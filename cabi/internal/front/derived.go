package front

import (
	"cmp"
	"slices"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/ctype"
	"github.com/methane/methane/datatype"
)

// A recipe records a constructor's arguments, as MPI_Type_get_contents returns them.
// The constructor's stub fills it in.
type recipe struct {
	combiner                    int
	integers, addresses, counts []int
	types                       []*mpiType
	large                       bool
}

// A role says in which list an argument is recorded.
type role uint8

const (
	asInteger role = iota
	asCount        // an int, unless the constructor is a large-count one
	asAddress      // likewise an MPI_Aint
)

func (r *recipe) note(as role, values ...int) {
	list := &r.integers
	if r.large && as != asInteger {
		list = &r.counts
	} else if as == asAddress {
		list = &r.addresses
	}
	*list = append(*list, values...)
}

// copies returns how often the recipe's i'th type occurs in what it makes, which has so many bytes.
func (r *recipe) copies(i, size int) int {
	switch {
	case r.combiner != abi.CombinerStruct:
		return size / max(r.types[i].Size(), 1)
	case r.large:
		return r.counts[1+i]
	}
	return r.integers[1+i]
}

// define makes the type, unless its layout has failed.
func (r *recipe) define(layout *datatype.Layout, err error) (abi.Handle, error) {
	if err != nil {
		return 0, err
	}
	parts := make([]ctype.Part, len(r.types))
	for i, t := range r.types {
		parts[i] = ctype.Part{Count: r.copies(i, layout.Size()), Type: t.Type}
	}
	return newType(ctype.Derive(layout, parts...), r, false)
}

func (c *call) datatypeList(i, n int) (types []*mpiType) {
	all, err := sliceAt[abi.Handle](c.address(i), n)
	c.fail(err)
	for _, h := range all {
		types = append(types, c.datatype(h))
	}
	return types
}

func typeCreateStruct(lengths, offsets []int, types []*mpiType) (*datatype.Layout, error) {
	fields := make([]datatype.Field, len(types))
	for i, t := range types {
		fields[i] = datatype.Field{Offset: offsets[i], Count: lengths[i], Layout: t.Layout}
	}
	return datatype.Struct(fields)
}

func arrayOrder(order int) (datatype.Order, error) {
	switch order {
	case abi.OrderC:
		return datatype.RowMajor, nil
	case abi.OrderFortran:
		return datatype.ColumnMajor, nil
	}
	return 0, abi.ErrArg.Errorf("%d is not an order", order)
}

func typeCreateSubarray(sizes, subsizes, starts []int, order int, old *mpiType) (*datatype.Layout, error) {
	o, err := arrayOrder(order)
	if err != nil {
		return nil, err
	}
	return old.Layout.Subarray(sizes, starts, subsizes, o)
}

func typeCreateDarray(
	size, rank int, lengths, kinds, blocks, procs []int, order int, old *mpiType,
) (*datatype.Layout, error) {
	o, err := arrayOrder(order)
	if err != nil {
		return nil, err
	}
	axes := make([]datatype.Axis, len(lengths))
	for i := range axes {
		// The list is in the order of the runtime's distributions.
		kind := slices.Index([]int{abi.DistributeNone, abi.DistributeBlock, abi.DistributeCyclic}, kinds[i])
		axes[i] = datatype.Axis{Length: lengths[i], Procs: procs[i], Distribution: datatype.Distribution(kind)}
		if blocks[i] != abi.DistributeDfltDarg && kinds[i] != abi.DistributeNone {
			axes[i].Block = blocks[i]
		}
	}
	return old.Layout.Darray(size, rank, axes, o)
}

var errLargeRecipe = abi.ErrType.Errorf(
	"it was made with large counts, so the function that ends in _c must decode it")

func typeGetEnvelope(t *mpiType) (integers, addresses, types, combiner int, err error) {
	if t.recipe.large {
		err = errLargeRecipe
	}
	integers, addresses, _, types, combiner = t.recipe.envelope()
	return integers, addresses, types, combiner, err
}

func (r *recipe) envelope() (integers, addresses, counts, types, combiner int) {
	return len(r.integers), len(r.addresses), len(r.counts), len(r.types), r.combiner
}

func typeGetContents(
	t *mpiType, nIntegers, nAddresses, nTypes int,
	integers, addresses array, types abi.Address,
) error {
	if t.recipe.large {
		return errLargeRecipe
	}
	return typeGetContentsC(t, nIntegers, nAddresses, 0, nTypes, integers, addresses, array{}, types)
}

func typeGetContentsC(
	t *mpiType, nIntegers, nAddresses, nCounts, nTypes int,
	integers, addresses, counts array, types abi.Address,
) error {
	r := t.recipe
	switch {
	case r.combiner == abi.CombinerNamed:
		return abi.ErrType.Errorf("a named type has no contents")
	case nIntegers < len(r.integers) || nAddresses < len(r.addresses),
		nCounts < len(r.counts) || nTypes < len(r.types):
		return abi.ErrArg.Errorf("an array is shorter than MPI_Type_get_envelope asks for")
	}
	to, err := sliceAt[abi.Handle](types, len(r.types))
	err = cmp.Or(err,
		integers.write(nIntegers, r.integers),
		addresses.write(nAddresses, r.addresses),
		counts.write(nCounts, r.counts))
	for i := 0; i < len(to) && err == nil; i++ {
		to[i], err = r.types[i].another()
	}
	return err
}

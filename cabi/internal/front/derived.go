package front

import (
	"errors"
	"iter"
	"slices"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/ctype"
	"github.com/methane/methane/datatype"
)

// A recipe records a constructor's arguments, as MPI_Type_get_contents returns them.
type recipe struct {
	combiner                    int
	integers, addresses, counts []int
	types                       []*mpiType
	lengths                     []int // of a struct's blocks

	large bool
	err   error // the first argument that could not be read
}

func newRecipe(combiner int, large bool, types ...*mpiType) *recipe {
	return &recipe{combiner: combiner, large: large, types: types}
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

func (r *recipe) read(as role, a array, n int) []int {
	if r.err != nil {
		return nil
	}
	values, err := a.read(n)
	r.note(as, values...)
	r.err = err
	return values
}

// arrange makes the type in which derive lays out copies of the recipe's one type.
func (r *recipe) arrange(derive func(old *datatype.Layout) (*datatype.Layout, error)) (abi.Handle, error) {
	if r.err != nil {
		return 0, r.err
	}
	layout, err := derive(r.types[0].Layout)
	if err != nil {
		return 0, err
	}
	t, err := newType(r.types[0].Arrange(layout), r, false)
	return t.handle, err
}

type layout = *datatype.Layout

func typeContiguous(count int, old *mpiType, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerContiguous, large, old)
	r.note(asCount, count)
	return r.arrange(func(l layout) (layout, error) { return l.Contiguous(count) })
}

func typeVector(count, block, stride int, old *mpiType, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerVector, large, old)
	r.note(asCount, count, block, stride)
	return r.arrange(func(l layout) (layout, error) { return l.Vector(count, block, stride) })
}

func typeCreateHvector(count, block, stride int, old *mpiType, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerHvector, large, old)
	r.note(asCount, count, block)
	r.note(asAddress, stride)
	return r.arrange(func(l layout) (layout, error) { return l.Hvector(count, block, stride) })
}

func typeIndexed(count int, lengths, places array, old *mpiType, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerIndexed, large, old)
	r.note(asCount, count)
	blocks, offsets := r.read(asCount, lengths, count), r.read(asCount, places, count)
	return r.arrange(func(l layout) (layout, error) { return l.Indexed(blocks, offsets) })
}

func typeCreateHindexed(count int, lengths, places array, old *mpiType, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerHindexed, large, old)
	r.note(asCount, count)
	blocks, offsets := r.read(asCount, lengths, count), r.read(asAddress, places, count)
	return r.arrange(func(l layout) (layout, error) { return l.Hindexed(blocks, offsets) })
}

func typeCreateIndexedBlock(count, block int, places array, old *mpiType, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerIndexedBlock, large, old)
	r.note(asCount, count, block)
	offsets := r.read(asCount, places, count)
	return r.arrange(func(l layout) (layout, error) { return l.IndexedBlock(block, offsets) })
}

func typeCreateHindexedBlock(count, block int, places array, old *mpiType, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerHindexedBlock, large, old)
	r.note(asCount, count, block)
	offsets := r.read(asAddress, places, count)
	return r.arrange(func(l layout) (layout, error) { return l.HindexedBlock(block, offsets) })
}

func typeCreateResized(old *mpiType, lb, extent int, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerResized, large, old)
	r.note(asAddress, lb, extent)
	return r.arrange(func(l layout) (layout, error) { return l.Resized(lb, extent) })
}

func typeCreateStruct(count int, lengths, places array, types handles, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerStruct, large)
	r.note(asCount, count)
	blocks, offsets := r.read(asCount, lengths, count), r.read(asAddress, places, count)
	r.lengths = blocks
	members, err := types.slice(count)
	if err := errors.Join(r.err, err); err != nil {
		return 0, err
	}
	fields, parts := make([]datatype.Field, count), make([]ctype.Part, count)
	for i, h := range members {
		t, err := find(&datatypes, h, abi.ErrType)
		if err != nil {
			return 0, err
		}
		r.types = append(r.types, t)
		fields[i] = datatype.Field{Offset: offsets[i], Count: blocks[i], Layout: t.Layout}
		parts[i] = ctype.Part{Count: blocks[i], Type: t.Type}
	}
	whole, err := datatype.Struct(fields)
	if err != nil {
		return 0, err
	}
	t, err := newType(ctype.Derive(whole, parts...), r, false)
	return t.handle, err
}

func (r *recipe) order(order int) datatype.Order {
	r.note(asInteger, order)
	if order == abi.OrderFortran {
		return datatype.ColumnMajor
	}
	if order != abi.OrderC && r.err == nil {
		r.err = abi.ErrArg.Errorf("%d is not an order", order)
	}
	return datatype.RowMajor
}

func typeCreateSubarray(n int, sizes, subsizes, starts array, order int, old *mpiType, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerSubarray, large, old)
	r.note(asInteger, n)
	shape, size, first := r.read(asCount, sizes, n), r.read(asCount, subsizes, n), r.read(asCount, starts, n)
	o := r.order(order)
	return r.arrange(func(l layout) (layout, error) { return l.Subarray(shape, first, size, o) })
}

func typeCreateDarray(size, rank, n int, sizes, distributions, arguments, processes array, order int, old *mpiType, large bool) (abi.Handle, error) {
	r := newRecipe(abi.CombinerDarray, large, old)
	r.note(asInteger, size, rank, n)
	lengths, kinds := r.read(asCount, sizes, n), r.read(asInteger, distributions, n)
	blocks, procs := r.read(asInteger, arguments, n), r.read(asInteger, processes, n)
	o := r.order(order)
	return r.arrange(func(l layout) (layout, error) {
		axes := make([]datatype.Axis, n)
		for i := range axes {
			// The list is in the order of the runtime's distributions.
			kind := slices.Index([]int{abi.DistributeNone, abi.DistributeBlock, abi.DistributeCyclic}, kinds[i])
			if blocks[i] == abi.DistributeDfltDarg || kinds[i] == abi.DistributeNone {
				blocks[i] = 0
			}
			axes[i] = datatype.Axis{Length: lengths[i], Procs: procs[i], Distribution: datatype.Distribution(kind), Block: blocks[i]}
		}
		return l.Darray(size, rank, axes, o)
	})
}

// members yields the types of which t is directly made, each with its number of copies.
func (t *mpiType) members() iter.Seq2[int, *mpiType] {
	return func(yield func(int, *mpiType) bool) {
		types := t.recipe.types
		for _, p := range ctype.Pairs {
			if p.Handle == t.handle {
				types = []*mpiType{datatypes.Get(p.Value), datatypes.Get(p.Index)}
			}
		}
		for i, member := range types {
			copies := t.Size() / max(member.Size(), 1)
			if t.permanent { // a pair
				copies = 1
			} else if t.recipe.combiner == abi.CombinerStruct {
				copies = t.recipe.lengths[i]
			}
			if !yield(copies, member) {
				return
			}
		}
	}
}

var errLargeRecipe = abi.ErrType.Errorf("it was made with large counts, so the function that ends in _c must decode it")

func typeGetEnvelope(t *mpiType) (integers, addresses, types, combiner int, err error) {
	r := t.recipe
	if r.large {
		err = errLargeRecipe
	}
	return len(r.integers), len(r.addresses), len(r.types), r.combiner, err
}

func typeGetEnvelopeC(t *mpiType) (integers, addresses, counts, types, combiner int, _ error) {
	r := t.recipe
	return len(r.integers), len(r.addresses), len(r.counts), len(r.types), r.combiner, nil
}

func typeGetContents(t *mpiType, nIntegers, nAddresses, nTypes int, integers, addresses array, types handles) error {
	if t.recipe.large {
		return errLargeRecipe
	}
	return typeGetContentsC(t, nIntegers, nAddresses, 0, nTypes, integers, addresses, array{}, types)
}

func typeGetContentsC(t *mpiType, nIntegers, nAddresses, nCounts, nTypes int, integers, addresses, counts array, types handles) error {
	r := t.recipe
	switch {
	case r.combiner == abi.CombinerNamed:
		return abi.ErrType.Errorf("a named type has no contents")
	case nIntegers < len(r.integers) || nAddresses < len(r.addresses) || nCounts < len(r.counts) || nTypes < len(r.types):
		return abi.ErrArg.Errorf("an array is shorter than MPI_Type_get_envelope asks for")
	}
	to, err := types.slice(len(r.types))
	err = errors.Join(err, integers.write(nIntegers, r.integers), addresses.write(nAddresses, r.addresses), counts.write(nCounts, r.counts))
	for i := 0; i < len(to) && err == nil; i++ {
		to[i], err = r.types[i].another()
	}
	return err
}

package front

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/ctype"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/op"
)

// An mpiType is an MPI_Datatype. Whatever uses one keeps it alive through the collector,
// so freeing it ends only the handle. That waits for the operations that pass it to a callback.
type mpiType struct {
	*ctype.Type
	object
	committed atomic.Bool
	permanent bool // it cannot be freed
	freed     atomic.Bool
	users     atomic.Int64 // those operations, less one once it is freed
	recipe    *recipe
}

var datatypes = handle.Table[mpiType]{Observer: publisher(&published.Tables.Datatypes, (*mpiType).describe)}

// describe returns what C answers to queries about t.
func (t *mpiType) describe() published.Datatype {
	d := published.Datatype{Size: t.Size(), Object: t.attachments()}
	d.LowerBound, d.Extent = extentOf(t.Layout.Bounds())
	d.TrueLowerBound, d.TrueExtent = extentOf(t.Layout.TrueBounds())
	return d
}

func extentOf(lb, ub int) (_, extent int) { return lb, ub - lb }
func lowerOf(lb, _ int) int               { return lb }

func init() {
	byName := &recipe{combiner: abi.CombinerNamed}
	ctype.Predefined(func(h abi.Handle, t *ctype.Type) {
		predefined := &mpiType{Type: t, permanent: true, recipe: byName}
		predefined.handle, predefined.kind = h, typeKind
		predefined.committed.Store(true)
		predefined.rename(abi.TypeNames[h])
		datatypes.Define(h, predefined)
		if t.IsScalar() {
			basics[h].size, basics[h].signature = uint32(t.Size()), t.Signature()
			sum := t.Reduction(op.Sum)
			isWord := sum != nil && t.IsReal() && sum.Kind <= datatype.Int64 && (t.Size() == 4 || t.Size() == 8)
			published.Tables.Scalars[h] = published.Scalar{Size: uint8(t.Size()), IsWord: isWord}
		}
	})
}

func (c *call) datatype(h abi.Handle) *mpiType { return lookup(c, &datatypes, h, abi.ErrType) }

var errUncommitted = abi.ErrType.Errorf("it has not been committed")

func findCommitted(h abi.Handle) (*mpiType, error) {
	switch t := datatypes.Get(h); {
	case t == nil:
		return nil, badHandle(h, abi.ErrType)
	case !t.committed.Load():
		return nil, errUncommitted
	default:
		return t, nil
	}
}

func newType(t *ctype.Type, r *recipe, committed bool) (abi.Handle, error) {
	made := &mpiType{Type: t, recipe: r}
	made.kind = typeKind
	made.committed.Store(committed)
	return datatypes.Add(made, &made.handle)
}

// another returns a handle to an equal type, which the program must free unless it is predefined.
func (t *mpiType) another() (abi.Handle, error) {
	if t.permanent {
		return t.handle, nil
	}
	return newType(t.Type, t.recipe, t.committed.Load())
}

func typeFree(t *mpiType) error {
	if t.permanent {
		return predefinedError(abi.ErrType)
	}
	if t.freed.Swap(true) {
		return badHandle(t.handle, abi.ErrType)
	}
	err := t.release()
	if err != nil { // a delete callback has refused
		t.retain()
		t.freed.Store(false)
	}
	return err
}

func (t *mpiType) retain() { t.users.Add(1) }

// release deletes the attributes and the handle, if nobody else has a use for them.
func (t *mpiType) release() error {
	if t.users.Add(-1) >= 0 {
		return nil
	}
	t.retain() // a delete callback may reduce with it
	defer t.users.Add(-1)
	err := t.clearAttrs()
	if err == nil {
		datatypes.Remove(t.handle)
	}
	return err
}

func typeDup(old *mpiType) (abi.Handle, error) {
	r := &recipe{combiner: abi.CombinerDup, types: []*mpiType{old}}
	h, err := newType(old.Type, r, old.committed.Load())
	if err != nil {
		return 0, err
	}
	t := datatypes.Get(h)
	if err := old.copyAttrs(&t.object); err != nil {
		return 0, errors.Join(err, typeFree(t))
	}
	return h, nil
}

// unnamed holds the predefined types that have no names, by the arguments that ask for them.
var unnamed = struct {
	sync.Mutex
	types map[[3]int]abi.Handle
}{types: map[[3]int]abi.Handle{}}

func unnamedType(key [3]int, t *ctype.Type, r *recipe) (abi.Handle, error) {
	unnamed.Lock()
	defer unnamed.Unlock()
	if h, ok := unnamed.types[key]; ok {
		return h, nil
	}
	h, err := newType(t, r, true)
	if err == nil {
		datatypes.Get(h).permanent = true
		unnamed.types[key] = h
	}
	return h, err
}

// fortranTypes says, for each constructor, how many decimal digits and how large an exponent its types hold.
var fortranTypes = map[int][]struct {
	digits, exponent int
	handle           abi.Handle
}{
	abi.CombinerF90Integer: {
		{0, 2, abi.TypeInteger1}, {0, 4, abi.TypeInteger2},
		{0, 9, abi.TypeInteger4}, {0, 18, abi.TypeInteger8},
	},
	abi.CombinerF90Real:    {{6, 37, abi.TypeReal4}, {15, 307, abi.TypeReal8}},
	abi.CombinerF90Complex: {{6, 37, abi.TypeComplex8}, {15, 307, abi.TypeComplex16}},
}

func fortranType(combiner, digits, exponent int) (abi.Handle, error) {
	r := &recipe{combiner: combiner, integers: []int{digits, exponent}}
	if combiner == abi.CombinerF90Integer {
		r.integers = r.integers[1:]
	}
	given := digits != abi.Undefined || exponent != abi.Undefined
	for _, c := range fortranTypes[combiner] {
		if given && digits <= c.digits && exponent <= c.exponent {
			return unnamedType([3]int{combiner, digits, exponent}, datatypes.Get(c.handle).Type, r)
		}
	}
	return 0, abi.ErrArg.Errorf("no type has that precision and range")
}

var typeClasses = map[int][]abi.Handle{
	abi.TypeclassInteger: {abi.TypeInteger1, abi.TypeInteger2, abi.TypeInteger4, abi.TypeInteger8, abi.TypeInteger16},
	abi.TypeclassReal:    {abi.TypeReal2, abi.TypeReal4, abi.TypeReal8, abi.TypeReal16},
	abi.TypeclassComplex: {abi.TypeComplex4, abi.TypeComplex8, abi.TypeComplex16, abi.TypeComplex32},
}

func typeMatchSize(class, size int) (abi.Handle, error) {
	for _, h := range typeClasses[class] {
		if datatypes.Get(h).Size() == size {
			return h, nil
		}
	}
	return 0, abi.ErrArg.Errorf("class %d has no type of %d bytes", class, size)
}

// isNumber reports whether t is a predefined integer or real. Text and bytes are held as
// integers, but have no order.
func (t *mpiType) isNumber() bool {
	unordered := []abi.Handle{abi.TypeByte, abi.TypePacked, abi.TypeChar, abi.TypeWchar, abi.TypeCharacter}
	return t.permanent && t.IsReal() && !slices.Contains(unordered, t.handle)
}

func typeGetValueIndex(value, index *mpiType) (abi.Handle, error) {
	for _, p := range ctype.Pairs {
		if p.Value == value.handle && p.Index == index.handle {
			return p.Handle, nil
		}
	}
	if !value.isNumber() || !index.isNumber() || !index.IsInteger() {
		return abi.DatatypeNull, nil
	}
	pair := ctype.Pair(value.Type, index.Type)
	if pair.Reduction(op.MinLoc) == nil {
		return abi.DatatypeNull, nil
	}
	key := [3]int{abi.CombinerValueIndex, int(value.handle), int(index.handle)}
	return unnamedType(key, pair, &recipe{combiner: abi.CombinerValueIndex, types: []*mpiType{value, index}})
}

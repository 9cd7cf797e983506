package obj

import (
	"cmp"
	"context"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/bridge"
	"github.com/methane/methane/mpi/internal/codec"
)

// Reduce returns op(op(v0, v1), v2) and so on at root, and the zero value elsewhere. The
// values are combined in rank order up a tree, so op runs on several ranks and must be
// associative. It need not commute, and it gets copies, which it may change.
func Reduce[T any](ctx context.Context, c *mpi.Comm, v T, op func(a, b T) T, root int) (zero T, _ error) {
	isRoot, isLeaf := roles(c, root)
	message, err := combine(ctx, c, "reduce", op, func(f *folder[T]) {
		if isLeaf {
			f.reduce(v)
		}
	})
	if err != nil {
		return zero, err
	}
	var only mpi.Parts[datatype.Encoded]
	if err := mpi.Gatherv(ctx, c, &only, codec.Encoded(message), root); err != nil || !isRoot {
		return zero, err
	}
	return takeResult[T](c, "reduce", &codec.Scratch{Data: codec.Bytes(only.Data)})
}

// Allreduce is a [Reduce] whose result every rank gets.
func Allreduce[T any](ctx context.Context, c *mpi.Comm, v T, op func(a, b T) T) (zero T, _ error) {
	message, err := combine(ctx, c, "allreduce", op, func(f *folder[T]) { f.reduce(v) })
	if err != nil {
		return zero, err
	}
	result := codec.Scratch{Data: message}
	if c.IsInter() {
		var only mpi.Parts[datatype.Encoded]
		err = mpi.Allgatherv(ctx, c, &only, codec.Encoded(message))
		result.Data = codec.Bytes(only.Data)
	} else {
		err = bcastMessage(ctx, c, &result, 0)
	}
	if err != nil {
		return zero, err
	}
	return takeResult[T](c, "allreduce", &result)
}

// Scan returns, on each rank, the [Reduce] of the values up to its own.
func Scan[T any](ctx context.Context, c *mpi.Comm, v T, op func(a, b T) T) (T, error) {
	return scan(ctx, c, "scan", v, op, true)
}

// Exscan is like [Scan] without a rank's own value. Rank 0 gets the zero value.
func Exscan[T any](ctx context.Context, c *mpi.Comm, v T, op func(a, b T) T) (T, error) {
	return scan(ctx, c, "exscan", v, op, false)
}

func scan[T any](
	ctx context.Context, c *mpi.Comm, name string, v T, op func(a, b T) T, inclusive bool,
) (zero T, _ error) {
	if c != nil && c.IsInter() {
		return zero, describe(c, name, mpi.AnyTag, fault.Arg.Errorf("not an intracommunicator"))
	}
	message, err := combine(ctx, c, name, op, func(f *folder[T]) { f.scan(v, inclusive) })
	if err != nil || message == nil {
		return zero, err
	}
	return takeResult[T](c, name, &codec.Scratch{Data: message})
}

// A folder combines encoded values among the ranks of one group. Its first failure sticks,
// and makes no-ops of the later steps.
type folder[T any] struct {
	comm *ch4.Comm
	call *coll.Call
	op   func(a, b T) T
	held []byte // this rank's result so far, if it has one
	err  error
}

var reductions = []string{"reduce", "allreduce", "scan", "exscan"}

// agreeOn makes sure that all ranks have called the named reduction. A folder's messages
// cannot: it would wait for ever for a rank that waits in another collective.
func agreeOn(ctx context.Context, c *mpi.Comm, name string) error {
	mine := int8(slices.Index(reductions, name))
	own, extremes := [2]int8{mine, -mine}, [2]int8{}
	if err := mpi.Allreduce(ctx, c, extremes[:], own[:], mpi.Max); err != nil || extremes == own {
		return err
	}
	return abandon(c, name, fault.Mismatch.Errorf("not all have called this reduction of objects"))
}

// combine runs an algorithm as one collective, and returns what this rank holds in the end.
func combine[T any](
	ctx context.Context, c *mpi.Comm, name string, op func(a, b T) T, algorithm func(*folder[T]),
) ([]byte, error) {
	if err := agreeOn(ctx, c, name); err != nil {
		return nil, err
	}
	f := folder[T]{op: op}
	err := bridge.Run(ctx, c, name, func(comm *ch4.Comm, k *coll.Call) error {
		if op == nil {
			return fault.Arg.Errorf("the operation is nil")
		}
		f.comm, f.call = comm, k
		algorithm(&f)
		return f.err
	})
	return f.held, err
}

// reduce leaves the result at rank 0, by a binomial tree.
func (f *folder[T]) reduce(v T) {
	f.held, f.err = codec.Append(nil, v)
	rank := f.comm.Rank()
	for step := 1; step < f.comm.Local().Size; step *= 2 {
		if rank&step != 0 {
			f.trade(-step, 0)
			f.held = nil
			return
		}
		f.join(f.held, f.trade(0, step))
	}
}

// scan doubles, in each step, the number of lower ranks whose values a rank has.
func (f *folder[T]) scan(v T, inclusive bool) {
	f.held, f.err = codec.Append(nil, v)
	if !inclusive {
		f.held = f.trade(1, -1)
	}
	for step := 1; step < f.comm.Local().Size; step *= 2 {
		f.join(f.trade(step, -step), f.held)
	}
}

// join holds op(lower, upper), or the one of them that is not empty.
func (f *folder[T]) join(lower, upper []byte) {
	f.held = lower
	if len(lower) == 0 {
		f.held = upper
	}
	if f.err != nil || len(lower) == 0 || len(upper) == 0 {
		return
	}
	a, lowerErr := codec.Decode[T](lower)
	b, upperErr := codec.Decode[T](upper)
	if f.err = cmp.Or(lowerErr, upperErr); f.err == nil {
		f.held, f.err = codec.Append(nil, f.op(a, b))
	}
}

// trade sends what is held, and returns another rank's message. See [coll.Call.TradeBlobs].
func (f *folder[T]) trade(to, from int) (message []byte) {
	if f.err == nil {
		message, f.err = f.call.TradeBlobs(f.held, to, from)
	}
	return message
}

package obj

import (
	"context"
	"slices"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/host"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// abandon revokes c for a collective that has failed on this rank, if it has.
func abandon(c *mpi.Comm, op string, err error) error {
	if err == nil {
		return nil
	}
	c.Revoke(err)
	return describe(c, op, mpi.AnyTag, err)
}

// roles says whether this rank is the root of a collective, or else one of those that the root talks to.
func roles(c *mpi.Comm, root int) (isRoot, isLeaf bool) {
	switch {
	case c == nil:
		return false, false
	case c.IsInter():
		return root == mpi.Root, root >= 0
	}
	return root == c.Rank(), true
}

func encodeEach[T any](values []T) (_ [][]byte, err error) {
	messages := make([][]byte, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		messages[i], err = codec.Append(nil, values[i])
	}
	return messages, err
}

func decodeEach[T any](c *mpi.Comm, op string, messages *mpi.Parts[byte]) (_ []T, err error) {
	values := make([]T, messages.Len())
	for rank, message := range messages.All() {
		if values[rank], err = codec.Decode[T](message); err != nil {
			return nil, abandon(c, op, err)
		}
	}
	return values, nil
}

// A preface lets a broadcast of a small value take one step.
type preface struct {
	length uint64
	start  [248]byte
}

const maxMessage = 1 << 37 // above that of any value

// Bcast returns root's v on every rank. The others' v is ignored.
func Bcast[T any](ctx context.Context, c *mpi.Comm, v T, root int) (zero T, err error) {
	isRoot, isLeaf := roles(c, root)
	var message []byte
	if isRoot {
		if message, err = codec.Append(nil, v); err != nil {
			return zero, abandon(c, "bcast", err)
		}
	}
	p := preface{length: uint64(len(message))}
	copy(p.start[:], message)
	if p, err = mpi.BcastValue(ctx, c, p, root); err != nil {
		return zero, err
	}
	if p.length > maxMessage {
		return zero, abandon(c, "bcast", fault.Count.Errorf("the root announced a value of %d bytes", p.length))
	}
	if !isRoot {
		if err := host.CheckRoom(int(p.length)); err != nil {
			return zero, abandon(c, "bcast", err)
		}
		message = make([]byte, p.length)
		copy(message, p.start[:])
	}
	// The rest of an intercommunicator's sending group does not learn the length.
	if rest := message[min(len(message), len(p.start)):]; len(rest) > 0 || c.IsInter() {
		if err := mpi.Bcast(ctx, c, rest, root); err != nil {
			return zero, err
		}
	}
	if isRoot || !isLeaf {
		return v, nil
	}
	v, err = codec.Decode[T](message)
	return v, abandon(c, "bcast", err)
}

// Gather returns all ranks' values at root, in rank order, and nil elsewhere.
func Gather[T any](ctx context.Context, c *mpi.Comm, v T, root int) (_ []T, err error) {
	isRoot, isLeaf := roles(c, root)
	var message []byte
	if isLeaf {
		if message, err = codec.Append(nil, v); err != nil {
			return nil, abandon(c, "gather", err)
		}
	}
	var all mpi.Parts[byte]
	if err := mpi.Gatherv(ctx, c, &all, message, root); err != nil || !isRoot {
		return nil, err
	}
	return decodeEach[T](c, "gather", &all)
}

// Allgather returns all ranks' values on every rank, in rank order.
func Allgather[T any](ctx context.Context, c *mpi.Comm, v T) ([]T, error) {
	message, err := codec.Append(nil, v)
	if err != nil {
		return nil, abandon(c, "allgather", err)
	}
	var all mpi.Parts[byte]
	if err := mpi.Allgatherv(ctx, c, &all, message); err != nil {
		return nil, err
	}
	return decodeEach[T](c, "allgather", &all)
}

// Scatter returns root's values[i] on rank i. The others' values are ignored.
func Scatter[T any](ctx context.Context, c *mpi.Comm, values []T, root int) (v T, err error) {
	isRoot, isLeaf := roles(c, root)
	var messages [][]byte
	if isRoot {
		if messages, err = encodeEach(values); err != nil {
			return v, abandon(c, "scatter", err)
		}
	}
	message, err := mpi.Scatterv(ctx, c, nil, messages, root)
	if err != nil || !isLeaf {
		return v, err
	}
	v, err = codec.Decode[T](message)
	return v, abandon(c, "scatter", err)
}

// Alltoall sends values[i] to rank i, and returns what each rank sent to this one.
func Alltoall[T any](ctx context.Context, c *mpi.Comm, values []T) ([]T, error) {
	messages, err := encodeEach(values)
	if err != nil {
		return nil, abandon(c, "alltoall", err)
	}
	var all mpi.Parts[byte]
	if err := mpi.Alltoallv(ctx, c, &all, messages); err != nil {
		return nil, err
	}
	return decodeEach[T](c, "alltoall", &all)
}

var errNilOp = fault.Arg.Errorf("the operation is nil")

func fold[T any](values []T, op func(a, b T) T) (result T) {
	for i, v := range values {
		if i > 0 {
			v = op(result, v)
		}
		result = v
	}
	return result
}

// Reduce returns op(op(v0, v1), v2) and so on at root, and the zero value elsewhere. The
// root gathers the values and applies op, which may change its arguments.
func Reduce[T any](ctx context.Context, c *mpi.Comm, v T, op func(a, b T) T, root int) (zero T, _ error) {
	if op == nil {
		return zero, abandon(c, "reduce", errNilOp)
	}
	values, err := Gather(ctx, c, v, root)
	return fold(values, op), err
}

// Allreduce is a [Reduce] whose result every rank gets.
func Allreduce[T any](ctx context.Context, c *mpi.Comm, v T, op func(a, b T) T) (T, error) {
	if c != nil && c.IsInter() && op != nil {
		values, err := Allgather(ctx, c, v)
		return fold(values, op), err
	}
	result, err := Reduce(ctx, c, v, op, 0)
	if err != nil {
		return result, err
	}
	return Bcast(ctx, c, result, 0)
}

// Scan returns, on each rank, the [Reduce] of the values up to its own.
func Scan[T any](ctx context.Context, c *mpi.Comm, v T, op func(a, b T) T) (T, error) {
	return scan(ctx, c, "scan", v, op, true)
}

// Exscan is like [Scan] without a rank's own value. Rank 0 gets the zero value.
func Exscan[T any](ctx context.Context, c *mpi.Comm, v T, op func(a, b T) T) (T, error) {
	return scan(ctx, c, "exscan", v, op, false)
}

func scan[T any](ctx context.Context, c *mpi.Comm, name string, v T, op func(a, b T) T, inclusive bool) (zero T, _ error) {
	switch {
	case op == nil:
		return zero, abandon(c, name, errNilOp)
	case c != nil && c.IsInter():
		return zero, describe(c, name, mpi.AnyTag, fault.Arg.Errorf("not an intracommunicator"))
	}
	values, err := Gather(ctx, c, v, 0)
	if err != nil {
		return zero, err
	}
	// Each prefix is encoded before op can change it.
	prefixes := make([][]byte, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		if i > 0 {
			values[i] = op(values[i-1], values[i])
		}
		prefixes[i], err = codec.Append(nil, values[i])
	}
	if err != nil {
		return zero, abandon(c, name, err)
	}
	if !inclusive {
		prefixes = slices.Insert(prefixes, 0, nil)[:len(values)]
	}
	message, err := mpi.Scatterv(ctx, c, nil, prefixes, 0)
	if err != nil || len(message) == 0 {
		return zero, err
	}
	v, err = codec.Decode[T](message)
	return v, abandon(c, name, err)
}

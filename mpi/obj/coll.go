package obj

import (
	"context"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/topology"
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

func encodeEach[T any](values []T) ([][]datatype.Encoded, error) {
	messages := make([][]datatype.Encoded, len(values))
	for i, v := range values {
		message, err := codec.Append(nil, v)
		if err != nil {
			return nil, err
		}
		messages[i] = codec.Encoded(message)
	}
	return messages, nil
}

func decodeEach[T any](c *mpi.Comm, op string, messages *mpi.Parts[datatype.Encoded]) (_ []T, err error) {
	values := make([]T, messages.Len())
	for rank, message := range messages.All() {
		if values[rank], err = codec.Decode[T](codec.Bytes(message)); err != nil {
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
	if message, err = bcastMessage(ctx, c, message, root); err != nil {
		return zero, err
	}
	if isRoot || !isLeaf {
		return v, nil
	}
	return decodeResult[T](c, "bcast", message)
}

// bcastMessage returns root's message.
func bcastMessage(ctx context.Context, c *mpi.Comm, message []byte, root int) (_ []byte, err error) {
	isRoot, _ := roles(c, root)
	p := preface{length: uint64(len(message))}
	copy(p.start[:], message)
	if p, err = mpi.BcastValue(ctx, c, p, root); err != nil {
		return nil, err
	}
	if p.length > maxMessage {
		return nil, abandon(c, "bcast", fault.Count.Errorf("the root announced a value of %d bytes", p.length))
	}
	if !isRoot {
		if err := topology.CheckRoom(int(p.length)); err != nil {
			return nil, abandon(c, "bcast", err)
		}
		message = make([]byte, p.length)
		copy(message, p.start[:])
	}
	// The rest of an intercommunicator's sending group does not learn the length.
	if rest := message[min(len(message), len(p.start)):]; len(rest) > 0 || c.IsInter() {
		if err := mpi.Bcast(ctx, c, codec.Encoded(rest), root); err != nil {
			return nil, err
		}
	}
	return message, nil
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
	var all mpi.Parts[datatype.Encoded]
	if err := mpi.Gatherv(ctx, c, &all, codec.Encoded(message), root); err != nil || !isRoot {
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
	var all mpi.Parts[datatype.Encoded]
	if err := mpi.Allgatherv(ctx, c, &all, codec.Encoded(message)); err != nil {
		return nil, err
	}
	return decodeEach[T](c, "allgather", &all)
}

// Scatter returns root's values[i] on rank i. The others' values are ignored.
func Scatter[T any](ctx context.Context, c *mpi.Comm, values []T, root int) (v T, err error) {
	isRoot, isLeaf := roles(c, root)
	var messages [][]datatype.Encoded
	if isRoot {
		if messages, err = encodeEach(values); err != nil {
			return v, abandon(c, "scatter", err)
		}
	}
	message, err := mpi.Scatterv(ctx, c, nil, messages, root)
	if err != nil || !isLeaf {
		return v, err
	}
	return decodeResult[T](c, "scatter", codec.Bytes(message))
}

// Alltoall sends values[i] to rank i, and returns what each rank sent to this one.
func Alltoall[T any](ctx context.Context, c *mpi.Comm, values []T) ([]T, error) {
	messages, err := encodeEach(values)
	if err != nil {
		return nil, abandon(c, "alltoall", err)
	}
	var all mpi.Parts[datatype.Encoded]
	if err := mpi.Alltoallv(ctx, c, &all, messages); err != nil {
		return nil, err
	}
	return decodeEach[T](c, "alltoall", &all)
}

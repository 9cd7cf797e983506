package obj

import (
	"context"
	"slices"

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

// A batch has a message for each rank.
type batch struct {
	messages [][]datatype.Encoded
	rooms    []*codec.Scratch
}

func encodeEach[T any](values []T) (batch, error) {
	b := batch{make([][]datatype.Encoded, len(values)), make([]*codec.Scratch, len(values))}
	for i, v := range values {
		b.rooms[i] = codec.NewScratch()
		if err := codec.Put(b.rooms[i], v); err != nil {
			return batch{}, err
		}
		b.messages[i] = codec.Encoded(b.rooms[i].Data)
	}
	return b, nil
}

func (b batch) release() {
	for _, room := range b.rooms {
		room.Release()
	}
}

// receiveEach returns the values of the messages that a collective puts in its parts, or nil if there are none.
func receiveEach[T any](c *mpi.Comm, op string, collective func(*mpi.Parts[datatype.Encoded]) error) ([]T, error) {
	room := codec.NewScratch()
	defer room.Release()
	messages := mpi.Parts[datatype.Encoded]{Data: codec.Encoded(room.Data)}
	err := collective(&messages)
	room.Data = codec.Bytes(messages.Data)
	if err != nil || messages.Len() == 0 {
		return nil, err
	}
	values := make([]T, messages.Len())
	for rank, message := range messages.All() {
		if values[rank], err = codec.Decode[T](codec.Bytes(message)); err != nil {
			return nil, abandon(c, op, err)
		}
	}
	return values, nil
}

// takeResult returns the value of the one message that a collective has left in room.
func takeResult[T any](c *mpi.Comm, op string, room *codec.Scratch) (T, error) {
	v, err := codec.Take[T](room)
	return v, abandon(c, op, err)
}

// A preface lets a broadcast of a small value take one step.
type preface struct {
	length uint64
	start  [248]byte
}

const maxMessage = 1 << 37 // above that of any value

// Bcast returns root's v on every rank. The others' v is ignored.
func Bcast[T any](ctx context.Context, c *mpi.Comm, v T, root int) (zero T, _ error) {
	isRoot, isLeaf := roles(c, root)
	room := codec.NewScratch()
	defer room.Release()
	if isRoot {
		if err := codec.Put(room, v); err != nil {
			return zero, abandon(c, "bcast", err)
		}
	}
	if err := bcastMessage(ctx, c, room, root); err != nil {
		return zero, err
	}
	if isRoot || !isLeaf {
		return v, nil
	}
	return takeResult[T](c, "bcast", room)
}

// bcastMessage copies the message in root's room to the others' rooms, which are empty.
func bcastMessage(ctx context.Context, c *mpi.Comm, room *codec.Scratch, root int) (err error) {
	isRoot, _ := roles(c, root)
	p := preface{length: uint64(len(room.Data))}
	copy(p.start[:], room.Data)
	if p, err = mpi.BcastValue(ctx, c, p, root); err != nil {
		return err
	}
	if p.length > maxMessage {
		return abandon(c, "bcast", fault.Count.Errorf("the root announced a value of %d bytes", p.length))
	}
	if !isRoot {
		length := int(p.length)
		if err := topology.CheckRoom(length); err != nil {
			return abandon(c, "bcast", err)
		}
		room.Data = slices.Grow(room.Data, length)[:length]
		copy(room.Data, p.start[:])
	}
	// The rest of an intercommunicator's sending group does not learn the length.
	if rest := room.Data[min(len(room.Data), len(p.start)):]; len(rest) > 0 || c.IsInter() {
		return mpi.Bcast(ctx, c, codec.Encoded(rest), root)
	}
	return nil
}

// Gather returns all ranks' values at root, in rank order, and nil elsewhere.
func Gather[T any](ctx context.Context, c *mpi.Comm, v T, root int) ([]T, error) {
	room := codec.NewScratch()
	defer room.Release()
	if _, isLeaf := roles(c, root); isLeaf {
		if err := codec.Put(room, v); err != nil {
			return nil, abandon(c, "gather", err)
		}
	}
	return receiveEach[T](c, "gather", func(all *mpi.Parts[datatype.Encoded]) error {
		return mpi.Gatherv(ctx, c, all, codec.Encoded(room.Data), root)
	})
}

// Allgather returns all ranks' values on every rank, in rank order.
func Allgather[T any](ctx context.Context, c *mpi.Comm, v T) ([]T, error) {
	room := codec.NewScratch()
	defer room.Release()
	if err := codec.Put(room, v); err != nil {
		return nil, abandon(c, "allgather", err)
	}
	return receiveEach[T](c, "allgather", func(all *mpi.Parts[datatype.Encoded]) error {
		return mpi.Allgatherv(ctx, c, all, codec.Encoded(room.Data))
	})
}

// Scatter returns root's values[i] on rank i. The others' values are ignored.
func Scatter[T any](ctx context.Context, c *mpi.Comm, values []T, root int) (zero T, _ error) {
	isRoot, isLeaf := roles(c, root)
	if !isRoot {
		values = nil
	}
	out, err := encodeEach(values)
	if err != nil {
		return zero, abandon(c, "scatter", err)
	}
	defer out.release()
	room := codec.NewScratch()
	defer room.Release()
	message, err := mpi.Scatterv(ctx, c, codec.Encoded(room.Data), out.messages, root)
	if err != nil || !isLeaf {
		return zero, err
	}
	room.Data = codec.Bytes(message)
	return takeResult[T](c, "scatter", room)
}

// Alltoall sends values[i] to rank i, and returns what each rank sent to this one.
func Alltoall[T any](ctx context.Context, c *mpi.Comm, values []T) ([]T, error) {
	out, err := encodeEach(values)
	if err != nil {
		return nil, abandon(c, "alltoall", err)
	}
	defer out.release()
	return receiveEach[T](c, "alltoall", func(all *mpi.Parts[datatype.Encoded]) error {
		return mpi.Alltoallv(ctx, c, all, out.messages)
	})
}

package coll

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/topology"
)

// These are the steps that the runtime's own collectives are made of. Each is called by
// all the members of its span, which may be one group of an intercommunicator or both.

// Allgather fills all, in which each member has put a block of one size at its position.
func (k *Call) Allgather(span ch4.Span, all []byte) error {
	t := &k.c.group
	if span != k.c.Local() {
		t = new(k.c.spanTeam(span))
	}
	k.warmUp(t)
	k.setInternal(len(all))
	if each := len(all) / t.size; t.board != nil && each <= noteData {
		k.gatherBrief(t.board, all, all[t.me*each:][:each], everybody)
	} else {
		k.allgatherInPlace(t, all)
	}
	return k.err
}

func (k *Call) allgatherInPlace(t *team, all []byte) {
	each := blocks{pieces: equalPieces(all, t.size)}
	k.allgather(t, &each, each.at(t.me))
}

// Among is like [Call.Allgather] for the given members alone, under a tag of the Creation
// plane. It is not ordered with the collectives of c, and a failure does not revoke c,
// unless it leaves half a message behind.
func Among(ctx context.Context, c *ch4.Comm, members []int, tag ch4.Tag, all []byte) error {
	t := team{size: len(members), me: slices.Index(members, c.Me()), members: members}
	if t.me < 0 {
		return fault.Rank.Errorf("rank %d is not one of those that take part", c.Rank())
	}
	if err := c.Hold(ch4.Creation); err != nil {
		return err
	}
	defer c.Release()
	k := Call{c: New(c, false), ctx: ctx, tag: tag, aside: true}
	k.setInternal(len(all))
	k.allgatherInPlace(&t, all)
	return k.close(nil)
}

// GatherBlobs returns every member's blob at root, a member index, and nil elsewhere.
func (k *Call) GatherBlobs(span ch4.Span, root int, mine []byte) ([][]byte, error) {
	t := k.c.spanTeam(span)
	k.setInternal(root)
	position, reach := t.binomial(root - span.Start)
	held := append(binary.AppendUvarint(nil, uint64(len(mine))), mine...)
	for step := 1; step < reach && position+step < t.size; step *= 2 {
		held = k.recvAppend(held, t.beside(step))
	}
	if position != 0 {
		k.send(held, t.beside(-reach))
		return nil, k.err
	}
	blobs := make([][]byte, t.size)
	for i := 0; i < t.size && k.err == nil; i++ {
		size, n := binary.Uvarint(held)
		if n <= 0 || size > uint64(len(held)-n) {
			return nil, fault.Mismatch.Errorf("the data of rank %d is garbled", t.wrap(t.me+i))
		}
		end := n + int(size)
		blobs[t.wrap(t.me+i)], held = held[n:end:end], held[end:]
	}
	return blobs, k.err
}

// BcastBlob returns the data that root, a member index, has passed.
func (k *Call) BcastBlob(span ch4.Span, root int, data []byte) ([]byte, error) {
	t := k.c.spanTeam(span)
	k.setInternal(root)
	position, reach := t.binomial(root - span.Start)
	if position != 0 {
		data = k.recvAppend(nil, t.beside(-reach))
	}
	k.bcastOnward(&t, data, position, reach)
	return data, k.err
}

// TradeBlobs sends out to the rank so many places on in this group, and returns the blob of
// the rank at another distance. Past either end of the group, or at 0, there is nobody.
func (k *Call) TradeBlobs(out []byte, to, from int) (in []byte, _ error) {
	t := &k.c.group
	if k.setInternal(0); to != 0 {
		k.isend(datatype.Bytes(out), t.along(to))
	}
	if source := t.along(from); from != 0 && source != ch4.ProcNull {
		in = k.recvAppend(nil, source)
	}
	k.finish()
	return in, k.err
}

// recvAppend receives a message of any length, and appends it to data.
func (k *Call) recvAppend(data []byte, from int) []byte {
	if k.err != nil {
		return data
	}
	status, err := k.c.Probe(k.ctx, from, k.tag)
	if err == nil && !k.print.matches(fingerprint(status.Signature)) {
		err = k.mismatch(from, fingerprint(status.Signature))
	}
	if err == nil {
		err = topology.CheckRoom(status.Bytes)
	}
	if k.fail(err); err != nil {
		return data
	}
	grown := slices.Grow(data, status.Bytes)[:len(data)+status.Bytes]
	k.recv(grown[len(data):], from)
	return grown
}

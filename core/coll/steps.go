package coll

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// A Call is one of the runtime's own collectives in progress, such as a constructor. It is valid
// until the function that got it returns. Its methods are the steps that those are made of. Each
// is called by all the members of its span, which may be one group of an intercommunicator or both.
type Call struct{ operation operation }

type agreed struct{ error }

func (a agreed) Unwrap() error { return a.error }

// Agreed marks an error that every member returns, so that the communicator stays usable.
// It returns nil for nil.
func Agreed(err error) error {
	if err == nil {
		return nil
	}
	return agreed{err}
}

// Context returns the context of the collective.
func (k *Call) Context() context.Context { return k.operation.Ctx }

// Tag returns a fresh tag of the Collective context, for the caller's own messages or a shared
// region. It is equal on all members if all ask equally often.
func (k *Call) Tag() ch4.Tag {
	c := k.operation.c
	c.extraTags++
	return ch4.Collective.Tag(extraTags + c.extraTags%(persistentTags-extraTags))
}

// Allgather fills all, in which each member has put a block of one size at its position.
func (k *Call) Allgather(span ch4.Span, all []byte) error {
	o := &k.operation
	l := &o.c.local
	if span == o.c.Local() {
		o.countForBuffer()
	} else {
		l = new(o.c.newLevel(o.c.ranksOf(span)))
	}
	o.setInternal(len(all))
	l.allgatherInPlace(all)
	return o.Err
}

// GatherBlobs returns every member's blob at root, a member index, and nil elsewhere.
func (k *Call) GatherBlobs(span ch4.Span, root int, mine []byte) ([][]byte, error) {
	o := &k.operation
	ranks := o.c.ranksOf(span)
	o.setInternal(root)
	position, reach := ranks.Binomial(root - span.Start)
	held := append(binary.AppendUvarint(nil, uint64(len(mine))), mine...)
	for step := 1; step < reach && position+step < ranks.Size; step *= 2 {
		held = o.recvAppend(held, ranks.OnRing(step))
	}
	if position != 0 {
		o.Send(held, ranks.OnRing(-reach))
		return nil, o.Err
	}
	blobs := make([][]byte, ranks.Size)
	for i := 0; i < ranks.Size && o.Err == nil; i++ {
		size, n := binary.Uvarint(held)
		if n <= 0 || size > uint64(len(held)-n) {
			return nil, fault.Mismatch.Errorf("the data of rank %d is garbled", ranks.Wrap(ranks.Me+i))
		}
		end := n + int(size)
		blobs[ranks.Wrap(ranks.Me+i)], held = held[n:end:end], held[end:]
	}
	return blobs, o.Err
}

// BcastBlob returns the data that root, a member index, has passed.
func (k *Call) BcastBlob(span ch4.Span, root int, data []byte) ([]byte, error) {
	o := &k.operation
	g := o.c.group(o.c.ranksOf(span))
	o.setInternal(root)
	position, reach := g.Binomial(root - span.Start)
	if position != 0 {
		data = o.recvAppend(nil, g.OnRing(-reach))
	}
	g.SendToChildren(data, position, reach)
	return data, o.Err
}

// TradeBlobs sends out to the rank so many places on in this group, and returns the blob of
// the rank at another distance. Past either end of the group, or at 0, there is nobody.
func (k *Call) TradeBlobs(out []byte, to, from int) (in []byte, _ error) {
	o := &k.operation
	o.setInternal(0)
	if to != 0 {
		o.Isend(datatype.Bytes(out), o.c.local.OnChain(to))
	}
	if source := o.c.local.OnChain(from); from != 0 && source != ch4.ProcNull {
		in = o.recvAppend(nil, source)
	}
	o.Wait()
	return in, o.Err
}

// Unanimous is for an intracommunicator, and returns nil if every member passes nil.
// Otherwise all get the error of the first that failed, marked as [Agreed]. Its class and
// its errno survive the journey.
func (k *Call) Unanimous(mine error) error {
	span := ch4.Span{Size: k.operation.c.Members().Size()}
	failed := make([]byte, span.Size)
	var report []byte
	if mine != nil {
		failed[k.operation.c.Me()] = 1
		class, _ := errors.AsType[fault.Class](mine)
		errno, _ := errors.AsType[syscall.Errno](mine)
		report = fmt.Appendf([]byte{byte(class), byte(errno)}, "%v", mine)
	}
	if err := k.Allgather(span, failed); err != nil {
		return err
	}
	first := slices.Index(failed, 1)
	if first < 0 {
		return nil
	}
	report, err := k.BcastBlob(span, first, report)
	switch {
	case err != nil:
		return err
	case first == k.operation.c.Me():
		return Agreed(mine)
	case len(report) < 2:
		return fault.Mismatch
	}
	return Agreed(&reported{first, string(report[2:]), fault.Class(report[0]), syscall.Errno(report[1])})
}

// A reported error is another member's.
type reported struct {
	rank  int
	text  string
	class fault.Class
	errno syscall.Errno
}

func (r *reported) Error() string { return fmt.Sprintf("%s (on rank %d)", r.text, r.rank) }

func (r *reported) Unwrap() (causes []error) {
	if r.class != 0 {
		causes = append(causes, r.class)
	}
	if r.errno != 0 {
		causes = append(causes, r.errno)
	}
	return causes
}

// Exchange returns every member's value. T must hold no pointers.
func Exchange[T any](k *Call, mine T) ([]T, error) {
	all := make([]T, k.operation.c.Members().Size())
	all[k.operation.c.Me()] = mine
	buf, err := datatype.Slice(all)
	if err != nil {
		return nil, err
	}
	return all, k.Allgather(ch4.Span{Size: len(all)}, buf.Bytes())
}

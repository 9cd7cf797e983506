package coll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// A Call is one of the runtime's own collectives in progress, such as a constructor. It is valid
// until the function that got it returns. Its methods are the steps that those are made of. All
// ranks take each step. On an intercommunicator, Allgather spans both groups, and the others one.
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
	k.operation.extraTags++
	return ch4.Collective.Tag(extraTags + k.operation.extraTags%turns)
}

// Allgather fills all, in which each member has put a block of one size at its position.
func (k *Call) Allgather(all []byte) error {
	o := &k.operation
	o.countForBuffer()
	o.setInternal(len(all))
	o.all.allgatherInPlace(all)
	return o.Err
}

// GatherBlobs returns every rank's blob at root, and nil elsewhere. They go up a binomial tree.
func (k *Call) GatherBlobs(root int, mine []byte) ([][]byte, error) {
	o, l := &k.operation, &k.operation.local
	o.setInternal(root)
	position, reach := l.Binomial(root)
	blobs := [][]byte{mine}
	for step := 1; step < reach; step *= 2 {
		for range min(step, l.Size-position-step) {
			blobs = append(blobs, o.recvAny(l.OnRing(step)))
		}
	}
	if position == 0 {
		return slices.Concat(blobs[l.Size-root:], blobs[:l.Size-root]), o.Err
	}
	for _, blob := range blobs {
		o.Send(blob, l.OnRing(-reach))
	}
	return nil, o.Err
}

// BcastBlob returns the data that root has passed.
func (k *Call) BcastBlob(root int, data []byte) ([]byte, error) {
	o, l := &k.operation, &k.operation.local
	o.setInternal(root)
	position, reach := l.Binomial(root)
	if position != 0 {
		data = o.recvAny(l.OnRing(-reach))
	}
	l.SendToChildren(data, position, reach)
	return data, o.Err
}

// TreeBarrier is for ranks that may never have talked. It goes up a binomial tree and down again,
// which takes twice the steps of an ordinary barrier, but only n-1 connections in all.
func (k *Call) TreeBarrier() error {
	o, l := &k.operation, &k.operation.local
	o.setInternal(0)
	position, reach := l.Binomial(0)
	for step := 1; step < min(reach, l.Size-position); step *= 2 {
		o.Recv(nil, l.OnRing(step))
	}
	if position != 0 {
		o.Send(nil, l.OnRing(-reach))
	}
	_, err := k.BcastBlob(0, nil)
	return err
}

// TradeBlobs sends out to the rank so many places on in this group, and returns the blob of
// the rank at another distance. Past either end of the group, or at 0, there is nobody.
func (k *Call) TradeBlobs(out []byte, to, from int) (in []byte, _ error) {
	o := &k.operation
	o.setInternal(0)
	if to != 0 {
		o.Isend(datatype.Bytes(out), o.local.OnChain(to))
	}
	if source := o.local.OnChain(from); from != 0 && source != ch4.ProcNull {
		in = o.recvAny(source)
	}
	o.Wait()
	return in, o.Err
}

// Unanimous is for an intracommunicator, and returns nil if every member passes nil.
// Otherwise all get the error of the first that failed, marked as [Agreed]. Its class and
// its errno survive the journey.
func (k *Call) Unanimous(mine error) error {
	failed, err := Exchange(k, mine != nil)
	first := slices.Index(failed, true)
	if err != nil || first < 0 {
		return err
	}
	class, _ := errors.AsType[fault.Class](mine)
	errno, _ := errors.AsType[syscall.Errno](mine)
	report := fmt.Appendf([]byte{byte(class), byte(errno)}, "%v (on rank %d)", mine, first)
	report, err = k.BcastBlob(first, report)
	switch {
	case err != nil:
		return err
	case first == k.operation.local.Me:
		return Agreed(mine)
	case len(report) < 2:
		return fault.Mismatch
	}
	return Agreed(reported(report))
}

// A reported error is another member's: a byte for its class, one for its errno, and its text.
type reported string

func (r reported) Error() string { return string(r[2:]) }

func (r reported) Unwrap() (causes []error) {
	if r[0] != 0 {
		causes = append(causes, fault.Class(r[0]))
	}
	if r[1] != 0 {
		causes = append(causes, syscall.Errno(r[1]))
	}
	return causes
}

// Exchange returns every member's value. T must hold no pointers.
func Exchange[T any](k *Call, mine T) ([]T, error) {
	all := make([]T, k.operation.all.Size)
	all[k.operation.all.Me] = mine
	buf, err := datatype.Slice(all)
	if err != nil {
		return nil, err
	}
	return all, k.Allgather(buf.Bytes())
}

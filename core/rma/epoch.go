package rma

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
)

// epochs records which access epochs this process is in. They belong to the process, not to a
// goroutine, and an access checks them with one atomic load.
//
// An epoch that has to wait is first claimed, which keeps conflicting epochs away, and is opened
// when the wait is over. A fence and LockAll open all targets through this state. Lock and Start
// open single targets, through each target's own targetEpoch.
type epochs struct {
	state atomic.Uint64
	comm  *ch4.Comm
}

// The bits of the state.
const (
	freed = 1 << iota
	// failed means that this rank has met a revocation. It is then out of step with the others, and
	// what it did in a new epoch could land in one that they are still in.
	failed
	fenced // opens all targets, while no other bit is set
	startClaimed
	lockAllClaimed
	lockAllOpen
	oneLock // and above: the number of targets that Lock has claimed

	anyLock   = ^uint64(oneLock - 1)
	anyAccess = startClaimed | lockAllClaimed | anyLock
)

// A targetEpoch says how a single target is open.
type targetEpoch = uint32

const (
	closed        targetEpoch = iota
	claimed                   // by a Lock or an Unlock that is running
	locked                    // by Lock
	lockedNoCheck             // the same, but the program vouches that nobody conflicts, and no lock is held
	started                   // by Start
)

var errFreed = fault.Closed.Errorf("the window has been freed")

func (e *epochs) has(bits uint64) bool { return e.state.Load()&bits != 0 }

// opens reports whether an epoch allows access to a target.
func (e *epochs) opens(t *target) bool {
	now := e.state.Load()
	return now&lockAllOpen != 0 || now == fenced || t.epoch.Load() > claimed
}

// claim adds to the state, unless that has one of the bits that conflict.
func (e *epochs) claim(add, conflicts uint64) error {
	for {
		now := e.state.Load()
		if found := now & (conflicts | freed | failed); found != 0 {
			return e.explain(found)
		}
		if e.state.CompareAndSwap(now, now+add) {
			return nil
		}
	}
}

func (e *epochs) set(bits uint64)   { e.state.Or(bits) }
func (e *epochs) clear(bits uint64) { e.state.And(^bits) }
func (e *epochs) dropLock()         { e.state.Add(anyLock) } // which is -oneLock

// check returns an error if any of the given bits is set.
func (e *epochs) check(conflicts uint64) error { return e.explain(e.state.Load() & conflicts) }

func (e *epochs) explain(found uint64) error {
	switch {
	case found == 0:
		return nil
	case found&freed != 0:
		return errFreed
	case found&failed != 0:
		return e.comm.Revoked()
	case found&lockAllClaimed != 0:
		return fault.Epoch.Errorf("all ranks are locked")
	case found&startClaimed != 0:
		return fault.Epoch.Errorf("a start has not been completed")
	}
	return fault.Epoch.Errorf("a lock is still held")
}

// misuse returns an error of the class fault.Epoch, unless the window has been freed or has failed.
func (e *epochs) misuse(format string, args ...any) error {
	return cmp.Or(e.check(freed|failed), fault.Epoch.Errorf(format, args...))
}

// fail revokes the window, and returns err.
func (e *epochs) fail(operation string, err error) error {
	e.comm.RevokeAfter(operation, err)
	e.set(failed)
	return err
}

// interrupted is fail, if err is the context's or a revocation. It returns any other err as it is.
func (e *epochs) interrupted(ctx context.Context, err error) error {
	if err != nil && (errors.Is(err, fault.Revoked) || ctx.Err() != nil && errors.Is(err, ctx.Err())) {
		return e.fail("a one-sided call", err)
	}
	return err
}

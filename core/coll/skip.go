package coll

import (
	"context"
	"errors"
	"fmt"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// In C, a rank with a bad argument skips that one collective, and the communicator stays usable.
// A rank that needed it skips in turn; the others finish, and never know. A constructor starts
// with an allgather, so there every rank needs every other.
//
// The ranks tell each other of a skip through their hooks (hook.go). Messages need nothing more,
// as each collective has a tag of its own. For shared memory, see shm/rejoin.go.

// A Form says what sort of call a rank skips.
type Form uint8

// The forms.
const (
	Ordinary    Form = iota // a blocking or nonblocking collective
	Init                    // the making of a persistent one, every start of which then fails
	Constructor             // of a communicator, a window or a file
)

// Skip takes the turn of a call whose arguments are bad. It does not wait, but the others may
// need this rank until the request, if it is live, has ended.
func (c *Comm) Skip(form Form, name string, cause error) (r ch4.Request) {
	switch form {
	case Ordinary:
		return c.Start(name, func(k *Call) error {
			return k.operation.do(&Args{Err: cause, KeepUsable: true})
		})
	case Constructor:
		return c.Start(name, func(k *Call) error {
			k.operation.countForBuffer() // as in Call.Allgather
			k.operation.skip(cause, fmt.Sprintf("%s: %v (on rank %d)", name, cause, c.Rank()))
			return cause
		})
	}
	tag := c.persistentTag()
	if c.Hold(ch4.Collective) == nil {
		sendSkip(c.Comm, tag, blame(c.Rank(), name, cause))
		c.Release()
	}
	return r
}

func blame(rank int, name string, cause error) string {
	return fmt.Sprintf("rank %d passed a bad argument to %s: %v", rank, name, cause)
}

// refuseIfBad fails the collective if this rank has found a bad argument.
func (t *transport) refuseIfBad(a *Args, cause error) {
	switch {
	case cause == nil:
	case a.KeepUsable:
		t.skip(cause, blame(t.Comm.Rank(), t.name, cause))
	default:
		t.Fail(cause)
	}
}

// followSkip reports whether err tells of another rank's skip, and this rank has skipped too. A
// setup step cannot be left half done, except by a persistent collective, which then ends for good.
func (t *transport) followSkip(err error) bool {
	reason, ok := errors.AsType[skipError](err)
	if !ok || t.inSetup && !t.Persistent {
		return false
	}
	if t.Fingerprint.Purpose() == 0 && !t.inSetup { // a constructor
		err = fault.Arg.Errorf("%s", string(reason))
	}
	t.skip(err, string(reason))
	return true
}

func (t *transport) skip(err error, reason string) {
	if t.Err != nil {
		return
	}
	t.Err = err
	sendSkip(t.Comm, t.Tag, reason)
	if t.Persistent {
		t.failure = err
	}
}

// whySkipped is for a member whose flag slot shows that it has skipped the collective. Its
// active message, with the reason, was sent before that, but may still be on its way.
func (t *transport) whySkipped(member int) error {
	ctx, cancel := context.WithTimeout(t.Ctx, tune.MismatchProbeDelay)
	defer cancel()
	_, err := t.Comm.Probe(ctx, member, t.Tag)
	if errors.As(err, new(skipError)) {
		return err
	}
	return skipError(nameOf(t.Comm, member) +
		" has left the collective, for a bad argument of its own or another rank's")
}

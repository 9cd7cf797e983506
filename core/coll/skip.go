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
		return c.Start(name, func(k *Call) error { return k.operation.do(&Args{Err: cause, KeepUsable: true}, nil) })
	case Constructor:
		return c.Start(name, func(k *Call) error {
			if !c.IsInter() { // as in Call.Allgather
				k.operation.countForBuffer()
			}
			k.operation.skip(cause, fmt.Sprintf("%s: %v (on rank %d)", name, cause, c.Rank()))
			return cause
		})
	}
	tag := c.persistentTag()
	if c.Hold(ch4.Collective) == nil {
		c.sendSkip(tag, c.blame(name, cause))
		c.Release()
	}
	return r
}

func (c *Comm) blame(name string, cause error) string {
	return fmt.Sprintf("rank %d passed a bad argument to %s: %v", c.Rank(), name, cause)
}

// refuse fails the collective for an argument that this rank can see is bad.
func (o *operation) refuse(a *Args, cause error) {
	if a.KeepUsable {
		o.skip(cause, o.c.blame(o.name, cause))
	} else {
		o.Fail(cause)
	}
}

// followSkip reports whether err tells of another rank's skip, and this rank has skipped too. A
// setup step cannot be left half done, except by a persistent collective, which then ends for good.
func (o *operation) followSkip(err error) bool {
	cause, ok := errors.AsType[*skipError](err)
	if !ok || o.inSetup && !o.c.persistent {
		return false
	}
	if o.Fingerprint.Purpose() == 0 && !o.inSetup { // a constructor
		err = fault.Arg.Errorf("%s", cause.reason)
	}
	o.skip(err, cause.reason)
	return true
}

func (o *operation) skip(err error, reason string) {
	c := o.c
	if o.Err != nil {
		return
	}
	o.Err, c.history = err, 0
	c.sendSkip(o.Tag, reason)
	if c.persistent {
		c.failure = err
	} else if b := c.local.onThisHost().buffer; b != nil {
		b.Skip()
	}
}

// whySkipped is for a member whose flag slot shows that it has skipped the collective. Its
// active message, with the reason, was sent before that, but may still be on its way.
func (o *operation) whySkipped(member int) error {
	ctx, cancel := context.WithTimeout(o.Ctx, tune.MismatchProbeDelay)
	defer cancel()
	_, err := o.c.Probe(ctx, member, o.Tag)
	if _, ok := errors.AsType[*skipError](err); ok {
		return err
	}
	return &skipError{o.c.nameOf(member) + " has left the collective, for a bad argument of its own or another rank's"}
}

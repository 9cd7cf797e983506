package coll

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/core/coll/p2p"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// An operation is the collective that has the turn, with what a communicator keeps from one to
// the next. This file has its start, its setup steps and its end, and dispatch.go what lies between.
type operation struct {
	transport
	local  level  // this rank's group
	remote *level // the other group of an intercommunicator, or else local
	all    *level // both groups, or else local

	suspended suspended

	shapes    [4]shape // of recent valid arguments
	history   uint8    // see algo.Fingerprint
	extraTags uint64   // counts the calls of Call.Tag

	wantsCheck bool
	checking   bool // all members want checks
	located    bool // they have told each other their hosts
	unpaired   bool // they have yet to compare the arguments of a persistent collective
	knowSizes  bool // they all pass Args.Sizes; see doReduceScatterv
	ready      bool // no setup step will be due again
}

// The tags of the Collective context: first one for each turn, and then these.
const (
	extraTags      = turns     // for Call.Tag
	persistentTags = 2 * turns // one for each persistent collective
)

func newCall(c *Comm) *Call {
	k := new(Call)
	o := &k.operation
	o.State = algo.State{Reporter: &o.transport, Comm: c.Comm, Tag: c.ownTag}
	o.Persistent = c.ownTag != 0
	o.wantsCheck, o.checking = c.wantsCheck, c.wantsCheck
	o.unpaired = o.Persistent && !c.IsInter()
	o.local.Group = p2p.Group{State: &o.State, Transport: &o.transport}
	local, remote := c.Local(), c.Remote()
	o.local = o.local.among(algo.Ranks{Size: local.Size, Me: c.Rank(), Start: local.Start})
	o.local.oneHost = c.OnOneHost()
	o.remote, o.all = &o.local, &o.local
	if c.IsInter() {
		o.remote = new(o.local.among(algo.Ranks{Size: remote.Size, Me: algo.None, Start: remote.Start}))
		o.all = new(o.local.among(algo.Ranks{Size: c.Members().Size(), Me: c.Me()}))
	}
	return k
}

// open starts the collective that has got the turn.
func (o *operation) open(ctx context.Context, name string) {
	o.Ctx, o.name, o.Err = ctx, name, o.failure
	o.Fingerprint, o.Typed = 0, false
	o.Turn++
	if o.Persistent {
		return
	}
	o.Tag = ch4.Collective.Tag(o.Turn % turns)
	if o.Turn%expireEvery == 0 {
		expire(o.Comm, o.Tag)
	}
}

// close ends the collective with the result of its work.
func (o *operation) close(err error) error {
	if err != nil || o.Err != nil {
		err = o.closeFailed(err)
	}
	o.ReleaseAll()
	o.Ctx = nil
	return err
}

func (o *operation) closeFailed(err error) error {
	if a, ok := err.(agreed); ok && o.Err == nil { //nolint:errorlint // only the outermost counts
		return a.error
	}
	o.Fail(err)
	o.Wait()
	// If this was a skip, the next collective must not rely on what the others have done in it.
	o.history = 0
	if b := o.local.onThisHost().buffer; b != nil {
		b.Skip()
	}
	return cmp.Or(err, o.Err)
}

var errAbandoned = errors.New("the goroutine panicked or exited")

// abandon ends the collective for the others' sake, unless it has been closed.
func (o *operation) abandon() {
	if o.Ctx != nil {
		_ = o.close(errAbandoned)
	}
}

// prepare takes the setup steps that are due, and then refuses a bad argument. The steps need
// all ranks, even one that is about to skip the collective.
func (o *operation) prepare(a *Args, bad error) error {
	if bad != nil {
		o.Fingerprint = algo.Skipped
	}
	if !o.located && !o.local.oneHost {
		o.setup(0, o.locate)
	}
	if o.checking || o.unpaired {
		if err := o.compare(); err != nil {
			return cmp.Or(Agreed(bad), err)
		}
	}
	o.countForBuffer()
	o.ready = !o.checking && o.local.buffer != nil
	o.refuseIfBad(a, bad)
	return bad
}

// setInternal starts a step of the runtime's own, whose ranks must agree on detail.
func (o *operation) setInternal(detail int) {
	o.Fingerprint = algo.Fingerprint(0).WithLength(detail)
}

// setup runs a step that prepares for the collective proper, and whose ranks must agree on detail.
func (o *operation) setup(detail int, step func()) {
	proper := o.Fingerprint
	o.setInternal(detail)
	o.inSetup = true
	step()
	o.Fingerprint, o.inSetup = proper, false
}

// countForBuffer gets a shared collective buffer, if this is the collective at which that is due.
// It goes by their count alone, which even ranks that disagree, or skip one, have in common.
func (o *operation) countForBuffer() {
	l := o.local.onThisHost()
	if l.buffer == nil && l.oneHost && l.Size > 1 && l.forBuffer.due(tune.CollShareAfter) {
		o.setup(0, l.addBuffer)
	}
}

// locate finds out where the members are, and whether all want checks. It comes before the
// first reduction, whose bits depend on it.
func (o *operation) locate() {
	const wantsCheck, isolated = 1, 2 // the low bits of a host's id
	d := o.Comm.Device()
	mine := d.Host() &^ (wantsCheck | isolated)
	if !d.SharesMemory() {
		mine = uint64(o.all.Me)<<2 | isolated
	}
	if o.wantsCheck {
		mine |= wantsCheck
	}
	ids := o.all.AllgatherWords(mine)
	for member, id := range ids {
		ids[member] = id &^ wantsCheck
		o.checking = o.checking && id&wantsCheck != 0
	}
	o.located = true
	if o.Err == nil {
		o.local.setHosts(ids[o.local.Start:][:o.local.Size])
	}
}

// compare shows every member the others' fingerprints before any data moves. So all give the same
// verdict, and the communicator stays usable. That is costly, and is done only if the session
// asks for checks, and at the first start of a persistent collective.
func (o *operation) compare() error {
	mine := o.Fingerprint
	if !o.checking { // only ranks that exchange data need agree on its type
		mine = mine.WithType(0)
	}
	var list []algo.Fingerprint
	o.setup(comparing, func() {
		list = mem.Cast[algo.Fingerprint](o.all.AllgatherWords(uint64(mine)))
	})
	if o.Err != nil {
		return o.Err
	}
	// A rank without a type agrees with all others, which may still differ among themselves.
	typed := slices.MaxFunc(list, func(a, b algo.Fingerprint) int {
		return cmp.Compare(a.Type(), b.Type())
	})
	for _, f := range list {
		if !f.Matches(typed) {
			return Agreed(fault.Mismatch.Errorf("%s", describeAll(o.Comm, list)))
		}
	}
	o.unpaired = false
	return nil
}

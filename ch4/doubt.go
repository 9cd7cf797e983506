package ch4

import (
	"time"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// Ranks that have called different collectives may wait for each other without a message
// ever meeting a receive. So an op of the Collective plane that has waited long tells its
// peer what it waits for, and the peer compares that with its own ops under the same tag.

// PurposeShift is where the bits of a collective's signature start that are equal in all
// messages under one tag. They may also be zero, which says nothing.
const PurposeShift = 36

// SamePurpose is [Agree] for those bits alone.
func SamePurpose(a, b datatype.Signature) bool {
	return Agree(a>>PurposeShift<<PurposeShift, b>>PurposeShift<<PurposeShift)
}

// A Disagreement is a fault.Mismatch: a member's signature was not the op's.
type Disagreement struct {
	Member    int
	Signature datatype.Signature
}

func (*Disagreement) Error() string { return fault.Mismatch.Error() }
func (*Disagreement) Unwrap() error { return fault.Mismatch }

const doubtAfter = time.Second

// A doubt is what a member was last known to wait for.
type doubt struct {
	tag       Tag
	signature datatype.Signature
}

func (o *op) mayBeStuck() bool {
	return (o.state == opPosted || o.state == opOffered) && o.peer != nil &&
		o.tag.plane() == Collective && o.buf.Signature>>PurposeShift != 0
}

// suspect has the op voice its doubt if it still waits after a while.
func (o *op) suspect() {
	if o.suspected || !o.mayBeStuck() {
		return
	}
	o.suspected = true
	d, gen := o.dev, o.gen
	time.AfterFunc(doubtAfter, func() {
		d.lock()
		defer d.unlock()
		if c := o.comm; o.gen == gen && o.mayBeStuck() && !d.closing {
			o.peer.tell(packetDoubt, c.contextOf(o.rank, o.tag), uint64(newEnvelope(c.me, o.tag)), uint64(o.buf.Signature), "")
			for member := range c.doubts {
				o.weigh(member)
			}
		}
	})
}

func (c *Comm) doubted(by envelope, signature datatype.Signature) {
	if c.doubts == nil {
		c.doubts = map[int]doubt{}
	}
	c.doubts[by.member()] = doubt{by.tag(), signature}
	for o := range c.unfinished() {
		o.weigh(by.member())
	}
}

// weigh fails the op if a member's doubt contradicts it.
func (o *op) weigh(member int) {
	theirs := o.comm.doubts[member]
	if o.mayBeStuck() && o.tag == theirs.tag && !SamePurpose(o.buf.Signature, theirs.signature) {
		o.abort(&Disagreement{member, theirs.signature})
	}
}

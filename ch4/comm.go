package ch4

import (
	"math"
	"slices"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/internal/fault"
)

// A Comm is a communicator.
//
// Each process picks the context id under which it receives (see commTable). So there is nothing
// to agree on, and as an id is never used twice, a packet for an unknown one can only be late.
type Comm struct {
	dev      *Device
	id       uint64
	err      error  // why the user context is shut, or nil
	born     uint64 // when it was bound, by [conn.Manager.Tick]
	me       int
	local    Span
	remote   Span // whom the user context addresses; local on an intracommunicator
	*traffic      // the device's idle one, once c is released
	members  av.Group

	name     string
	revoked  error
	hook     Hook
	holds    int32 // see Hold
	tasks    int32 // that have not ended
	bound    bool
	closed   bool
	released bool
}

// traffic is the larger part of a communicator. It is recycled, which the Comm itself
// cannot be, as a program may keep that after closing it.
type traffic struct {
	posted  match.Posted[*op]
	pending []*op // the unfinished ones, in no order
	afresh
}

// afresh is the part of traffic that starts from zero in each communicator.
type afresh struct {
	contexts    []uint64 // each member's, or nil if all have ours
	recent      [4]recentPeer
	unexpected  match.Unexpected[queued]
	hasDeferred bool   // it is in store.deferred
	reserved    uint64 // the clock at NewComm
	queries
	regions
	anySkipped bool // some member has skipped a collective
}

// put sets an entry of a map, which is made when it is first needed.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// A Span is a range of member indices.
type Span struct{ Start, Size int }

// Has reports whether a member is in the span.
func (s Span) Has(member int) bool { return uint(member-s.Start) < uint(s.Size) }

// A Shape says who is in a communicator. An intercommunicator's members are both its
// groups, one after the other, in the same order in every process.
type Shape struct {
	Name     string
	Members  av.Group
	Me       int
	Boundary int      // the first member of the second group, or 0 if there is only one
	Contexts []uint64 // each member's [Comm.ID], or none if all have the same
}

// NewComm reserves a context id. Messages may arrive under it as soon as a peer knows
// it, and wait for [Comm.Bind]. If that will not come, the caller must Close.
func (d *Device) NewComm() *Comm {
	d.lock()
	defer d.unlock()
	return d.newComm()
}

func (d *Device) newComm() *Comm {
	c := &Comm{dev: d}
	d.comms.add(c)
	c.reserved = d.conns.Now()
	return c
}

// Bind makes a reserved communicator usable. It keeps neither s nor s.Contexts.
func (c *Comm) Bind(s *Shape) error {
	c.dev.lock()
	defer c.dev.unlock()
	return c.bind(s)
}

func (c *Comm) bind(s *Shape) error {
	d := c.dev
	if d.closing {
		return ErrSessionClosed
	}
	if err := d.conns.Hold(s.Members); err != nil {
		return fault.Closed.Errorf("%w", err)
	}
	c.name = s.Name
	c.members = s.Members
	c.me = s.Me
	c.born = d.conns.Tick()
	c.bound = true
	if slices.ContainsFunc(s.Contexts, func(id uint64) bool { return id != c.id }) {
		c.contexts = slices.Clone(s.Contexts)
	}
	c.local = Span{s.Boundary, s.Members.Size() - s.Boundary}
	c.remote = Span{0, s.Boundary}
	if s.Boundary == 0 {
		c.remote = c.local
	} else if c.remote.Has(s.Me) {
		c.local, c.remote = c.remote, c.local
	}
	c.dropUnexpectedIf(c.rejectForged)
	return nil
}

// ID returns the context id under which this process receives.
func (c *Comm) ID() uint64 { return c.id }

// Device returns the device that c belongs to.
func (c *Comm) Device() *Device { return c.dev }

// Name returns the name that errors call c by.
func (c *Comm) Name() string { return c.name }

// Rank returns this process's rank in its own group.
func (c *Comm) Rank() int { return c.me - c.local.Start }

// Me returns this process's member index.
func (c *Comm) Me() int { return c.me }

// Local returns the members of this process's group.
func (c *Comm) Local() Span { return c.local }

// Remote returns the members that messages go to: the same, unless c is an intercommunicator.
func (c *Comm) Remote() Span { return c.remote }

// IsInter reports whether c is an intercommunicator.
func (c *Comm) IsInter() bool { return c.local != c.remote }

// Members returns all the members. Their handles are valid while c is open or held.
func (c *Comm) Members() *av.Group { return &c.members }

// OnOneHost reports whether it is known, without asking, that all members are on this host.
func (c *Comm) OnOneHost() bool {
	cfg := &c.dev.cfg
	return c.members.Size() == 1 || c.members.Jobs() == 1 && cfg.LocalSize == cfg.Size && cfg.Hosts == nil
}

// A recentPeer spares the next operation with a peer the walk through the address tables.
// The communicator holds those tables for as long as it is open.
type recentPeer struct {
	member int
	peer   *peer
}

// ranks returns the members that have a rank in a tag's context.
func (c *Comm) ranks(tag Tag) Span {
	if tag.Offset() == user {
		return c.remote
	}
	return Span{0, c.members.Size()}
}

// memberAt returns the member that a rank stands for in a tag's context.
func (c *Comm) memberAt(rank int, tag Tag) int {
	if tag < 1<<32 {
		return c.remote.Start + rank
	}
	return rank
}

// route checks an operation, and returns its peer, or nil for ProcNull and AnySource.
func (c *Comm) route(rank int, tag Tag, receiving bool) (*peer, error) {
	member := c.memberAt(rank, tag)
	r := &c.recent[uint(member)%uint(len(c.recent))]
	if r.member == member && r.peer != nil && !r.peer.GoneFor(c.born) && c.err == nil &&
		tag >= 0 && (uint(rank) < uint(c.remote.Size) || tag >= 1<<32) {
		return r.peer, nil
	}
	return c.findRoute(rank, tag, receiving)
}

// findRoute is route for a peer that has not been used lately.
func (c *Comm) findRoute(rank int, tag Tag, receiving bool) (*peer, error) {
	if err := c.refuses(tag.Offset()); err != nil {
		return nil, err
	}
	if tag < 0 && (tag != AnyTag || !receiving) {
		return nil, fault.Tag.Errorf("%d is not between 0 and %d", tag, math.MaxInt32)
	}
	span := c.ranks(tag)
	member := span.Start + rank
	if !span.Has(member) {
		if rank == ProcNull || rank == AnySource && receiving {
			return nil, nil
		}
		return nil, fault.Rank.Errorf("%d is not between 0 and %d", rank, span.Size-1)
	}
	p, err := c.dev.peerOf(c.members.Handle(member))
	if err != nil {
		return nil, fault.Closed.Errorf("%w", err)
	}
	c.recent[member%len(c.recent)] = recentPeer{member, p}
	if p.GoneFor(c.born) && !receiving { // a receive may yet find what the peer sent before
		return p, p.Err()
	}
	return p, nil
}

// couldSend reports whether p may have sent a message with the envelope. The source in that reaches
// programs and chooses receives, so it is believed only if the packet came on that member's link.
// Until c is bound there is no telling, and bind looks again.
func (c *Comm) couldSend(p *peer, e match.Envelope) bool {
	member := e.Source()
	r := &c.recent[uint(member)%uint(len(c.recent))]
	isMember := r.peer == p && r.member == member || c.isMember(p, member)
	return isMember && (c.remote.Has(member) || e.Offset() != user) || !c.bound
}

func (c *Comm) isMember(p *peer, member int) bool {
	return uint(member) < uint(c.members.Size()) && c.knownPeer(member) == p
}

// knownPeer returns a member's entry, or nil if it has never been used.
func (c *Comm) knownPeer(member int) *peer {
	p, _ := c.dev.conns.Known(c.members.Handle(member)).(*peer)
	return p
}

// reachable returns a member's entry, or nil if it is this process or has left c for good.
func (c *Comm) reachable(member int) *peer {
	p, err := c.dev.peerOf(c.members.Handle(member))
	if err != nil || member == c.me || p.GoneFor(c.born) {
		return nil
	}
	return p
}

// contextOf returns the context id under which a member receives.
func (c *Comm) contextOf(member int) uint64 {
	if c.contexts == nil {
		return c.id
	}
	return c.contexts[member]
}

// refuses returns why no new operation may start in a context, or nil.
func (c *Comm) refuses(offset ContextOffset) error {
	switch {
	case c.dev.closing:
		return ErrSessionClosed
	case c.closed && (offset == user || c.holds == 0):
		return errCommClosed
	case offset == Agreement:
		return nil
	}
	return c.revoked
}

// A commTable finds a communicator by its context id, which is a generation in the upper half and a
// slot in the lower. A slot is reused under the next generation, so a late packet finds nothing.
type commTable struct {
	slots   []*Comm // nil where free
	freeIDs []uint64
	idle    traffic  // of released communicators, whose operations fail at once
	spare   *traffic // of the last to be released
}

// add gives c an id, and empty queues.
func (t *commTable) add(c *Comm) {
	c.traffic, t.spare = t.spare, nil
	if c.traffic == nil {
		c.traffic = new(traffic)
	}
	if last := len(t.freeIDs) - 1; last >= 0 {
		c.id = t.freeIDs[last]
		t.freeIDs = t.freeIDs[:last]
	} else {
		c.id = 1<<32 | uint64(len(t.slots))
		t.slots = append(t.slots, nil)
	}
	t.slots[uint32(c.id)] = c
}

// find returns nil if the communicator has been released.
func (t *commTable) find(id uint64) *Comm {
	if int(uint32(id)) < len(t.slots) {
		if c := t.slots[uint32(id)]; c != nil && c.id == id {
			return c
		}
	}
	return nil
}

// all visits the communicators that have not been released.
func (t *commTable) all(yield func(*Comm) bool) {
	for _, c := range t.slots {
		if c != nil && !yield(c) {
			return
		}
	}
}

// remove undoes add, for a communicator whose queues are empty. They keep their storage for the next.
func (t *commTable) remove(c *Comm) {
	c.afresh = afresh{}
	t.spare = c.traffic
	c.traffic = &t.idle
	t.slots[uint32(c.id)] = nil
	if c.id>>32 < math.MaxUint32 { // or the slot is retired
		t.freeIDs = append(t.freeIDs, c.id+1<<32)
	}
}

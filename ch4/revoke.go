package ch4

import (
	"errors"
	"fmt"
	"strings"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
)

// Whoever revokes a communicator tells every member, and each member passes the news on before
// it acts on it. So nobody hears that a peer has left before hearing why.
//
// Above [tune.FullRelaySize] members, the news is passed on only along existing connections. A
// member that still misses it finds out from the answer to its next failure query (failure.go).

// maxCause is the longest text of a revocation, which must fit in a packet on any link.
const maxCause = netmod.MinBody / 8

func clipCause(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxCause)], "")
}

// Revoke fails every present and future operation on c, at all members, except on the
// Agreement context.
func (c *Comm) Revoke(cause error) { c.RevokeAfter("", cause) }

// RevokeAfter revokes c because the named operation failed here.
func (c *Comm) RevokeAfter(operation string, cause error) {
	c.dev.lock()
	defer c.dev.unlock()
	c.revoke(operation, cause)
}

// Revoked returns the error that a revocation, or the session's end, gives operations on c.
// It is nil if there has been neither.
func (c *Comm) Revoked() error {
	c.dev.lock()
	defer c.dev.unlock()
	if c.revoked == nil && c.dev.closing {
		return ErrSessionClosed
	}
	return c.revoked
}

// A revocation is the error of operations on a revoked communicator.
type revocation struct {
	text  string
	class fault.Class // of the cause, or 0
}

func (r *revocation) Error() string { return fmt.Sprintf("%v %s", fault.Revoked, r.text) }

func (r *revocation) Is(target error) bool {
	// A death or a disagreement concerns every member; other causes, only the revoker.
	return target == fault.Revoked || r.class != 0 && target == r.class
}

// revoke starts a revocation here, because of the named operation if there is one.
func (c *Comm) revoke(operation string, cause error) {
	text := fmt.Sprint("by rank ", c.Rank())
	if operation != "" {
		text += " in " + operation
	}
	if failed, ok := errors.AsType[*OpError](cause); ok && failed.Peer != nil {
		text += fmt.Sprint(" with rank ", failed.Peer.Rank)
	}
	if cause != nil {
		text += ": " + cause.Error()
	}
	r := &revocation{text: clipCause(text)}
	for _, class := range []fault.Class{fault.ProcFailed, fault.Mismatch} {
		if errors.Is(cause, class) {
			r.class = class
		}
	}
	c.spread(r, true)
}

// spread applies a revocation, and passes it on to all members or to the connected ones.
func (c *Comm) spread(r *revocation, toAll bool) {
	if c.revoked != nil || c.released || c.dev.closing {
		return
	}
	c.revoked, c.dev.anyRevoked = r, true
	c.shut(r)
	c.forOthers(toAll, c.tellRevoked)
	c.dropUnexpected(nil)
	for o := range c.unfinished {
		if o.tag.Offset() != Agreement {
			o.abort(r)
		}
	}
	c.dev.engine.Broadcast()
}

// forOthers calls f with each other member, or only those with a connection, and its context id.
func (c *Comm) forOthers(all bool, f func(p *peer, context uint64)) {
	for member := range c.members.Size() {
		if known := c.knownPeer(member); !all && (known == nil || known.State() == conn.Idle) {
			continue
		}
		if p := c.reachable(member); p != nil {
			f(p, c.contextOf(member))
		}
	}
}

// tellRevoked tells a peer if c has been revoked.
func (c *Comm) tellRevoked(p *peer, context uint64) {
	if r, ok := errors.AsType[*revocation](c.revoked); ok {
		p.sendControl(packetRevoke, context, uint64(r.class), 0, r.text)
	}
}

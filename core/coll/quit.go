package coll

import (
	"errors"
	"fmt"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
)

// In C, a rank with a bad argument quits that one collective, and the communicator stays
// usable. A rank that needed it quits in turn; the others finish, and never know.
//
// Messages need nothing more, as each collective has a tag of its own. Shared memory does: a
// rank that has quit does not know how many rounds the others went on to use. So each rank
// records which collective each of its rounds belongs to, and at its next collective, the one
// that has quit rejoins them by reading that.

// absent is the fingerprint of a rank that has quit.
var absent = newFingerprint(internal, 0, 0, quitting, datatype.Any)

// Quit takes the turn of a collective whose arguments are bad. It does not wait, but the others
// may need this rank until the request has ended.
func (c *Comm) Quit(name string, cause error) ch4.Request {
	a := &Args{Err: cause, KeepUsable: true}
	return c.Start(name, func(k *Call) error { return k.do(a, nil) })
}

// QuitPersistent is [Comm.Quit] in place of [Comm.Persist]. Every start of that collective fails.
func (c *Comm) QuitPersistent(name string, cause error) {
	tag := c.persistentTag()
	if c.Hold(ch4.Collective) == nil {
		c.hook().skip(tag, c.blame(name, cause))
		c.Release()
	}
}

func (c *Comm) blame(name string, cause error) string {
	return fmt.Sprintf("rank %d passed a bad argument to %s: %v", c.Rank(), name, cause)
}

// refuse fails the call for an argument that this rank can see is bad.
func (k *Call) refuse(a *Args, cause error) {
	if !a.KeepUsable {
		k.fail(cause)
	} else if k.err == nil {
		k.quit(cause, k.c.blame(k.name, cause))
	}
}

// followsQuit returns the quit that err reports, if this rank can quit too. The runtime's
// own steps cannot be left half done, except by a persistent collective, which then ends for good.
func (k *Call) followsQuit(err error) (*skipError, bool) {
	cause, ok := errors.AsType[*skipError](err)
	return cause, ok && (k.print.kind() != internal || k.c.apart)
}

func (k *Call) quit(err error, reason string) {
	c := k.c
	k.err, c.history = err, unknownHistory
	c.hook().skip(k.tag, reason)
	if c.apart {
		c.failure = err
	} else if b := c.group.onThisHost().board; b != nil {
		b.isLost = true
	}
}

// rejoin finds the first round of this collective, and posts empty notes for those before it.
func (k *Call) rejoin(b *board) {
	b.round = b.lastPosted()
	clear(b.heard)
	for {
		turn := k.turnOf(b, b.round+1)
		if k.err != nil {
			return
		}
		if turn >= k.c.turn {
			break
		}
		b.round++
		if b.outruns(b.round) {
			k.catchUp(b, b.round-b.leeway())
		}
		if k.err == nil {
			b.publish(ch4.AnySource, absent, turn)
		}
	}
	b.isLost = false
	b.begin(b.round+1, k.c.turn) // for the others that are lost
}

func (b *board) lastPosted() (last uint64) {
	for i := range b.depth {
		if stage := b.note(b.me, i).stage.Load(); stage%stages == 0 {
			last = max(last, stage/stages)
		}
	}
	return last
}

// turnOf returns the collective that a round belongs to. Any rank that has begun the round
// knows. If none has, and all are lost, it goes to the earliest collective that any is in.
func (k *Call) turnOf(b *board, round uint64) uint64 {
	if mine := b.note(b.me, round); mine.stage.Load() < begun(round) {
		*b.turn(b.me, round) = k.c.turn
		b.region.Publish(&mine.stage, lost(round))
	}
	for rank := 0; rank < b.size && k.err == nil; rank++ {
		stage := &b.note(rank, round).stage
		k.fail(b.region.Await(k.ctx, stage, lost(round), b.member(rank)))
		if k.err == nil && *b.turn(rank, round) < k.c.turn {
			k.fail(b.region.Await(k.ctx, stage, begun(round), b.member(rank)))
		}
		if k.err == nil && stage.Load() >= begun(round) {
			return *b.turn(rank, round)
		}
	}
	return k.c.turn
}

package construct

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/mem"
)

// A record is what each member contributes to a constructor's allgather. All constructors use
// the same one, so that a member can fail any of them without knowing its arguments.
type record struct {
	context    uint64 // the id under which the member will receive
	color, key int
	digest     uint64 // of the arguments that members must agree on
}

// noContext is the id of no communicator. In a record, it says that the member declines.
const noContext = 0

// allgather fills all, which has room for a record from each member of c. It is the first step
// of every constructor over all of c. If any member declines, all return the objection of the
// first that does.
func allgather(k *coll.Call, c *ch4.Comm, all []record, mine record, objection error) error {
	all[c.Me()] = mine
	if err := k.Allgather(ch4.Span{Size: len(all)}, mem.Cast[byte](all)); err != nil {
		return err
	}
	for _, r := range all {
		if r.context == noContext {
			return k.Unanimous(objection)
		}
	}
	return nil
}

// Barrier is that first step for a constructor of another package. It returns when all members
// are in the call, with an error if one of them had a bad argument.
func Barrier(k *coll.Call, c *ch4.Comm) error {
	return allgather(k, c, make([]record, c.Members().Size()), record{context: c.ID()}, nil)
}

// Decline takes the place of any constructor that is collective over c, on a member that cannot
// call it. That fails on all members with the given cause, and c stays usable.
func Decline(c *coll.Comm, cause error) ch4.Request {
	return c.Start("constructor", func(k *coll.Call) error {
		return allgather(k, c.Comm, make([]record, c.Members().Size()), record{context: noContext}, cause)
	})
}

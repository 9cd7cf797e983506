package construct

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/mem"
)

// A record is what each member contributes to a constructor's allgather.
type record struct {
	context    uint64 // the id under which the member will receive
	color, key int
	digest     uint64 // of the arguments that members must agree on
}

// noContext is the id of no communicator.
const noContext = 0

// allgather fills all, which has room for a record from each member of c. It is the first step
// of every constructor over all of c, so it fails on all members if any has skipped the call.
func allgather(k *coll.Call, c *ch4.Comm, all []record, mine record) error {
	all[c.Me()] = mine
	return k.Allgather(ch4.Span{Size: len(all)}, mem.Cast[byte](all))
}

// Barrier is that first step for a constructor of another package. It returns when all members
// are in the call, with an error if one of them had a bad argument.
func Barrier(k *coll.Call, c *ch4.Comm) error {
	return allgather(k, c, make([]record, c.Members().Size()), record{})
}

package construct

import (
	"encoding/binary"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
)

// A ballot is what each member tells the others.
type ballot struct {
	context    uint64
	color, key int64
}

const ballotBytes = 24

// noContext is the id of no communicator. In a ballot, it says that the member declines.
const noContext = 0

// ballots holds one for each member.
type ballots []byte

func (b ballots) at(member int) ballot {
	raw := b[member*ballotBytes:]
	return ballot{wire.Uint64(raw), int64(wire.Uint64(raw[8:])), int64(wire.Uint64(raw[16:]))}
}

func (b ballots) set(member int, v ballot) {
	raw := b[member*ballotBytes:]
	wire.PutUint64(raw, v.context)
	wire.PutUint64(raw[8:], uint64(v.color))
	wire.PutUint64(raw[16:], uint64(v.key))
}

var wire = binary.LittleEndian

func ballotsFor(c *ch4.Comm) ballots { return make(ballots, c.Members().Size()*ballotBytes) }

// gather is the first step of every constructor over all of c. If any member declines, all
// return the objection of the first that does.
func (b ballots) gather(k *coll.Call, c *ch4.Comm, mine ballot, objection error) error {
	size := c.Members().Size()
	b.set(c.Me(), mine)
	if err := k.Allgather(ch4.Span{Size: size}, b); err != nil {
		return err
	}
	for member := range size {
		if b.at(member).context == noContext {
			return k.Unanimous(objection)
		}
	}
	return nil
}

// Convene is that first step for a constructor of another package. It returns when all members
// are in the call, with an error if one has declined.
func Convene(k *coll.Call, c *ch4.Comm) error {
	return ballotsFor(c).gather(k, c, ballot{context: c.ID()}, nil)
}

// Decline takes the place of any constructor that is collective over c, on a member that cannot
// call it. That fails on all members with the given cause, and c stays usable.
func Decline(c *coll.Comm, cause error) ch4.Request {
	return c.Start("constructor", func(k *coll.Call) error {
		return ballotsFor(c.Comm).gather(k, c.Comm, ballot{context: noContext}, cause)
	})
}

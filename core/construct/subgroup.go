package construct

import (
	"cmp"
	"context"
	"hash/fnv"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// Subset returns a communicator of the given members, in that order, or nil if this process is
// not among them (MPI_Comm_create_group). It is collective over those members only. Calls that
// may run at once need different tags. The suffix ends the communicator's name.
func (p *Parent) Subset(ctx context.Context, members []int, tag uint64, suffix string) (*ch4.Comm, error) {
	c, me := p.Comm, slices.Index(members, p.Comm.Me())
	if err := checkSubset(c, members); err != nil || me < 0 {
		if me >= 0 {
			c.RevokeAfter("subset", err) // or the others would wait for this member
		}
		return nil, cmp.Or(err, c.Revoked())
	}
	call, err := p.Begin(members, tag)
	if err != nil {
		return nil, err
	}
	child := c.Device().NewComm()
	var s scratch
	s.shape.Contexts, err = exchangeContexts(ctx, call, me, child.ID())
	if err == nil {
		err = s.bind(child, c, label{word: suffix}, members, 0)
	}
	return result(child, call.End(ctx, "subset", err))
}

// HashTag turns the string tag of MPI_Comm_create_from_group into that of [Parent.Subset].
func HashTag(tag string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(tag))
	return h.Sum64()
}

func checkSubset(c *ch4.Comm, members []int) error {
	if c.IsInter() {
		return fault.Arg.Errorf("not an intracommunicator")
	}
	return checkDistinct(c.Members(), members)
}

// exchangeContexts is Bruck's allgather of records, and returns each member's context id.
func exchangeContexts(ctx context.Context, call *GroupCall, me int, id uint64) ([]uint64, error) {
	members, n := call.members, len(call.members)
	// The i-th record is that of the member i places after this one.
	all := []record{{context: id, key: int(call.tag), digest: Digest(members)}}
	for len(all) < n {
		distance := len(all)
		out := all[:min(distance, n-distance)]
		to := members[(me-distance+n)%n]
		from := members[(me+distance)%n]
		data, err := call.Sendrecv(ctx, mem.Cast[byte](out), to, from)
		if err != nil {
			return nil, err
		}
		in := mem.Cast[record](data)
		if len(in) != len(out) || in[0].digest != all[0].digest || in[0].key != all[0].key {
			return nil, fault.Mismatch.Errorf("rank %d passes other ranks or another tag", from)
		}
		all = append(all, in...)
	}
	contexts := make([]uint64, n)
	for i, r := range all {
		contexts[(me+i)%n] = r.context
	}
	return contexts, nil
}

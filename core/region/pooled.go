package region

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/shmmod"
)

// Members that have one [shmmod.Pool] get a region without [New]'s messages. Each makes a
// Reservation, by which the first claims a part of the pool, and they allgather its Word along with
// whatever else they must agree on. Then each calls Take, Cancel or Abandon.

// A Reservation is one member's side of that.
type Reservation struct {
	comm    *ch4.Comm
	members []int
	pool    *shmmod.Pool // held, or nil
	part    shmmod.Part
	claimed bool
}

// A Word has its pool's id, or 0 if there is none to be used, above the first unit of the part.
// Its lowest SpareBits are zero.
type Word uint64

const (
	// SpareBits is how many bits of a Word the caller may use for its own ends.
	SpareBits = 2
	unitScale = 1 << SpareBits
	idScale   = unitScale * shmmod.PoolUnits
)

// Reserve is for the same arguments as [New]. It does not communicate.
func Reserve(c *ch4.Comm, members []int, size int) Reservation {
	v := Reservation{comm: c, members: members, part: shmmod.Part{Bytes: headerBytes(members) + size}}
	pool := c.Device().Pool()
	if pool == nil || !pool.Hold() {
		return v
	}
	if members[0] == c.Me() {
		if v.part, v.claimed = pool.Claim(v.part.Bytes, len(members)); !v.claimed {
			pool.Close()
			return v
		}
	}
	v.pool = pool
	return v
}

// Word returns what the other members need to know.
func (v *Reservation) Word() Word {
	if v.pool == nil {
		return 0
	}
	return Word(v.pool.ID|1)*idScale + Word(v.part.First)*unitScale
}

// Take is given every member's Word. It returns the region on all members, or nil on all.
func (v *Reservation) Take(words []Word) *Region {
	for _, word := range words {
		if v.pool == nil || word/idScale != v.Word()/idScale {
			v.Cancel()
			return nil
		}
	}
	pool, part := v.pool, shmmod.Part{First: int(words[0] % idScale / unitScale), Bytes: v.part.Bytes}
	return regionIn(pool.Memory(part), v.comm, v.members, func() {
		pool.Release(part, 1)
		pool.Close()
	})
}

// Cancel is for when no member will call Take.
func (v *Reservation) Cancel() { v.release(len(v.members)) }

// Abandon is for a member that does not know what the others do. Unless all of them take the part,
// it is lost to the pool.
func (v *Reservation) Abandon() { v.release(1) }

func (v *Reservation) release(holders int) {
	if v.claimed {
		v.pool.Release(v.part, holders)
	}
	v.pool.Close()
}

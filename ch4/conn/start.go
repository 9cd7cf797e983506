package conn

import (
	"context"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/tune"
)

// A handshake takes as long as a thousand messages, and needs the peer's attention, which a peer that
// has begun to compute is slow to give. So a rank connects to a few others on its host as the job starts.

// ConnectNearby does that, given the job's ranks on this host, all of which listen and make the same
// call. It gives up waiting for a rank that has died or is stopped, and reports no failure: that is
// for the operations that need the rank. It releases the lock meanwhile.
func (m *Manager) ConnectNearby(ctx context.Context, local []int) {
	if len(local) < 2 || m.cfg.Hosts != nil || !descriptorsToSpare() {
		return
	}
	var conns []*Conn
	for _, rank := range nearby(local, m.cfg.Rank, tune.StartPeers) {
		c := m.entry(m.self.table, int32(rank))
		conns = append(conns, c)
		if !c.peerWins() {
			c.Connect()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, tune.StartWait)
	defer cancel()
	pending := func(c *Conn) bool { return c.state < Connected && !c.GoneForGood() }
	_ = m.engine.Until(ctx, func() bool { return !slices.ContainsFunc(conns, pending) })
}

// descriptorsToSpare reports whether connections that may never be used leave enough for those that are.
func descriptorsToSpare() bool {
	const eachPeer = 32 // ten times what it takes
	var limit unix.Rlimit
	return unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && limit.Cur >= uint64(eachPeer*tune.StartPeers)
}

// nearby returns up to most of the other ranks, each of which would return this one in its turn. If
// that is not all, they are a power of two away round the ring, as the partners in collectives are.
func nearby(ranks []int, me, most int) (near []int) {
	n, place := len(ranks), slices.Index(ranks, me)
	for distance := 1; place >= 0 && distance <= n/2; {
		pair := slices.Compact([]int{ranks[(place+distance)%n], ranks[(place+n-distance)%n]})
		if len(near)+len(pair) > most {
			break
		}
		near = append(near, pair...)
		if n-1 <= most {
			distance++
		} else {
			distance *= 2
		}
	}
	return near
}

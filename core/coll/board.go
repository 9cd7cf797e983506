package coll

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/methane/methane/core/region"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A board is the shared memory of a team on one host. The ranks go through the same
// numbered rounds, and in each one every rank does this:
//
//	outbox   fills its own memory for the round
//	post     publishes a note with the round's number and the collective's fingerprint
//	await    waits for the notes of the ranks whose data it wants, if any
//	inbox    reads that data
//
// A note for one round says that its rank has finished reading the round before, which
// is all that reusing the memory needs. As a rank posts before it waits, and compares each
// fingerprint that it waited for, ranks that disagree find out rather than hang.
type board struct {
	*team
	region     *region.Region
	notes      []note                    // depth for each rank
	turns      []uint64                  // the collective that each note belongs to
	depth      uint64                    // a power of two
	traded     *[laneDepth]atomic.Uint64 // the last round in which a rank wrote to the others' lanes
	lanes      []byte                    // laneDepth for each rank, once some data has not fitted in a note
	laneRegion *region.Region
	forLanes   patience
	crowded    bool // the ranks take turns on the cores
	goroutines bool // they seem to be in one process, as in a test

	round    uint64
	seen     uint64   // a round that all ranks are known to have posted
	heard    []uint64 // a round past seen in which each rank was awaited, if any
	unread   []uint8  // where the next parcel in its note of that round starts
	caughtUp uint64   // the last round in which a rank that this one follows was late
	misses   int      // roll calls in a row that somebody was late for
	isLost   bool     // this rank has quit a collective, and must rejoin the others
	inline   bool     // this round's data is in the notes
	operands [][]byte
	spare    []byte // for folding the shortest ones
}

type note struct {
	stage atomic.Uint64 // lost, begun or posted
	print fingerprint
	data  [noteData]byte
}

// The stages of a round. A rank that is lost asks which collective the round belongs to. One
// tells that it has begun only if it may be some time before it posts.
const stages = 4

func lost(round uint64) uint64   { return stages*round - 2 }
func begun(round uint64) uint64  { return stages*round - 1 }
func posted(round uint64) uint64 { return stages * round }

const (
	noteSize  = 256
	noteData  = noteSize - 16
	noteDepth = 16 // how far a rank that only gives may run ahead; on a crowded host, twice that
	laneDepth = 2
	lookAhead = 2 // how many rounds early a note is fetched
)

// patience counts the occasions for getting shared memory, and spaces out the attempts.
type patience struct{ occasions, next int }

func (p *patience) due(first int) bool {
	if p.occasions++; p.occasions < max(p.next, first) {
		return false
	}
	p.next = 16 * p.occasions
	return true
}

// board returns the team's board for posting up to size bytes at a time. It returns nil if
// messages are to be used instead, as the caller prefers if it passes suits as false.
func (k *Call) board(t *team, size int, suits bool) *board {
	b := t.board
	if b == nil {
		if t.hosts != nil { // whether or not the collective goes on to use that board
			k.announce(&t.hosts.local)
		}
		return nil
	}
	if suits && (size <= noteData || b.lanes != nil) {
		return b
	}
	// What follows depends on the arguments, so it would hang if they differed.
	k.meet(b)
	if k.err == nil && suits && b.forLanes.due(1) {
		if region := k.share(t, laneDepth*limits.lane, &laneBytes, laneDepth*limits.lane, limits.budget); region != nil {
			b.lanes, b.laneRegion = region.Memory, region
			return b
		}
	}
	return nil
}

// announce goes before a collective that moves no data on the board, for the sake of a rank that
// has called another by mistake.
func (k *Call) announce(t *team) {
	if b := k.board(t, 0, true); b != nil {
		k.outbox(b, 0)
		k.post(b)
	}
}

// warmUp starts a collective, and gets a board for a team that has proved busy. That goes by the
// count of collectives alone, which even ranks that disagree, or quit, share.
func (k *Call) warmUp(t *team) {
	t = t.onThisHost()
	if t.board == nil && t.oneHost && t.size > 1 && t.forBoard.due(limits.warm) {
		print := k.print
		k.setInternal(0)
		k.openBoard(t)
		k.print = print
	}
}

func (k *Call) openBoard(t *team) {
	crowded, pids := k.anybody(t, k.c.Device().Crowded()), []int{os.Getpid(), 0}
	k.sendrecv(intBytes(pids[:1]), t.beside(1), intBytes(pids[1:]), t.beside(-1))
	depth := noteDepth
	if crowded {
		depth *= 2
	}
	if region := k.share(t, depth*(noteSize+intSize)+cacheLine, &boardCount, 1, limits.boards); region != nil {
		t.board = &board{
			team: t, region: region, notes: mem.View[note](region.Memory, 0, t.size*depth), depth: uint64(depth),
			traded:  &mem.View[[laneDepth]atomic.Uint64](region.Memory, t.size*depth*noteSize, 1)[0],
			turns:   mem.View[uint64](region.Memory, t.size*(depth*noteSize+cacheLine), t.size*depth),
			crowded: crowded, goroutines: pids[0] == pids[1],
			heard: make([]uint64, t.size), unread: make([]uint8, t.size),
			operands: make([][]byte, t.size), spare: make([]byte, treeOf(t.size).spare(cacheLine)),
		}
	}
}

// closeBoards is for a team that will not be used again.
func (t *team) closeBoards() {
	t = t.onThisHost()
	if b := t.board; b != nil {
		t.board = nil
		if b.region.Close(); b.laneRegion != nil {
			b.laneRegion.Close()
		}
	}
}

// What this process's boards have taken.
var boardCount, laneBytes atomic.Int64

// share returns a region with size bytes for each rank, or nil on all ranks if any of them
// cannot have it, or cannot add cost to its account within the limit.
func (k *Call) share(t *team, size int, account *atomic.Int64, cost, limit int) *region.Region {
	if k.c.apart { // a program may make any number, and must not starve its communicators
		limit /= 2
	}
	refund := func() { account.Add(-int64(cost)) }
	if k.anybody(t, account.Add(int64(cost)) > int64(limit) || !k.c.Device().SharesMemory()) || k.err != nil {
		refund()
		return nil
	}
	members := make([]int, t.size)
	for rank := range members {
		members[rank] = t.member(rank)
	}
	r, err := region.New(k.ctx, k.c.Comm, members, k.tag, t.size*size)
	if err != nil {
		if refund(); !errors.Is(err, fault.NoMemory) {
			k.fail(err)
		}
		return nil
	}
	if r.Unmapped = refund; k.c.apart { // closing it is optional, and it is reachable while in flight
		cleanup := runtime.AddCleanup(k.c, (*region.Region).Close, r)
		r.Unmapped = func() { refund(); cleanup.Stop() }
	}
	return r
}

// anybody reports whether any rank says yes.
func (k *Call) anybody(t *team, yes bool) bool {
	var mine, theirs [1]byte
	if yes {
		mine[0] = 1
	}
	for distance := 1; distance < t.size; distance *= 2 {
		k.sendrecv(mine[:], t.beside(distance), theirs[:], t.beside(-distance))
		mine[0] |= theirs[0]
	}
	return mine[0] != 0
}

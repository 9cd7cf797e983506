package progress

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/tune"
)

// This file is the one policy for busy waiting. Every wait climbs the same three steps:
//
//  1. Pause, while nobody else wants the core.
//  2. Yield the core after each try: at once if the host has more ranks than cores or a peer seems
//     to share this core, and otherwise after tune.YieldAfter. [Engine.LastOnCore] leaves this step out.
//  3. Give up after a limit. The caller then sleeps.
//
// The poller, a short wait on shared memory and a contender for the lock differ in their limits, and
// the contender goes to step 2 after a few tries. A goroutine that may share its P with the one that it
// waits for also yields that P. Nothing here needs the lock.

// A Host tells the engine who else needs the cores.
type Host struct {
	Ranks int // of this job on this host
	Rank  int // this one's place among them, or -1 if that is not known
	Cores int // that those ranks share
}

// engines counts the ranks that live in this process.
var engines atomic.Int32

// cores is what a rank knows about the competition for its core and its P.
type cores struct {
	Host
	oneP       bool         // GOMAXPROCS is 1
	neighbours atomic.Int32 // ranks of other jobs on this host
	crowded    atomic.Bool  // the host has more ranks than cores
	sharesCore atomic.Bool  // with a peer, by the look of the last yield
	nextMove   atomic.Int64 // the earliest time to change cores again
}

func (c *cores) init(host Host) {
	c.Host = host
	if runtime.NumCPU() < c.Cores { // mpiexec has bound it to its share, and it must not divide that again
		c.Rank = -1
	}
	c.oneP = runtime.GOMAXPROCS(0) == 1
	c.crowded.Store(c.Ranks > c.Cores)
}

// AddNeighbours counts the ranks of other jobs on this host, as connections come and go.
func (e *Engine) AddNeighbours(change int) {
	c := &e.cores
	c.crowded.Store(c.Ranks+int(c.neighbours.Add(int32(change))) > c.Cores)
}

// Crowded reports whether the host has more ranks than cores.
func (e *Engine) Crowded() bool { return e.cores.crowded.Load() }

// Yield is one step of a loop that the program drives, so that its length is unknown.
// The lock is not held.
func (e *Engine) Yield() {
	if e.cores.sharesP() {
		runtime.Gosched()
	}
	if e.Crowded() {
		spin.YieldCore()
	}
}

func (c *cores) sharesP() bool    { return c.oneP || engines.Load() > 1 }
func (c *cores) coreWanted() bool { return c.crowded.Load() || c.sharesCore.Load() }

// offerCore yields the core, and returns for how long. If somebody took it, this thread moves to its
// rank's share of the cores, where it meets no other rank of the job. The kernel can take seconds to
// separate two threads that never sleep, and does not do so at all if threads outnumber cores.
func (c *cores) offerCore() (away time.Duration) {
	start := spin.Clock()
	spin.YieldCore()
	away = spin.Clock() - start
	if away >= tune.MinSwitchTime && c.hasShare() && c.mayMove(start) {
		topology.SpreadOut(c.Rank, c.Ranks)
	}
	return away
}

func (c *cores) hasShare() bool {
	return c.Ranks > 1 && uint(c.Rank) < uint(c.Ranks) && c.neighbours.Load() == 0 && !c.crowded.Load()
}

// mayMove reports whether the last move was long enough ago, and then counts this one.
func (c *cores) mayMove(now time.Duration) bool {
	next := c.nextMove.Load()
	return int64(now) >= next && c.nextMove.CompareAndSwap(next, int64(now+tune.MoveEvery))
}

// yieldToPeer is offerCore for a waiter that expects to be alone on its core. It notes whether a
// peer seems to be polling there too. A rank without a share then tries any other core.
func (c *cores) yieldToPeer() {
	// A yield that comes back at once ran nobody, and a long one ran somebody who is not polling.
	away := c.offerCore()
	shares := away > tune.MinSwitchTime && away < 3*tune.YieldAfter
	again := c.sharesCore.Swap(shares)
	// It leaves by chance, since the peer sees the same and must not leave too.
	if shares && again && !c.hasShare() && rand.N(16) == 0 && c.mayMove(spin.Clock()) {
		topology.ChangeCore()
	}
}

// A Backoff paces one busy wait:
//
//	for b := engine.Backoff(); !done(); {
//		if !b.Wait() {
//			return sleepUntilDone()
//		}
//	}
type Backoff struct {
	cores             *cores
	yieldAfter, limit time.Duration
	tries             int           // since the clock was read
	start, now        time.Duration // the first reading since any progress, and the last
	yielding          bool
	mode              Mode
	prolonged         bool // see spinLonger
	keepsCore         bool // see LastOnCore
	forLock           bool // whose holder is in this process, and may need this P as well as this core
}

const (
	// Reading the clock costs about as much as one try, so it is done once in this many.
	triesPerReading = 16
	// A system call counts as this many tries.
	triesPerSyscall = 4
)

// Backoff starts a short wait, for something that usually comes sooner than [Engine.Wait] could be set up.
func (e *Engine) Backoff() Backoff {
	limit := tune.ShortSpinTime
	if e.Crowded() { // each of the others may need a turn on this core
		limit *= time.Duration(2 * e.cores.Ranks)
	}
	return e.cores.backoff(limit)
}

// LastOnCore starts a short wait for a rank whose rivals for the core all wait for the same as it does.
// Yielding would only pass the core around among them.
func (e *Engine) LastOnCore() Backoff {
	b := e.cores.backoff(tune.ShortSpinTime)
	b.yielding, b.keepsCore = false, true
	return b
}

// Pauses returns how often a holder of the lock may pause for one link's next packet. It cannot
// yield, so it gets step 1 alone, as a count that the link's own tight loop can use.
func (e *Engine) Pauses() int {
	if e.cores.coreWanted() || e.cores.sharesP() {
		return 0
	}
	return tune.LinkPauses
}

func (c *cores) backoff(limit time.Duration) Backoff {
	return Backoff{cores: c, yieldAfter: tune.YieldAfter, limit: limit, yielding: c.coreWanted()}
}

// count counts tries, and reports whether the wait is still within its limit.
func (b *Backoff) count(tries int) bool {
	b.tries += tries
	return b.tries < triesPerReading || b.readClock()
}

func (b *Backoff) readClock() bool {
	b.tries = 0
	b.now = spin.Clock()
	if b.start == 0 {
		b.start = b.now
	}
	b.yielding = b.now-b.start >= b.yieldAfter || !b.keepsCore && b.cores.coreWanted()
	return b.now-b.start <= b.limit
}

// Wait passes the time between two tries, and returns false if it is time to give up.
// The lock is not held.
func (b *Backoff) Wait() bool {
	if b.mode == Goroutine && (b.cores.sharesP() || b.forLock && b.yielding) {
		runtime.Gosched()
	}
	switch {
	case !b.yielding:
		spin.Pause()
		return b.count(1)
	case b.cores.crowded.Load() || b.forLock: // so no other core would be better
		spin.YieldCore()
	default:
		b.cores.yieldToPeer()
	}
	return b.count(triesPerSyscall)
}

// earnedSpin is what a rank may spin beyond tune.SpinTime; see tune.SpinShare.
type earnedSpin struct {
	left time.Duration
	used time.Duration // the processor time that has been accounted for, or 0 before the first wait
}

// spinLonger gives a wait that has reached its limit another tune.SpinTime, if that has been earned. It
// is charged the processor time that it uses, which is little while its yields let other ranks compute.
func (e *Engine) spinLonger(b *Backoff) bool {
	if e.cores.sharesP() || e.handovers > 0 { // other goroutines may need the P
		return false
	}
	s, used := &e.earned, spin.ProcessorTime()
	if b.prolonged {
		s.left = max(s.left-(used-s.used), 0)
	} else if s.used != 0 { // the spinning so far earns nothing
		s.left = min(s.left+max(used-s.used-tune.SpinTime*5/4, 0)/time.Duration(tune.SpinShare), tune.MaxEarnedSpin)
	}
	s.used = used
	if s.left <= tune.SpinTime/2 {
		return false
	}
	b.start, b.prolonged = b.now-b.yieldAfter, true
	return true
}

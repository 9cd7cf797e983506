package tune

import "time"

// SpinTime is how long a waiter polls in vain before it sleeps. It outlasts the time that it
// takes to wake a sleeping peer, or two ranks could fall into waking each other for every message.
var SpinTime = local("SPIN_TIME", 400*time.Microsecond, 0, time.Hour)

// A rank that computes earns more spinning: one part in SpinShare of the processor time that it has
// used, up to MaxEarnedSpin. Ranks in step then do not sleep through their differences, and a
// wake-up is a hundredth of any wait that is longer. An idle rank earns nothing.
var (
	SpinShare     = local("SPIN_SHARE", 4, 2, 1<<10)
	MaxEarnedSpin = local("MAX_EARNED_SPIN", 10*time.Millisecond, 0, time.Second)
)

// ShortSpinTime is how long a caller tries for a word in shared memory before it sets up a full
// wait. Among ranks in step, that is nearly always enough.
var ShortSpinTime = local("SHORT_SPIN_TIME", 6*time.Microsecond, 0, time.Millisecond)

// LinkPauses is how often a receive pauses for the next packet of its sender's link before it sets
// up a full wait. That takes a few microseconds, during which it keeps the engine's lock.
var LinkPauses = local("LINK_PAUSES", 128, 0, 1<<12)

// YieldAfter is how long a waiter keeps its core to itself. Later it yields the core between tries,
// in case the peer needs it.
var YieldAfter = local("YIELD_AFTER", 30*time.Microsecond, 0, time.Millisecond)

// YieldPEvery is how often an idle poller yields its P. Go preempts a goroutine after 10 ms, and if
// that catches it in a call to C, the runtime's monitor then wakes fifty times in a row.
var YieldPEvery = local("YIELD_P_EVERY", 8*time.Millisecond, time.Microsecond, time.Hour)

// ThreadTurn is how long one of several waiting C threads polls before it yields its core.
// It outlasts a round trip between distant cores, or each would cost a switch.
var ThreadTurn = local("THREAD_TURN", 3*time.Microsecond, 0, time.Millisecond)

// NetworkThreadTurn takes its place in a wait on a network, from which no reply comes within
// a turn. It lasts for a poll or two.
var NetworkThreadTurn = local("NETWORK_THREAD_TURN", 250*time.Nanosecond, 0, time.Millisecond)

// LockSpinTime is how long a contender for the engine's lock spins and yields. A holder that takes
// longer has lost its core, so the contender then sleeps for LockSleep between attempts.
var (
	LockSpinTime = local("LOCK_SPIN_TIME", 200*time.Microsecond, 0, 10*time.Millisecond)
	LockSleep    = local("LOCK_SLEEP", 10*time.Microsecond, time.Microsecond, time.Millisecond)
)

// MinSwitchTime is the least that switching to another process and back takes. A yield that returns
// sooner has run nobody.
var MinSwitchTime = local("MIN_SWITCH_TIME", 2500*time.Nanosecond, 0, time.Second)

// MoveEvery is how often at most a rank leaves a core that it shares. Each move costs it its caches.
var MoveEvery = local("MOVE_EVERY", time.Millisecond, 0, time.Hour)

// Takeover is how long the program may leave the transports alone before the background goroutine
// polls them, while a transfer is under way or a window is served. Less would interrupt short steps
// of computing, and more would stall transfers.
var Takeover = local("TAKEOVER", time.Millisecond, 10*time.Microsecond, 100*time.Millisecond)

// IdleTakeover is the same at other times. A takeover costs the program some tens of microseconds,
// which this keeps well under a hundredth of its time.
var IdleTakeover = local("IDLE_TAKEOVER", 10*time.Millisecond, 10*time.Microsecond, 100*time.Millisecond)

// QuickHandovers is how many goroutines must wait behind a poller within about Takeover for the
// background goroutine to keep its P, which pays only while they take quick turns.
var QuickHandovers = local("QUICK_HANDOVERS", 32, 0, 1<<30)

// NetworkPollEvery is how many polls of a wait on shared memory go to one poll of the networks,
// which is a system call and would double the latency.
var NetworkPollEvery = local("NETWORK_POLL_EVERY", 16, 1, 1<<10)

// SelfCopyBytes is the most that a rank copies at a time for a message to itself. A longer one goes
// in such pieces without the engine's lock, so that it holds up no other goroutine.
var SelfCopyBytes = local("SELF_COPY_BYTES", 1<<20, 4<<10, 1<<30)

// QuietTests is how many tests and probes in a row C may answer from what the last poll has left,
// before one polls again. That keeps the timers and the failure queries going.
var QuietTests = local("QUIET_TESTS", 64, 0, 1<<16)

package tune

import "time"

// PoolBytes is how much each of a host's ranks adds to their pool of shared memory, which gets its pages
// as they are touched. It holds the flag slots and data buffers of five communicators of them all.
var PoolBytes = local("POOL_BYTES", 2<<20, 0, 1<<30)

// PrefaultBytes is the size from which a new buffer gets its pages in one call. For a smaller one, which
// is likely to have them already, the call would cost more than it saves.
var PrefaultBytes = local("PREFAULT_BYTES", 64<<10, 64<<10, 1<<50)

// Joining two groups, and leaving the job.
var (
	// HandshakeStall is how long a client in the middle of its handshake may keep a port's other
	// clients waiting. The client allows the server twice as long.
	HandshakeStall = local("HANDSHAKE_STALL", 20*time.Second, time.Second, time.Hour)
	// HandshakeGrace is how long an accept goes on with a handshake after its context has ended.
	// A handshake is short, and the client should not lose it to the server's deadline.
	HandshakeGrace = local("HANDSHAKE_GRACE", time.Second, 0, time.Minute)
	// GroupArrival is how long a rank whose context has ended waits for the rest of its group to
	// make a spawn, accept or connect. If all do, the call fails without revoking the communicator.
	GroupArrival = local("GROUP_ARRIVAL", 2*time.Second, 0, time.Hour)
	// SecondaryAbortDelay is how long a rank puts off an abort whose cause is another rank's failure,
	// so that the launcher hears of that one first, and reports the real cause.
	SecondaryAbortDelay = local("SECONDARY_ABORT_DELAY", 200*time.Millisecond, 0, time.Minute)
	// BadArgumentLinger is how long a finalizing rank waits for the others after it has passed a bad
	// argument to a collective call. They may never make that call, or may be stuck in it until
	// this rank has gone.
	BadArgumentLinger = local("BAD_ARGUMENT_LINGER", 2*time.Second, 0, time.Hour)
)

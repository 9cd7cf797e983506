package tune

import "time"

// MismatchProbeDelay is how long a collective waits for a peer before it asks whether that peer
// has called a different one. Ranks are often late by less, and a probe costs a connection.
var MismatchProbeDelay = local("COLL_MISMATCH_PROBE_DELAY", time.Second, 0, time.Hour)

const unlimited = 1 << 40

// The thresholds by which core/coll/choose.go picks an algorithm on messages. Sizes are in bytes.
var (
	// CollHalving is the size from which a reduction is shared out among the ranks. Below it,
	// the extra steps cost more than the saved traffic.
	CollHalving = shared("COLL_HALVING", 64<<10, 0, unlimited)
	// CollScatterRing is the size for each rank from which a broadcast is a scatter and an
	// allgather, in which the root sends each byte twice rather than log(ranks) times.
	CollScatterRing = shared("COLL_SCATTER_RING", 16<<10, 0, unlimited)
	// CollRing is the block size from which an allgather goes round a ring, which needs no packing.
	CollRing = shared("COLL_RING", 128<<10, 0, unlimited)
	// CollChain is the size for each rank from which a scan fills a pipeline down the ranks.
	// The pipeline's parts are 4 to 64 times as long.
	CollChain = shared("COLL_CHAIN", 4<<10, 1, unlimited)
	// CollRelay is the block size up to which an alltoall, gather or scatter takes log(ranks)
	// steps. Forwarding a block then costs less than a message of its own.
	CollRelay = shared("COLL_RELAY", 256, 0, unlimited)
	// CollRelayRanks is the number of ranks from which that saves enough messages.
	CollRelayRanks = shared("COLL_RELAY_RANKS", 12, 0, unlimited)
	// CollLeaderRelay is CollRelay for going through each host's leader, which saves dearer messages.
	CollLeaderRelay = shared("COLL_LEADER_RELAY", 2<<10, 0, unlimited)
	// CollSegment bounds the temporary memory of a reduction, and of a leader in an alltoall.
	CollSegment = shared("COLL_SEGMENT", 4<<20, 256, unlimited)
	// CollWindow is how many peers an exchange has in flight, which bounds unexpected messages.
	CollWindow = shared("COLL_WINDOW", 32, 1, unlimited)
)

// The thresholds of collectives on shared memory.
var (
	// CollShareAfter is the collective at which a communicator gets a shared collective buffer.
	// One that is used less would not earn back the cost of mapping it.
	CollShareAfter = shared("COLL_SHARE_AFTER", 8, 1, unlimited)
	// CollDataBuffer is what a rank can post in one round, in whole cache lines. Two such buffers
	// stay in the second-level cache.
	CollDataBuffer = shared("COLL_DATA_BUFFER", 128<<10, 1024, 1<<30) &^ 63
	// CollSlotExtension is what a rank can post without a data buffer, which it would have to wait
	// for, in a collective where some ranks only send. It holds 4 KiB and a few headers.
	CollSlotExtension = shared("COLL_SLOT_EXTENSION", 4<<10+64, 0, 32<<10) &^ 63
	// CollOwnAhead is how much of an extension is prefetched. Past that, the processor keeps up by itself.
	CollOwnAhead = local("COLL_OWN_AHEAD", 1<<10+64, 0, unlimited)
	// CollTimedCopy is the size from which two ranks may post with non-temporal stores, and time
	// their copies to find out whether they should.
	CollTimedCopy = local("COLL_TIMED_COPY", 8<<10, 1, unlimited)
	// CollTrialPeriod is the number of such copies from one trial to the next.
	CollTrialPeriod = local("COLL_TRIAL_PERIOD", 1024, 0, unlimited)
	// CollFlatReduce is the total of all ranks' operands up to which each rank combines all of
	// them itself, which saves a round.
	CollFlatReduce = shared("COLL_FLAT_REDUCE", 16<<10, 0, unlimited)
	// CollSingleCopy is the block size from which a message, copied once, beats two copies.
	CollSingleCopy = shared("COLL_SINGLE_COPY", 128<<10, 0, unlimited)
	// CollPairSingleCopy is the same for two ranks that both send, and so swap their data buffers.
	CollPairSingleCopy = shared("COLL_PAIR_SINGLE_COPY", 512<<10, 0, unlimited)
	// CollOneWaySingleCopy is the same if one of two ranks only sends. Its core is then free to
	// share in the copying of a message.
	CollOneWaySingleCopy = shared("COLL_ONE_WAY_SINGLE_COPY", 64<<10, 0, unlimited)
	// CollFlatRanks is the most ranks that all read each other's flags. On more, the traffic
	// grows too fast, and rank 0 collects the flags.
	CollFlatRanks = shared("COLL_FLAT_RANKS", 16, 1, unlimited)
	// CollOwnBlockFirst is the size up to which a gather copies a rank's own block while it waits for
	// the others' flags. Copying a longer one then was measured to slow cores that share a cache.
	CollOwnBlockFirst = local("COLL_OWN_BLOCK_FIRST", 16<<10, 0, unlimited)
	// CollNonTemporal is the total of all ranks' results from which they bypass the caches, which
	// could not hold them.
	CollNonTemporal = local("COLL_NON_TEMPORAL", 16<<20, 0, unlimited)
	// CollBuffers bounds a process's shared collective buffers, each of which is a mapping.
	CollBuffers = local("COLL_BUFFERS", 1024, 0, unlimited)
	// CollDataBudget bounds the bytes of its own data buffers in them.
	CollDataBudget = local("COLL_DATA_BUDGET", 8<<20, 0, unlimited)
)

var (
	// CollInline is the size up to which the caller of a nonblocking collective may run it
	// itself. A longer one is worth overlapping with the program.
	CollInline = local("COLL_INLINE", 1<<20, 0, unlimited)
	// CollOverlap takes its place if each rank has a core to spare.
	CollOverlap = local("COLL_OVERLAP", 256<<10, 0, unlimited)
	// CollArrival is how long a caller that waits for a longer one looks for the other ranks, before
	// it leaves the collective to a goroutine. Ranks leave a long collective about so far apart.
	CollArrival = local("COLL_ARRIVAL", 200*time.Microsecond, 0, time.Second)
	// CollTempLimit is the most temporary memory that is kept for the next collective. Memory
	// in steady use is never collected, so it must not follow a rare large need.
	CollTempLimit = local("COLL_TEMP_LIMIT", 16<<20, 0, unlimited)
)

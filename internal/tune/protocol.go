package tune

import "time"

// The matcher.
var (
	// MatchScan is the longest queue that is scanned. A longer one is quicker to search through a hash index.
	MatchScan = local("MATCH_SCAN", 16, 1, 1<<20)
	// MatchGaps is how many removed entries a long queue may keep beyond a quarter of its length.
	// More of them make compaction rarer, and cost 32 bytes each.
	MatchGaps = local("MATCH_GAPS", 4096, 0, 1<<24)
	// MatchKept is for how many entries an emptied queue keeps its storage. What it drops stays
	// resident until a collection, and so would add to the memory of the next flood.
	MatchKept = local("MATCH_KEPT", 1<<18, 0, 1<<30)
)

// Flow control.
var (
	// CreditPool is how much a rank stores for receives that it has not posted, from all peers
	// together. Programs that send before they receive rely on it, and it is half of the 64 MiB that a
	// flood may cost a receiver.
	CreditPool = local("CREDIT_POOL", 32<<20, 8<<20, 1<<40)
	// CreditWindows is the sum of the peers' windows past which none grows, or starts above the least.
	CreditWindows = local("CREDIT_WINDOWS", 8<<20, 0, 8<<20)
	// CreditMinWindow is the least window, which lets a few full packets be under way.
	CreditMinWindow = local("CREDIT_MIN_WINDOW", 32<<10, 16<<10, 1<<20)
	// MaxPrefetches bounds the CTSs for unexpected messages that are queued for one peer or
	// unanswered, as they take memory too.
	MaxPrefetches = local("MAX_PREFETCHES", 1024, 1, 1<<20)
	// DeferredSignatures is for how many types a connection's deferred messages can share a header.
	// Programs flood with few, while each collective has a signature of its own.
	DeferredSignatures = local("DEFERRED_SIGNATURES", 64, 1, 1<<20)
	// StorageSlack is how much storage for unexpected messages may lie idle however much is in use,
	// and how much of it may be dropped before a collection is started.
	StorageSlack = local("STORAGE_SLACK", 2<<20, 0, 1<<40)
	// StorageCollectWait is how long a flood waits for the last such collection. One that takes longer
	// has a heap beside which this garbage is little.
	StorageCollectWait = local("STORAGE_COLLECT_WAIT", 20*time.Millisecond, 0, time.Second)
)

// The protocols.
var (
	// DataPacketsPerPoll is how many packets of rendezvous data go to one peer between polls. Few keep
	// the packing and the unpacking of an exchange in step.
	DataPacketsPerPoll = local("DATA_PACKETS_PER_POLL", 4, 1, 1<<20)
	// MaxDataInRTS is the longest synchronous send whose data goes with its RTS, in the hope of a posted
	// receive. That saves a trip, beside which a longer copy in vain would count.
	MaxDataInRTS = local("MAX_DATA_IN_RTS", 4<<10, 0, 4<<10)
	// SelfQueueBytes is how much a rank can send to itself between two polls. A quarter of it is the eager limit.
	SelfQueueBytes = local("SELF_QUEUE_BYTES", 128<<10, 32<<10, 1<<20)
	// RecvGrace is how long a matched receive may go on after its context has ended, before its
	// communicator is revoked. It gets a second more for each RecvGraceRate bytes, since a message
	// that is merely long should not cost a communicator its life.
	RecvGrace     = local("RECV_GRACE", 500*time.Millisecond, 0, time.Hour)
	RecvGraceRate = local("RECV_GRACE_RATE", 50<<20, 1<<10, 1<<40)
	// ProbesPerQuery is after how many probes in vain the possible senders are asked whether they are
	// still there. A program that keeps probing is waiting, though no operation of its own grows old.
	ProbesPerQuery = local("PROBES_PER_QUERY", 1<<14, 1, 1<<30)
)

// Long messages on shared memory; see ch4/copying.go.
var (
	// A message longer than MinLongEager goes in pieces, LongEagerPieces of them unless that makes them too
	// short or too long, and up to MaxLongEager without a handshake. That is half of a large ring.
	MinLongEager    = local("MIN_LONG_EAGER", 8<<10, 4<<10, 1<<20)
	MaxLongEager    = local("MAX_LONG_EAGER", 128<<10, 0, 512<<10)
	MinPiece        = local("MIN_PIECE", 8<<10, 1<<10, 1<<20) &^ 63
	LongEagerPieces = local("LONG_EAGER_PIECES", 4, 1, 128)
	// MaxPipelined is the longest contiguous message that may go through the ring. A longer one is
	// soon on huge pages, where a direct transfer wins, and a trial would cost it much.
	MaxPipelined = local("MAX_PIPELINED", 2<<20, 0, 1<<40)
	// MinCarried is the size from which huge pages can make a direct transfer the quicker.
	MinCarried = local("MIN_CARRIED", 64<<10, 1, 1<<40)
	// DirectOverhead is the time that the two cores together spend on a direct transfer beside its copies.
	DirectOverhead = local("DIRECT_OVERHEAD", 2*time.Microsecond, 0, time.Millisecond)
	// A cycle of measuring lasts for at least CopyCycleTime, and for CopyCycleBytes and CopyCycleMessages
	// after its trials. The trials are then about a hundredth of a busy rank's time.
	CopyCycleTime     = local("COPY_CYCLE_TIME", 10*time.Millisecond, 0, time.Hour)
	CopyCycleBytes    = local("COPY_CYCLE_BYTES", 16<<20, 0, 1<<40)
	CopyCycleMessages = local("COPY_CYCLE_MESSAGES", 32, 0, 1<<20)
)

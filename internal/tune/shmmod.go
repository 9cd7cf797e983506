package tune

import "time"

// The rings of shared memory.
var (
	// ShmMaxPacket is the longest body of a packet, in bytes. Above it, one copy by both processes
	// beats two copies through a ring. A small ring allows less.
	ShmMaxPacket = shared("SHM_MAX_PACKET", 16<<10, 8<<10, 64<<10)
	// ShmLargeRings is how many of a rank's peers get 452 KiB rings, and ShmMediumRings how many more get
	// 84 KiB. The rest get 40 KiB, which bounds the memory of a job in which all talk to all.
	ShmLargeRings  = local("SHM_LARGE_RINGS", 4, 0, 1<<20)
	ShmMediumRings = local("SHM_MEDIUM_RINGS", 12, 0, 1<<20)
	// ShmMinShuttled is the shortest body, in bytes, that goes in a shuttle. The lines of a shorter one are
	// taken back ahead of time.
	ShmMinShuttled = local("SHM_MIN_SHUTTLED", 4<<10, 64, 1<<20)
	// ShmDeliverBatch bounds the packets that one poll takes from one ring, so that others get their turn.
	ShmDeliverBatch = local("SHM_DELIVER_BATCH", 64, 1, 1<<16)
	// ShmBurstPrefetch is how many cells ahead a sender prefetches in a burst, where a cell 8 ahead is lost again
	// to the reader's own prefetching. ShmReplyPrefetch is the same for a reply, where 4 makes a round trip
	// between distant cores a third slower.
	ShmBurstPrefetch = local("SHM_BURST_PREFETCH", 4, 1, 32)
	ShmReplyPrefetch = local("SHM_REPLY_PREFETCH", 8, 1, 32)
	// ShmIdlePolls is for how many polls a ring must stay empty to be left to the doorbell.
	ShmIdlePolls = local("SHM_IDLE_POLLS", 4096, 1, 1<<30)
	// ShmAlwaysPolled is how many rings are so cheap to poll that none is left to the doorbell.
	ShmAlwaysPolled = local("SHM_ALWAYS_POLLED", 4, 0, 1<<20)
)

// Copies between address spaces.
var (
	// ShmMaxChunk is the most that one system call copies of one message, in bytes. The call is raw,
	// so a longer one would hold up the garbage collector.
	ShmMaxChunk = local("SHM_MAX_CHUNK", 1<<20, 4<<10, 64<<20)
	// ShmBatchBytes is up to how many bytes small chunks share a system call, which costs as much as copying 32 KiB.
	ShmBatchBytes = local("SHM_BATCH_BYTES", 256<<10, 1, 64<<20)
	// ShmBusyTransfers is with how many transfers under way the two processes take short ones in turn
	// instead of halving each, since the kernel pins every chunk by itself.
	ShmBusyTransfers = local("SHM_BUSY_TRANSFERS", 4, 0, 1<<10)
	// ShmAliveCheck is for how long a peer's pid is trusted to be still its own. Asking before every
	// chunk would cost a third of a small transfer. The upper bound keeps it far shorter than reusing a pid takes.
	ShmAliveCheck = local("SHM_ALIVE_CHECK", time.Millisecond, 0, 10*time.Millisecond)
	// ShmDrainInterval is how often to look whether the peer of a closed link has finished its last copy, or died.
	ShmDrainInterval = local("SHM_DRAIN_INTERVAL", time.Millisecond, 10*time.Microsecond, time.Second)
	// HugePageTraffic is how many bytes must be transferred through 2 MiB of memory before that is turned
	// into a huge page. Pinning its small pages has by then cost about as much as the collapse will.
	HugePageTraffic = local("HUGE_PAGE_TRAFFIC", 6<<20, 1, 1<<50)
	// HugePageSlack says that one part in so many of a huge page may be memory that the program has never
	// touched. Beyond that, a process may fill in as large a part of its resident memory, or one huge page.
	HugePageSlack = local("HUGE_PAGE_SLACK", 64, 2, 1<<21)
)

// Allocation.
var (
	// MaxSharedBlocks bounds the buffers that mpi.Alloc has given out. Each is a mapping, and this
	// leaves most of the kernel's 65,530 to the rest of the process.
	MaxSharedBlocks = local("MAX_SHARED_BLOCKS", 1<<14, 1<<6, 1<<20)
	// LargeAllocation is the least, in bytes, for which it is worth reading how much memory is left.
	LargeAllocation = local("LARGE_ALLOCATION", 4<<20, 64<<10, 1<<30)
)

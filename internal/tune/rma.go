package tune

import "time"

var (
	// RMAMaxPending is how many active-message accesses to one target may be in flight before the
	// origin waits for them. It bounds the memory of a long epoch, and is enough to fill many packets.
	RMAMaxPending = local("RMA_MAX_PENDING", 128, 1, 1<<20)

	// RMAPieceBytes is the size of the pieces in which a long accumulate travels. The target stages
	// one piece at a time, and this much stays in its second-level cache. A piece must be longer
	// than a request, which carries short operands itself.
	RMAPieceBytes = local("RMA_PIECE_BYTES", 256<<10, 64<<10, 1<<30)

	// RMALockWatchdog is how often a target checks that the holders of a contended lock are alive.
	// It bounds how long a waiter takes to learn of a holder's death.
	RMALockWatchdog = local("RMA_LOCK_WATCHDOG", 100*time.Millisecond, time.Millisecond, time.Hour)

	// RMAMaxInboxes is how many windows of a rank may have an inbox at a time. Each adds a load to every poll.
	RMAMaxInboxes = local("RMA_MAX_INBOXES", 16, 0, 1<<10)

	// RMAInboxPauses is how often an origin pauses for the target to take a put or a get from its inbox.
	// That is about as long as the system call takes which does without the target.
	RMAInboxPauses = local("RMA_INBOX_PAUSES", 64, 0, 1<<12)

	// RMABurstAccesses is how many accesses of up to RMABurstBytes may each wait at an inbox between
	// two flushes. Later ones overlap as messages, which cost the flush as much as this many waits.
	RMABurstAccesses = local("RMA_BURST_ACCESSES", 4, 0, 1<<30)
	// RMABurstBytes is the size above which a message is no cheaper than that wait.
	RMABurstBytes = local("RMA_BURST_BYTES", 8<<10, 0, 1<<30)

	// RMAJointCopyMin is the size from which a put or a get goes as a message if its target is polling,
	// since both processes then copy.
	RMAJointCopyMin = local("RMA_JOINT_COPY_MIN", 256<<10, 0, 1<<40)
	// RMAJointCopyMax is the size from which that gains nothing, as both wait for main memory.
	RMAJointCopyMax = local("RMA_JOINT_COPY_MAX", 12<<20, 0, 1<<40)

	// RMADirectRunBytes is how long the runs of a target datatype must be on average for the origin to
	// copy them through the kernel. Each takes a system call, which costs as much as packing this many bytes.
	RMADirectRunBytes = local("RMA_DIRECT_RUN_BYTES", 4<<10, 1, 1<<40)

	// RMAHeadroomBytes is the size of a window from which its ranks first check that their host has
	// the memory. The check reads several files and takes a collective, which a small window is spared.
	RMAHeadroomBytes = shared("RMA_HEADROOM_BYTES", 4<<20, 0, 1<<40)
)

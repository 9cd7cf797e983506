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

	// RMACachedCopyBytes is the size of the steps in which a put or a get is copied. From a mebibyte
	// on, Go's copy bypasses the cache, although the program is about to use the data.
	RMACachedCopyBytes = local("RMA_CACHED_COPY_BYTES", 512<<10, 1, 1<<30)

	// RMAUncachedCopyBytes is the size from which a put or a get is one copy again, because the data
	// would not stay in the cache anyway.
	RMAUncachedCopyBytes = local("RMA_UNCACHED_COPY_BYTES", 16<<20, 0, 1<<40)

	// RMAHeadroomBytes is the size of a window from which its ranks first check that their host has
	// the memory. The check reads several files and takes a collective, which a small window is spared.
	RMAHeadroomBytes = shared("RMA_HEADROOM_BYTES", 4<<20, 0, 1<<40)
)

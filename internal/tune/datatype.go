package tune

var (
	// CopyNonTemporal is the size from which a copy within a process bypasses the caches, which could
	// not hold both its sides.
	CopyNonTemporal = local("COPY_NON_TEMPORAL", 12<<20, 0, 1<<40)
	// PackNonTemporalMin is the least fragment, in bytes, that a packer may write past the caches.
	// The fence after such stores would cost a shorter one more than they save.
	PackNonTemporalMin = local("PACK_NON_TEMPORAL_MIN", 4<<10, 1, 1<<30)
	// PackTrialPeriod is after how many fragments a packer times both kinds of store again. The
	// two trials take 768 KiB, half of which go the slower way.
	PackTrialPeriod = local("PACK_TRIAL_PERIOD", 2048, 64, 1<<30)
)

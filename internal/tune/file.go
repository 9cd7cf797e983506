package tune

import "time"

var (
	// FileBlockBytes is how much of a file is staged at a time, by data sieving and by each aggregator
	// of two-phase I/O. It is a common stripe size, and a few blocks still fit the processor's caches.
	FileBlockBytes = shared("FILE_BLOCK_BYTES", 1<<20, 4<<10, 1<<30)

	// FileAggregators is the most ranks that access the file in two-phase I/O. Each rank has messages
	// in flight to all of them in every round.
	FileAggregators = shared("FILE_AGGREGATORS", 16, 1, 1<<16)

	// FileLongPieceBytes is the mean length from which the pieces of a collective access gain nothing by
	// going through an aggregator.
	FileLongPieceBytes = shared("FILE_LONG_PIECE_BYTES", 64<<10, 0, 1<<40)

	// FileMaxSparseness is how many times longer than its data the span of two-phase I/O may be. The
	// rounds cover the gaps too.
	FileMaxSparseness = shared("FILE_MAX_SPARSENESS", 16, 1, 1<<20)

	// FileMaxOverread is how many times their data the ranks of one host read, gaps and all, before they
	// use two-phase I/O. Sending a byte costs about as much as reading so many from the page cache.
	FileMaxOverread = shared("FILE_MAX_OVERREAD", 2, 0, 1<<10)

	// FileMinPieces is the number of pieces, for each rank, from which data sieving or two-phase I/O
	// costs less than a system call for each piece.
	FileMinPieces = shared("FILE_MIN_PIECES", 4, 1, 1<<20)

	// FileSieveGapBytes is the longest mean gap that data sieving reads. Copying so much costs as much
	// as the system call that it saves.
	FileSieveGapBytes = local("FILE_SIEVE_GAP_BYTES", 8<<10, 0, 1<<30)

	// FileVectorPieces is the number of evenly spaced pieces that pays for describing them to the
	// packing kernels.
	FileVectorPieces = local("FILE_VECTOR_PIECES", 48, 1, 1<<30)

	// FilePreallocateBytes is how much space one system call reserves. A signal may undo a whole call,
	// so small steps keep a program moving while a profiler interrupts it.
	FilePreallocateBytes = local("FILE_PREALLOCATE_BYTES", 64<<20, 1, 1<<40)

	// FileRetryMin is the first pause between attempts at a contended lock or a leased file. It is
	// about the time of a cached write.
	FileRetryMin = local("FILE_RETRY_MIN", 20*time.Microsecond, time.Microsecond, 10*time.Millisecond)

	// FileRetryMax is what those pauses grow to. It is about the time of a slow server's answer.
	FileRetryMax = local("FILE_RETRY_MAX", 20*time.Millisecond, time.Microsecond, time.Second)
)

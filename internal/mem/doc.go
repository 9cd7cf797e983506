// Package mem holds what is unsafe about memory: reinterpreting it (pointer.go), ordering and
// prefetching accesses to it between processes (cache.go, release_*.go), and what rests on the
// internals of Go (runtime.go, sleep_linux.go).
//
// Outside it, unsafe is imported only where Go meets C, assembly or a raw system call. The test in
// tests/structure holds the list of those files.
//
// # What is assumed of Go
//
// Go promises none of the following. Each has a test in this package, named after it, which checks
// the behaviour itself. If one fails with a new release of Go, the code named here has to change.
//
// Of the collector:
//   - HeapDoesNotMove. An object on the heap keeps its address. Peers copy to and from such
//     addresses (shmmod/peer.go), and the C library hands them to C. See [Address].
//   - CollectorLeavesBytesAlone. The collector neither reads nor writes a live slice of bytes, so
//     other pages can be mapped over it (shmmod/heap.go).
//   - HeapGrowsByArenas. The heap takes addresses [ArenaBytes] at a time, so a trial mapping tells
//     whether an allocation would end the process (shmmod/heap.go).
//
// Of stacks:
//   - StackPointersAreAdjusted. A pointer that escape analysis has lost sight of still follows its
//     variable when the stack moves. See [NoEscape].
//   - OneLargeFrameGrowsTheStack. See [GrowStack].
//   - LibraryDefaults. The linker's -X runtime.godebugDefault sets the defaults of GODEBUG, by which
//     install.mk keeps the C library's stacks from shrinking, its runtime from sending signals to
//     the program's threads, and small addresses from being taken for corruption.
//
// Of the scheduler:
//   - RawSyscallKeepsItsP. No other goroutine gets the P meanwhile. See [RawSleeper]; copies between
//     address spaces, tcp's data path and spin.YieldCore make raw calls for the same reason.
//   - PreemptionEndsARawSleep. So such a sleep cannot hold up a collection.
//   - NetpollerWaitsForAnEpollSet. A goroutine can sleep on a nested epoll set as on a socket, and
//     a deadline in the past wakes it (ch4/progress).
//
// Of the compiler:
//   - PlainStoresRelease. On amd64, stores are emitted in the program's order, and an atomic.Uint64
//     is nothing but its value. See [StoreRelease].
//   - AtomicLoadIsACompilerBarrier. No plain load is moved across one. See [LoadFence].
//   - InterfaceStartsWithItsType. See [TypeID].
//   - ClosuresLieOutsideTheExecutable. See [IsClosure].
//   - HotFunctionsAreInlined. The helpers here, the reduction loops and a contiguous pack cost no call.
//
// Of text that the runtime writes:
//   - FunctionNames. The explanation of a hang takes the names in a stack apart (internal/explain).
//   - GoroutineProfile. Package mpitest finds each rank's stacks in one by their labels.
//
// A few more hold only within a C program, and tests/abi checks them there. Go starts its threads
// through pthread_create, its monitor second, and unblocks certain signals on them (cabi/threads.c).
// A C thread keeps the same goroutine, and so the same stack, from one call to the next. And between
// entersyscall and exitsyscall, nothing needs that goroutine's thread or moves its stack (cabi/internal/door).
package mem

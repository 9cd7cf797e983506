package session

import (
	"os"
	"runtime"
	"sync"

	"github.com/methane/methane/internal/topology"
)

// procs is all that changes GOMAXPROCS. Go's default goes by the process's own cores, which is one P for
// a rank that is bound, and a P on every core for each of many that are not.
var procs = struct {
	sync.Mutex
	chosen int // by Go or here; any other value is the program's
	needed int // by the threads that call from C
}{chosen: runtime.GOMAXPROCS(0)}

// fitProcs gives a rank with the given share of the cores what mpiexec would, unless mpiexec,
// the user or the program has chosen.
func fitProcs(share int) {
	procs.Lock()
	defer procs.Unlock()
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) == procs.chosen {
		setProcs(max(topology.Procs(share), procs.needed))
	}
}

// KeepProcs makes sure of a P for each of so many threads that call from C. Such a thread keeps its P
// while it waits in MPI, and for a while after it has returned. So do the library's own threads in
// their system calls, for as long as Go's monitor sleeps (cabi/threads.c), and the spare Ps are for those.
func KeepProcs(threads int) {
	const spare, step, most = 4, 8, 1024
	procs.Lock()
	defer procs.Unlock()
	procs.needed = min(threads+spare, most)
	if procs.needed > runtime.GOMAXPROCS(0) && threads < most {
		setProcs(procs.needed + min(threads-1, step))
	}
}

func setProcs(n int) {
	if n != runtime.GOMAXPROCS(0) { // setting it would stop Go from following a change of the quota
		runtime.GOMAXPROCS(n)
	}
	procs.chosen = n
}

package session

import (
	"runtime"
	"testing"
)

func TestProcsFollowTheShareAndTheThreads(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	defer setProcs(runtime.GOMAXPROCS(0))
	defer func() { procs.needed = 0 }()
	for _, c := range []struct{ before, threads, share, want int }{
		{1, 0, 1, 2}, {16, 0, 0, 2}, {16, 0, 4, 4}, {16, 5, 1, 9}, {1, 1, 8, 8},
	} {
		setProcs(c.before)
		if c.threads > 0 {
			KeepProcs(c.threads)
		}
		fitProcs(c.share)
		if got := runtime.GOMAXPROCS(0); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

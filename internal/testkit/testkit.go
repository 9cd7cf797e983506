// Package testkit has what the project's tests share: ways to run ranks and jobs inside
// the test's process, and to see that nothing is left behind.
package testkit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/netmod"
)

// Deadline bounds every wait in a test.
const Deadline = 90 * time.Second

// Context returns the test's context, with the deadline.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Deadline)
	t.Cleanup(cancel)
	return ctx
}

// OnSharedMemory reports whether the environment leaves on-host traffic to shared memory.
func OnSharedMemory() bool { return os.Getenv("METHANE_SHM") != "0" }

// Soaking reports whether the long runs have been asked for.
func Soaking() bool { return os.Getenv("METHANE_SOAK") != "" }

// Repeats returns how often to repeat a cycle: full times when soaking on shared memory.
func Repeats(full int) int {
	switch {
	case Soaking() && OnSharedMemory():
		return full
	case testing.Short():
		return 4
	}
	return 20
}

// Job opens a job of n ranks in this process, and returns their worlds. A network, if
// given, carries all their traffic. Sessions that are still open close with the test.
func Job(t testing.TB, n int, network *netmod.Driver) []*mpi.Comm {
	t.Helper()
	return open(t, n, session.Fixture{Network: network})
}

// Cluster is like Job, for ranks that behave as if they were on the given hosts: they
// share memory within a host, and use the network between hosts.
func Cluster(t testing.TB, hosts []int, network *netmod.Driver) []*mpi.Comm {
	t.Helper()
	return open(t, len(hosts), session.Fixture{Network: network, Hosts: hosts})
}

func open(t testing.TB, n int, fixture session.Fixture) []*mpi.Comm {
	t.Helper()
	ctx, worlds := Context(t), make([]*mpi.Comm, n)
	Each(t, pmi.Local(n), func(rank int, job pmi.Job) error {
		fixture := fixture
		fixture.Job = job
		s, err := mpi.Open(session.WithFixture(ctx, fixture), nil)
		if err == nil {
			worlds[rank] = s.World()
		}
		return err
	})
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Deadline)
		defer cancel()
		Each(t, worlds, func(_ int, c *mpi.Comm) error { return c.Session().Close(ctx) })
	})
	return worlds
}

// Each calls f for all items at once, and fails the test on their errors.
func Each[T any](t testing.TB, items []T, f func(i int, item T) error) {
	t.Helper()
	errs := make([]error, len(items))
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() {
			if err := f(i, item); err != nil {
				errs[i] = fmt.Errorf("%d: %w", i, err)
			}
		})
	}
	all.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Must returns the value of a call that cannot fail in a sound test.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Holdings is what a process could leak.
type Holdings struct {
	ch4.Census
	Descriptors, Goroutines, Mappings int
}

// Held returns what this process holds now.
func Held() Holdings {
	fds, _ := os.ReadDir("/proc/self/fd")
	maps, _ := os.ReadFile("/proc/self/maps")
	mappings := strings.Count(string(maps), "memfd:methane")
	return Holdings{ch4.TakeCensus(), len(fds), runtime.NumGoroutine(), mappings}
}

func (h Holdings) counts() []int {
	return []int{
		h.Devices, h.Tables, h.Connections, h.Comms, h.Requests,
		h.Descriptors, h.Goroutines, h.Mappings,
	}
}

// Settle waits until this process holds no more than it did.
func Settle(before Holdings) error {
	var now Holdings
	if Eventually(func() bool {
		now = Held()
		return slices.EqualFunc(now.counts(), before.counts(), func(n, most int) bool { return n <= most })
	}) {
		return nil
	}
	var stacks strings.Builder
	err := pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return errors.Join(err, fmt.Errorf("held %+v, and before %+v\n%s", now, before, &stacks))
}

// Eventually reports whether a condition came to hold in good time.
func Eventually(holds func() bool) bool {
	deadline := time.Now().Add(Deadline / 3)
	for pause := 50 * time.Microsecond; !holds(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Within reports whether a condition came to hold within a promised time. It counts naps
// and not the clock, so time in which the machine runs nothing of the test's is not charged.
func Within(limit time.Duration, holds func() bool) bool {
	const nap = 10 * time.Millisecond
	for ; !holds(); limit -= nap {
		if limit <= 0 {
			return false
		}
		time.Sleep(nap)
	}
	return true
}

// Pattern returns n bytes that differ from place to place, and with the seed.
func Pattern(n, seed int) []byte {
	data := make([]byte, n)
	const period = 8191 // a prime, so that no misplaced page or packet can look right
	for i := range min(n, period) {
		data[i] = byte(i*7 + i>>8 + seed*13 + seed>>8)
	}
	for filled := period; filled < n; filled *= 2 {
		copy(data[filled:], data[:filled])
	}
	return data
}

// Talk sends a message from every rank to every rank that it can address, all at once.
func Talk(ctx context.Context, c *mpi.Comm, size int) error {
	peers := cmp.Or(c.RemoteSize(), c.Size())
	var reqs []mpi.Request
	in := make([][]byte, peers)
	for peer := range in {
		in[peer] = make([]byte, size)
		reqs = append(reqs, mpi.Isend(c, Pattern(size, 100*c.Rank()+peer), peer, 9))
		reqs = append(reqs, mpi.Irecv(c, in[peer], peer, 9))
	}
	if err := mpi.WaitAll(ctx, reqs, nil); err != nil {
		return err
	}
	for peer := range in {
		if !bytes.Equal(in[peer], Pattern(size, 100*peer+c.Rank())) {
			return fmt.Errorf("wrong data from rank %d on %s", peer, c.Name())
		}
	}
	return nil
}

package mpiexec

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

type traceEvent struct {
	Name, Ph string
	Ts, Dur  float64
	Pid      int
	Args     map[string]any
}

func readTrace(t *testing.T, text string) (events []traceEvent) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &events); err != nil {
		t.Fatalf("%v in:\n%.2000s", err, text)
	}
	return events
}

const rounds = 1500 // more than a rank keeps

var busy = mpiRole("busy", func(ctx context.Context, world *mpi.Comm, _ []string) error {
	other, buf := 1-world.Rank(), make([]byte, 8)
	for range rounds {
		if world.Rank() == 0 {
			check(mpi.Send(ctx, world, buf[:3], other, 5))
		} else {
			check(receive(ctx, world, mpi.AnySource, mpi.AnyTag))
		}
	}
	check(mpi.WaitAll(ctx, []mpi.Request{mpi.Irecv(world, buf[:4], other, 0), mpi.Isend(world, buf[4:], other, 0)}, nil))
	must(mpi.AllreduceValue(ctx, world, 1.0, mpi.Sum))
	check(mpi.Bcast(ctx, world, buf[:5], 0))
	barrier := must(world.Dup(ctx)).Ibarrier()
	_, err := barrier.Wait(ctx)
	return err
})

func TestTraceAndStatsHaveEveryCallOnce(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		file, transport, shared := filepath.Join(t.TempDir(), "trace"), "shm", "1"
		if hosts != "" {
			transport, shared = "tcp", "0"
		}
		o := launcher(t, with(hosts+"-genv METHANE_NETMOD tcp -genv METHANE_SHM "+shared+" -stats -trace "+file, ranks(2, busy))).finish()
		stats := `call count bytes waiting longest
Allreduce 2 16 T T on rank R
Bcast 2 5 T T on rank R
Dup 2 0 T T on rank R
Ibarrier 2 0 - -
Irecv 2 8 - -
Isend 2 8 - -
Recv 1500 4500 T T on rank R
Send 1500 4500 T T on rank R
Wait 2 0 T T on rank R
WaitAll 2 0 T T on rank R
` + transport + ": 1 connection among ranks 0-1\n"
		if o.code != 0 || steady(o.stderr) != stats {
			t.Errorf("%v\nwant:\n%s", o, stats)
		}

		got, sent, received := map[string]int{}, 0.0, 0.0
		for _, e := range readTrace(t, string(must(os.ReadFile(file)))) {
			if e.Pid == 2 && e.Ph != "B" && e.Ph != "M" {
				got[fmt.Sprint(e.Name, " ", e.Args)]++
			}
			if e.Name == "Send" && e.Ph != "E" {
				sent = max(sent, e.Ts)
			} else if e.Name == "Recv" {
				received = max(received, e.Ts+e.Dur)
			}
		}
		want := map[string]int{
			"Recv map[bytes:3 comm:world peer:0 tag:5]":  rounds,
			"Irecv map[bytes:4 comm:world peer:0 tag:0]": 1,
			"Isend map[bytes:4 comm:world peer:0 tag:0]": 1,
			"WaitAll map[]":                     1,
			"Allreduce map[bytes:8 comm:world]": 1,
			"Bcast map[comm:world]":             1,
			"Dup map[comm:world]":               1,
			"Ibarrier map[comm:world/dup]":      1,
			"Wait map[comm:world/dup]":          1,
			"exited with code 0 map[]":          1,
		}
		if !maps.Equal(got, want) {
			t.Errorf("rank 1 has %v, want %v", got, want)
		}
		const clockError = 1000 // microseconds
		if received < sent-clockError {
			t.Errorf("the last message was sent at %v, and received at %v", sent, received)
		}
	})
}

func TestTraceOfAKilledJobShowsTheCallsUnderWay(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "trace")
	r := launcher(t, with("-trace "+file, ranks(2, ring))).start()
	r.awaitPIDs(1)
	testkit.Eventually(func() bool {
		text := string(must(os.ReadFile(file)))
		return strings.Count(text, "Ssend") == 2 && json.Valid([]byte(text))
	})
	check(r.Process.Signal(unix.SIGKILL))
	r.finish()
	waiting := map[int]any{}
	for _, e := range readTrace(t, string(must(os.ReadFile(file)))) {
		if e.Name == "Ssend" && e.Ph == "B" {
			waiting[e.Pid-1] = e.Args["peer"]
		}
	}
	if want := map[int]any{0: 1.0, 1: 0.0}; !maps.Equal(waiting, want) {
		t.Errorf("the ranks wait for %v, want %v", waiting, want)
	}
}

func TestTraceMayGoToAPipe(t *testing.T) {
	t.Parallel()
	if o := launcher(t, with("-trace /dev/stdout -n 2", []string{"true"})).finish(); o.code != 0 || len(readTrace(t, o.stdout)) != 4 {
		t.Error(o)
	}
}

func TestBadTraceFiles(t *testing.T) {
	t.Parallel()
	script := writeFile(t, "#!/bin/sh\n")
	check(os.Chmod(script, 0o700))
	launcher(t, []string{"-trace", script, "true"}).failWith(exitUsage, "is a program")
	launcher(t, []string{"-trace", "-n", "2", "true"}).failWith(exitUsage, "name of a file")
	launcher(t, []string{"-trace", script + "/x", "true"}).failWith(exitUsage, "not a directory")
	launcher(t, []string{"-trace", "/dev/full", "true"}).failWith(1, "incomplete", "no space")
}

package mpitest

import (
	"context"
	"fmt"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/explain"
)

// A watchedJob can say what the ranks of a [Run] are doing.
type watchedJob []watchedRank

type watchedRank struct {
	device atomic.Pointer[ch4.Device]
	ended  atomic.Bool
}

// label tells a rank's goroutines from the others of the process.
func (r *watchedRank) label() string { return fmt.Sprintf("%p", r) }

// watch runs a rank.
func (r *watchedRank) watch(run func()) {
	defer r.ended.Store(true)
	pprof.Do(context.Background(), pprof.Labels("mpitest", r.label()), func(context.Context) { run() })
}

func (job watchedJob) explain() string {
	var profile, text strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes everything
	ranks := make([]explain.Rank, len(job))
	for i := range job {
		r := &ranks[i]
		r.Rank = i
		if job[i].ended.Load() {
			r.Absence = explain.Finalized
			continue
		}
		if device := job[i].device.Load(); device != nil {
			device.Inspect(&r.State)
		}
		r.AddStacks(labelledStacks(profile.String(), job[i].label()))
	}
	for _, line := range explain.Describe(ranks) {
		fmt.Fprintln(&text, "mpitest:", line)
	}
	return text.String()
}

// labelledStacks reads a profile whose entries start "1 @ 0x43 0x44\n# labels: {...}".
func labelledStacks(profile, label string) (stacks [][]uintptr) {
	for entry := range strings.SplitSeq(profile, "\n\n") {
		_, entry, _ = strings.Cut(entry, " @ ")
		addresses, rest, _ := strings.Cut(entry, "\n")
		if !strings.Contains(rest, strconv.Quote(label)) {
			continue
		}
		var stack []uintptr
		for address := range strings.FieldsSeq(addresses) {
			pc, _ := strconv.ParseUint(address, 0, 64) // the runtime wrote it
			stack = append(stack, uintptr(pc))
		}
		stacks = append(stacks, stack)
	}
	return stacks
}

// The test adds this file to cmd/libmpi_abi, so that the library itself exports nothing for it.
package main

import "C"

import (
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
)

//export countAllocations
func countAllocations(count *int64) {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	*count = int64(stats.Mallocs)
}

var traced map[string]int64

//export startTracing
func startTracing(_ *int64) {
	traced = sites()
	runtime.MemProfileRate = 1
}

// stopTracing prints the lines that have allocated at least so many times since startTracing.
//
//export stopTracing
func stopTracing(least *int64) {
	runtime.MemProfileRate = 0
	now := sites()
	maps.DeleteFunc(now, func(site string, count int64) bool { return count-traced[site] < *least })
	fmt.Printf("\tone rank: %s\n", strings.Join(slices.Sorted(maps.Keys(now)), " "))
}

// sites counts the traced allocations by the innermost line of Methane's.
func sites() map[string]int64 {
	runtime.GC() // which publishes the profile
	n, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, n+100)
	n, _ = runtime.MemProfile(records, true)
	counts := map[string]int64{}
	for _, record := range records[:n] {
		frames := runtime.CallersFrames(record.Stack())
		frame, more := frames.Next()
		for more && !strings.Contains(frame.Function, "/methane/") {
			frame, more = frames.Next()
		}
		dir, file := path.Split(frame.File)
		counts[fmt.Sprintf("%s/%s:%d", path.Base(dir), file, frame.Line)] += record.AllocObjects
	}
	return counts
}

// Probe prints what the Go runtime does in the one respect that its argument names. Each needs a
// process of its own, since it depends on GODEBUG or may crash.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
)

var probes = map[string]func() bool{
	"stack shrinks": func() bool {
		var local uint64
		mem.GrowStack()
		before := address(mem.NoEscape(&local))
		runtime.GC()
		runtime.GC()
		return address(mem.NoEscape(&local)) != before
	},
	"sleep is interrupted": func() bool {
		limit, _ := time.ParseDuration(os.Args[2])
		var sleeper mem.RawSleeper
		go runtime.GC()
		start := time.Now()
		sleeper.Sleep(limit)
		return time.Since(start) < limit
	},
	"small address survives": func() bool {
		p := mem.Foreign(8)
		mem.GrowStack() // which looks at every pointer on the stack
		return address(p) == 8
	},
	"others run during a sleep": func() bool {
		// The other goroutine becomes ready in the middle of the sleep, and would end it.
		const limit = 200 * time.Millisecond
		var sleeper mem.RawSleeper
		time.AfterFunc(limit/4, sleeper.Wake)
		start := time.Now()
		sleeper.Sleep(limit)
		return time.Since(start) < limit
	},
	"protected bytes survive": func() bool {
		page := os.Getpagesize()
		padded := make([]byte, 1<<20+page)
		bytes := padded[-mem.AddressOf(padded)%uintptr(page):][:1<<20]
		bytes[0] = 7
		check(unix.Mprotect(bytes, unix.PROT_NONE))
		debug.FreeOSMemory()
		debug.FreeOSMemory()
		check(unix.Mprotect(bytes, unix.PROT_READ|unix.PROT_WRITE))
		return bytes[0] == 7
	},
	"heap takes at most an arena more": func() bool {
		debug.SetGCPercent(-1)
		const size, records = 4*mem.ArenaBytes + 1, 16 << 20 // the runtime's own, about the new memory
		before := addressSpace()
		kept = make([]byte, size)
		return addressSpace()-before <= size+mem.ArenaBytes+records
	},
}

var kept []byte

// address keeps the compiler from working a stack address out again later.
//
//go:noinline
func address(p mem.Pointer) uintptr { return mem.Address(p) }

func addressSpace() (bytes int) {
	statm, err := os.ReadFile("/proc/self/statm")
	check(err)
	_, err = fmt.Fscan(strings.NewReader(string(statm)), &bytes)
	check(err)
	return bytes * os.Getpagesize()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() { fmt.Print(probes[os.Args[1]]()) }

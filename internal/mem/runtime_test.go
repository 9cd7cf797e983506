package mem

import (
	"context"
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// assume fails a test of something that Go does not promise.
func assume(t *testing.T, holds bool, format string, args ...any) {
	t.Helper()
	if !holds {
		t.Fatalf("%s BREAKS THE ASSUMPTION %s: %s. The documentation of package mem says what rests on it.",
			runtime.Version(), strings.TrimPrefix(t.Name(), "Test"), fmt.Sprintf(format, args...))
	}
}

func TestHeapDoesNotMove(t *testing.T) {
	// One object in sixteen survives, which is what a compacting collector would pack together.
	var kept [][]byte
	var addresses []uintptr
	for _, size := range []int{8, 100, 4 << 10, 100 << 10} {
		all := make([][]byte, 512)
		for i := range all {
			all[i] = make([]byte, size)
		}
		for i := 0; i < len(all); i += 16 {
			kept, addresses = append(kept, all[i]), append(addresses, AddressOf(all[i]))
		}
	}
	for range 3 {
		debug.FreeOSMemory()
	}
	for i, b := range kept {
		assume(t, AddressOf(b) == addresses[i], "%d bytes moved from %#x to %#x", len(b), addresses[i], AddressOf(b))
	}
}

// useStack takes about so many KiB of stack, and calls f at the deepest point.
//
//go:noinline
func useStack(kib int, f func()) byte {
	var frame [1000]byte
	if kib == 0 {
		f()
		return 0
	}
	frame[kib%len(frame)] = useStack(kib-1, f)
	return frame[kib/2%len(frame)]
}

// addressNow keeps the compiler from working a stack address out again later.
//
//go:noinline
func addressNow(p Pointer) uintptr { return Address(p) }

// onNewStack runs f on a goroutine of its own.
func onNewStack(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func TestStackPointersAreAdjusted(t *testing.T) {
	var moved bool
	var got uint64
	onNewStack(func() {
		var local uint64
		p := NoEscape(&local)
		before := addressNow(p)
		useStack(1024, func() { *At[uint64](p) = 7 })
		moved, got = addressNow(p) != before, local
	})
	assume(t, moved, "the variable was not on the stack, or the stack did not move")
	assume(t, got == 7, "a store through the pointer missed the variable")
}

func TestOneLargeFrameGrowsTheStack(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would shrink it
	moves := func(prepare func()) (moved bool) {
		onNewStack(func() {
			var local uint64
			prepare()
			before := addressNow(NoEscape(&local))
			useStack(400, func() {})
			moved = addressNow(NoEscape(&local)) != before
		})
		return moved
	}
	assume(t, moves(func() {}), "400 KiB fit on a new stack")
	assume(t, !moves(GrowStack), "the grown stack had no room for 400 KiB")
}

// A writer publishes messages as a ring's does. A reader that sees a number must see its message.
func TestPlainStoresRelease(t *testing.T) {
	var counter atomic.Uint64
	StoreRelease64(&counter, 1<<40+1)
	assume(t, SizeOf[atomic.Uint64]() == 8 && counter.Load() == 1<<40+1, "an atomic.Uint64 is more than its value")

	messages := make([]uint32, 1<<20)
	var published uint32
	go func() {
		for i := range uint32(len(messages)) {
			messages[i] = i + 1
			StoreRelease(&published, i+1)
		}
	}()
	giveUp := time.Now().Add(time.Minute)
	for seen := uint32(0); int(seen) < len(messages); {
		if seen = atomic.LoadUint32(&published); seen == 0 {
			runtime.Gosched()
		} else if messages[seen-1] != seen {
			assume(t, false, "message %d was published before it was written", seen)
		}
		assume(t, time.Now().Before(giveUp), "the last store never came")
	}
}

func TestInterfaceStartsWithItsType(t *testing.T) {
	type named int
	ids := map[uintptr]bool{}
	for _, pair := range [][2]any{{(*int)(nil), new(int)}, {(*named)(nil), new(named)}, {(*[3]byte)(nil), new([3]byte)}} {
		made := reflect.New(reflect.TypeOf(pair[0]).Elem()).Interface()
		id := TypeID(pair[0])
		assume(t, id == TypeID(pair[1]) && id == TypeID(made), "values of %T have different ids", made)
		assume(t, !ids[id], "%T has the id of another type", made)
		ids[id] = true
	}
}

var keptFuncs []func() int // so that they are not on the stack

func TestClosuresLieOutsideTheExecutable(t *testing.T) {
	captured := len(t.Name())
	keptFuncs = []func() int{runtime.NumCPU, func() int { return 1 }, func() int { return captured }, new(strings.Builder).Len}
	for i, want := range []bool{false, false, true, true} {
		assume(t, IsClosure(keptFuncs[i]) == want, "IsClosure is %t for function %d", !want, i)
	}
}

type generic[T any] struct{}

//go:noinline
func (*generic[T]) Method() string {
	var callers [1]uintptr
	runtime.Callers(1, callers[:])
	frame, _ := runtime.CallersFrames(callers[:]).Next()
	return frame.Function
}

func TestFunctionNames(t *testing.T) {
	name := new(generic[int]).Method()
	assume(t, strings.HasSuffix(name, "/internal/mem.(*generic[...]).Method"), "a method is called %s", name)
}

func TestGoroutineProfile(t *testing.T) {
	var profile strings.Builder
	pprof.Do(t.Context(), pprof.Labels("key", "value"), func(context.Context) {
		if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
			t.Error(err)
		}
	})
	entry := regexp.MustCompile(`\n1 @( 0x[0-9a-f]+)+\n# labels: \{"key":"value"\}\n(#.*\n)+\n`)
	assume(t, entry.MatchString(profile.String()), "no entry has the expected form in\n%s", &profile)
}

// Package door is a C thread's way into Go for all its calls but the first.
//
// A callback through cgo takes 50 ns, as much as a small message's trip between two cores. Little of that
// is the scheduler's change of state. The rest sets up what stays the same from one call to the next.
// So a thread makes one callback, and never returns from it until it ends. Between its MPI calls, its
// goroutine is in a system call as far as Go can tell, and that system call is the program:
//
//	the program's stack        the goroutine's stack
//	MPI_Send   -- enter -->    exitsyscall
//	                           Call
//	           <-- leave --    entersyscall
//
// The collector and the scheduler treat the goroutine as they do any in a system call. The thread also
// gives up its g meanwhile, so that Go passes the program's signals on. Go's own work on the thread, and
// the C that Go calls, get a stack apart from the program's. cabi/door.c has the C side.
//
// Only amd64 has a door. Elsewhere, and within a callback of the program's, a call goes through cgo.
package door

import (
	"github.com/methane/methane/cabi/internal/front"
	"github.com/methane/methane/internal/mem"
)

// A door is in the thread's own C memory. cabi/door.h declares the same layout, and one more field.
//
//nolint:unused // C and assembly use it
type door struct {
	cStack uintptr // the program's, during a call
	leave  uintptr // the code that returns to the program

	serve, sp, bp, g uintptr // where Go goes on; serve is 0 until it has first left

	frame  *front.Frame // of the call, or nil to close the door
	result int32
}

// Serve leaves through a door, and makes the calls that come through it until it is closed.
func Serve(d mem.Pointer) { serve(mem.At[door](d)) }

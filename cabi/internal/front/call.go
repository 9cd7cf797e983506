// Package front is the C front end, the twin of package mpi: it turns the standard's
// handles, counts and error codes into calls on the runtime, and holds no protocol.
//
// Each MPI function has a row in gen/functions.txt, which names the Go that does its work: most
// often the function of the same name here. Its stub in stubs_gen.go looks up its handles, checks
// its arguments, stores its results, and gives its error to the right error handler.
//
// Most files hold the functions of one section of the standard. These hold what they share:
//
//	call.go, array.go, data.go  reading arguments and storing results
//	object.go                   from a handle to its object, and what objects have in common
//	errors.go, errhandler.go    from an error to its class, and to its handler
//	request.go, completion.go   requests, and waiting for them
//	callback.go                 which thread runs the program's callbacks
//	lifecycle.go, abort.go      the process's one session with the runtime, and its end
//	publish.go                  the answers that C gives without entering Go
package front

import (
	"context"
	"reflect"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/internal/explain"
	"github.com/methane/methane/internal/mem"
)

// forever is the context of every call: C has no way to cancel one.
var forever = context.Background()

// A Frame is one call, in C's memory. Only as many arguments exist as the function has.
type Frame struct {
	// If handler is set on return, C calls it with the object and the code.
	handler abi.Address
	object  abi.Handle
	code    int

	entry, large int
	args         [16]int
}

// Call runs the function, and returns its error code.
func (f *Frame) Call() int32 {
	if published.Tables.CallbacksDue.Load() {
		return f.callWithCallbacks()
	}
	return stubs[f.entry](f)
}

// An entry describes the function whose stub has the same index.
type entry struct {
	name string
	wait waitKind
}

// The report of a hang tells which MPI function a thread is in by its stub.
func init() {
	explain.CallInC = func(function uintptr) string {
		for i, stub := range &stubs {
			if reflect.ValueOf(stub).Pointer() == function {
				return entries[i].name
			}
		}
		return ""
	}
}

// A call reads the arguments of a frame, by their positions. Its first error sticks.
// gen/kinds.go says which method reads each kind of argument.
type call struct {
	*Frame
	err    error
	blamed *object
	peers  uint // the ranks that its communicator can address
}

func (c *call) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *call) end() int32 {
	if c.err == nil {
		return int32(abi.Success)
	}
	return int32(c.raise(c.blamed, c.err))
}

func (c *call) int(i int) int             { return c.args[i] }
func (c *call) flag(i int) bool           { return c.args[i] != 0 }
func (c *call) address(i int) abi.Address { return abi.Address(c.args[i]) }
func (c *call) handle(i int) abi.Handle   { return abi.Handle(c.args[i]) }

// need fails the call unless an argument points somewhere. It is inlined in the stubs.
func (c *call) need(i int) {
	if abi.Address(c.args[i]).Special() {
		c.missing(i)
	}
}

//go:noinline
func (c *call) missing(i int) { c.fail(abi.ErrArg.Errorf("argument %d is a null pointer", i+1)) }

func (c *call) required(i int) abi.Address {
	c.need(i)
	return c.address(i)
}

// text returns a string in the program's memory.
func (c *call) text(i int) []byte {
	if at := c.required(i); !at.Special() {
		return at.Text()
	}
	return nil
}

func (c *call) string(i int) string { return string(c.text(i)) }

func (c *call) status(i int) *abi.Status {
	if c.address(i).Special() {
		return nil
	}
	return mem.At[abi.Status](c.address(i).Pointer())
}

func (c *call) requiredStatus(i int) *abi.Status {
	c.need(i)
	return c.status(i)
}

func (c *call) handleCell(i int) *abi.Handle {
	if c.address(i).Special() {
		c.missing(i)
		return new(abi.Handle)
	}
	return mem.At[abi.Handle](c.address(i).Pointer())
}

// setHandle stores a result, in which 0 stands for the null handle of its kind.
func (c *call) setHandle(i int, h, null abi.Handle) {
	if h == 0 {
		h = null
	}
	*mem.At[abi.Handle](c.address(i).Pointer()) = h
}

// freed nulls the program's handle if the call has ended it. Some do so even when they fail.
func (c *call) freed(i int, null abi.Handle) {
	always := null == abi.MessageNull || null == abi.RequestNull
	if c.err == nil || always || c.blamed != nil && c.blamed.isFreed() {
		c.setHandle(i, null, null)
	}
}

func (c *call) setFlag(i int, flag bool)        { c.array(i, narrow).set(0, number(flag)) }
func (c *call) setAddress(i int, a abi.Address) { c.array(i, wide).set(0, int(a)) }

// setText stores a string, which the function has kept within the standard's limit for it.
func (c *call) setText(i int, s string) { c.address(i).SetString(s, len(s)+1) }

func (c *call) setLabel(i int, s string) {
	c.setText(i, s)
	c.array(i+1, narrow).set(0, len(s))
}

func number(flag bool) int {
	if flag {
		return 1
	}
	return 0
}

// clip returns as much of s as a C array of the given size holds.
func clip(s string, size int) string { return s[:min(len(s), size-1)] }

// blame chooses the object whose handler gets the call's errors. The first choice stands.
func (c *call) blame(o *object) {
	if c.blamed == nil {
		c.blamed = o
	}
}

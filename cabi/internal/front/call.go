// Package front is the C front end, the twin of package mpi: it turns the standard's
// handles, counts and error codes into calls on the runtime, and holds no protocol.
//
// Each MPI function is the Go function of the same name. Its stub in stubs_gen.go has
// looked up its handles and checked its pointers, stores its results, and gives its
// error to the right error handler.
package front

import (
	"math"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/ch4"
)

// forever is the context of every call: C has no way to cancel one.
var forever = ch4.Thread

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
	if deferred.exist.Load() {
		return f.callAndServe()
	}
	return stubs[f.entry](f)
}

// A call reads the arguments of a frame, by their positions. Its first error sticks.
type call struct {
	*Frame
	err    error
	blamed *sink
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
func (c *call) isLarge() bool             { return c.large != 0 }

// has reports whether an argument points somewhere.
func (c *call) has(i int) bool {
	if c.address(i).Special() {
		c.missing(i)
		return false
	}
	return true
}

func (c *call) missing(i int) { c.fail(abi.ErrArg.Errorf("argument %d is a null pointer", i+1)) }

func (c *call) string(i int) string {
	if !c.has(i) {
		return ""
	}
	return c.address(i).String()
}

func (c *call) status(i int) *abi.Status {
	if c.address(i).Special() {
		return nil
	}
	return (*abi.Status)(c.address(i).Pointer())
}

func (c *call) requiredStatus(i int) *abi.Status {
	c.has(i)
	return c.status(i)
}

func (c *call) handleCell(i int) *abi.Handle {
	if !c.has(i) {
		return new(abi.Handle)
	}
	return (*abi.Handle)(c.address(i).Pointer())
}

// setHandle stores a result, in which 0 stands for the null handle of its kind.
func (c *call) setHandle(i int, h, null abi.Handle) {
	if h == 0 {
		h = null
	}
	*(*abi.Handle)(c.address(i).Pointer()) = h
}

func (c *call) freed(i int, null abi.Handle) {
	if c.err == nil {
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

// A width is the size of a C integer.
type width bool

const narrow, wide width = false, true

// width returns the width of the function's counts.
func (c *call) width() width { return c.large != 0 }

// An array is a C array of integers, whose length the function must work out.
type array struct {
	at    abi.Address
	width width
}

func (c *call) array(i int, w width) array { return array{c.address(i), w} }
func (c *call) ranges(i int) array         { return c.array(i, narrow) }

// A cell is one integer that a function reads and writes.
type cell struct{ array array }

func (c *call) cell(i int, w width) cell {
	c.has(i)
	return cell{c.array(i, w)}
}

func (c cell) get() int  { return c.array.get(0) }
func (c cell) set(v int) { c.array.set(0, v) }

func (a array) get(i int) int {
	if a.width == wide {
		return abi.Slice[int](a.at, i+1)[i]
	}
	return int(abi.Slice[int32](a.at, i+1)[i])
}

// set stores v, or MPI_UNDEFINED if that does not fit.
func (a array) set(i, v int) {
	switch {
	case a.width == wide:
		abi.Slice[int](a.at, i+1)[i] = v
	case v == int(int32(v)):
		abi.Slice[int32](a.at, i+1)[i] = int32(v)
	default:
		abi.Slice[int32](a.at, i+1)[i] = abi.Undefined
	}
}

// checkArray returns an error unless there can be n elements at an address.
func checkArray(at abi.Address, n int) error {
	switch {
	case n < 0 || n > math.MaxInt32:
		return abi.ErrCount.Errorf("an array of %d elements", n)
	case n > 0 && at.Special():
		return abi.ErrArg.Errorf("an array of %d elements is a null pointer", n)
	}
	return nil
}

func (a array) read(n int) ([]int, error) {
	if err := checkArray(a.at, n); err != nil {
		return nil, err
	}
	values := make([]int, n)
	for i := range values {
		values[i] = a.get(i)
	}
	return values, nil
}

// write stores as many of the values as there is room for.
func (a array) write(room int, values []int) error {
	n := min(room, len(values))
	if err := checkArray(a.at, n); err != nil {
		return err
	}
	for i, v := range values[:n] {
		a.set(i, v)
	}
	return nil
}

// handles is a C array of handles.
type handles abi.Address

func (c *call) handles(i int) handles { return handles(c.args[i]) }

func (h handles) slice(n int) ([]abi.Handle, error) {
	if err := checkArray(abi.Address(h), n); err != nil {
		return nil, err
	}
	return abi.Slice[abi.Handle](abi.Address(h), n), nil
}

// find returns the object with a handle, or an error of the given class.
func find[T any](table *handle.Table[T], h abi.Handle, class abi.Class) (*T, error) {
	if object := table.Get(h); object != nil {
		return object, nil
	}
	return findLent[T](h, class)
}

func badHandle(h abi.Handle, class abi.Class) error {
	switch {
	case class == abi.ErrComm && (h == abi.CommWorld || h == abi.CommSelf):
		return class.Errorf("it exists only between MPI_Init and MPI_Finalize")
	case h != 0 && handle.Predefined(h):
		return class.Errorf("the handle %#x is a null handle, or of another kind", h)
	}
	return class.Errorf("the handle %#x has been freed, or was never made", h)
}

func lookup[T any](c *call, table *handle.Table[T], h abi.Handle, class abi.Class) *T {
	object := table.Get(h)
	if object == nil {
		var err error
		object, err = findLent[T](h, class)
		c.fail(err)
	}
	return object
}

// blame chooses the object whose handler gets the call's errors. The first choice stands.
func (c *call) blame(s *sink) {
	if c.blamed == nil {
		c.blamed = s
	}
}

func unsupported() error { return abi.ErrUnsupportedOperation }

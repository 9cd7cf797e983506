package front

import (
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
)

// find returns the object with a handle, or an error of the given class.
func find[T any](table *handle.Table[T], h abi.Handle, class abi.Class) (*T, error) {
	if object := table.Get(h); object != nil {
		return object, nil
	}
	return findFreed[T](h, class)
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
		object, err = findFreed[T](h, class)
		c.fail(err)
	}
	return object
}

// An error can come after its object has been freed: a request may outlive its communicator,
// and closing a file may fail. The handler is given the object's handle, and may well ask for
// its name or rank. A handler need not return, so nothing tells when it is done. Instead, the
// latest few such handles stay valid.
var freedHandles struct {
	scopes [16]atomic.Pointer[errorScope]
	count  atomic.Uint32
}

func (s *errorScope) isFreed() bool {
	switch owner := s.owner.(type) {
	case *comm:
		return comms.Get(s.handle) != owner
	case *window:
		return windows.Get(s.handle) != owner
	case *mpiFile:
		return files.Get(s.handle) != owner
	}
	return false
}

func (s *errorScope) keepIfFreed() {
	if s.isFreed() {
		freedHandles.scopes[freedHandles.count.Add(1)%uint32(len(freedHandles.scopes))].Store(s)
	}
}

// findFreed is for a handle that is not in its table.
func findFreed[T any](h abi.Handle, class abi.Class) (*T, error) {
	for i := range freedHandles.scopes {
		if s := freedHandles.scopes[i].Load(); s != nil && s.handle == h {
			if object, ok := s.owner.(*T); ok {
				return object, nil
			}
		}
	}
	return nil, badHandle(h, class)
}

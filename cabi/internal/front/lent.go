package front

import (
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
)

// An error can come after its object has been freed: a request may outlive its communicator,
// and closing a file may fail. The handler is given the object's handle, and may well ask for
// its name or rank. A handler need not return, so nothing tells when it is done. Instead, the
// latest few such handles stay valid.
var lent struct {
	sinks [16]atomic.Pointer[sink]
	count atomic.Uint32
}

func (s *sink) isFreed() bool {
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

func (s *sink) lendIfFreed() {
	if s.isFreed() {
		lent.sinks[lent.count.Add(1)%uint32(len(lent.sinks))].Store(s)
	}
}

// findLent is for a handle that is not in its table.
func findLent[T any](h abi.Handle, class abi.Class) (*T, error) {
	for i := range lent.sinks {
		if s := lent.sinks[i].Load(); s != nil && s.handle == h {
			if object, ok := s.owner.(*T); ok {
				return object, nil
			}
		}
	}
	return nil, badHandle(h, class)
}

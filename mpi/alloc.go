package mpi

import (
	"math"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/shmmod"
)

var errNilSession = fault.Arg.Errorf("the session is nil")

// Alloc returns n zeroed elements in memory that other ranks on the host can map
// (MPI_Alloc_mem). A large message between two such buffers is copied by both ranks with no
// system call. It is local, and meant for large buffers that are used many times: each takes
// whole pages, as they are touched, and a process may have 16,384 at once.
//
// The memory counts as part of Go's heap, but is never collected before [Free]. Memory that
// cannot be had is [ErrNoMemory].
func Alloc[T any](s *Session, n int) ([]T, error) {
	if s == nil {
		return nil, noComm.fail("alloc", errNilSession)
	}
	var memory []byte
	e := datatype.Of[T]()
	err := e.Err
	switch {
	case err != nil:
	case n < 0:
		err = fault.Count.Errorf("%d elements", n)
	case n == 0 || e.Size == 0:
		return make([]T, n), nil
	case n > math.MaxInt/e.Size:
		err = fault.NoMemory.Errorf("%d elements of %d bytes wanted", n, e.Size)
	default:
		memory, err = shmmod.Alloc(n * e.Size)
	}
	if err != nil {
		return nil, s.world.fail("alloc", err)
	}
	return mem.View[T](memory, 0, n), nil
}

// Free gives back all the memory of a buffer from [Alloc], which buf must start at
// (MPI_Free_mem). It refuses with [ErrRequest] while one of the session's transfers uses it.
// The contents are lost, but a slice, a [Plan] or a window that still names the buffer does no
// harm: it finds zeros, in ordinary memory that is collected along with it.
func Free[T any](s *Session, buf []T) error {
	if s == nil {
		return noComm.fail("free", errNilSession)
	}
	whole, err := datatype.Slice(buf[:cap(buf)])
	if err == nil && whole.Size > 0 {
		err = shmmod.Free(whole.Bytes(), s.session.Device.Uses)
	}
	return s.world.fail("free", err)
}

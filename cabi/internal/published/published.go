// Package published holds what C reads in order not to enter Go. That is quicker, and for local
// queries it is the only way in a signal handler that has interrupted Go, or in a forked child.
//
// published.h declares the same layouts. The records are on Go's heap, which does not move.
package published

import (
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/core/topo"
)

// Tables is all that C reads.
var Tables struct {
	Process atomic.Pointer[Process]
	Quiet   atomic.Pointer[ch4.Quiet]
	// CallbacksDue has every call that communicates enter Go, which may have callbacks to run.
	CallbacksDue atomic.Bool
	Sent         abi.Handle // the request of every send that is complete at once
	Scalars      [handle.FirstIssued]Scalar

	Comms     Table[Comm]
	Groups    Table[Group]
	Datatypes Table[Datatype]
	Errors    Table[Error]
	Windows   Table[rma.View] // those in shared memory
}

// A Scalar describes a predefined type of one number. It is zero for any other type.
type Scalar struct {
	Size   uint8
	IsWord bool // an integer of 4 or 8 bytes
}

// A Process describes the library, and this process's part in its job.
type Process struct {
	Version, Subversion, ABIMajor, ABIMinor int

	Initialized, Finalized, ThreadLevel int
	MainThread                          uintptr // 0 unless it is between MPI_Init and MPI_Finalize
	Rank, Launcher                      int     // in the job, and its PMI-1 socket; or -1
	Library, Host, AbortRequest         string
}

// An Object describes what a program has attached to a communicator or a datatype.
type Object struct {
	Name       string
	Attributes []Attribute
}

// An Attribute is a key and its value.
type Attribute struct {
	Key   abi.Handle
	Value abi.Address
}

// A Comm describes a communicator.
type Comm struct {
	Rank, Size, Inter, RemoteSize int
	Topology                      int // as MPI_Topo_test gives it
	Grid                          topo.Grid
	Object
}

// A Group describes a group.
type Group struct{ Rank, Size int }

// A Datatype describes a datatype.
type Datatype struct {
	Size, LowerBound, Extent, TrueLowerBound, TrueExtent int
	Object
}

// An Error describes an error code.
type Error struct {
	Class int
	Text  string
}

const chunkSize = 4096

// A Table holds records by handle or code. Keys that are equal in their low 24 bits, such
// as the generations of a handle's slot, replace each other.
//
// A record is never changed, but replaced. So C needs no lock, and can read one even when
// it has interrupted the writer.
type Table[T any] [chunkSize]atomic.Pointer[[chunkSize]atomic.Pointer[record[T]]]

type record[T any] struct {
	key   int
	value T
}

func (t *Table[T]) slot(key int) *atomic.Pointer[record[T]] {
	chunk := &t[uint(key)/chunkSize%chunkSize]
	if chunk.Load() == nil {
		chunk.CompareAndSwap(nil, new([chunkSize]atomic.Pointer[record[T]]))
	}
	return &chunk.Load()[uint(key)%chunkSize]
}

// Get returns the record for a key, which must not be changed, or nil.
func (t *Table[T]) Get(key int) *T {
	if r := t.slot(key).Load(); r != nil && r.key == key {
		return &r.value
	}
	return nil
}

// Set publishes the record for a key.
func (t *Table[T]) Set(key int, value T) { t.slot(key).Store(&record[T]{key, value}) }

// Delete withdraws it.
func (t *Table[T]) Delete(key int) { t.slot(key).Store(nil) }

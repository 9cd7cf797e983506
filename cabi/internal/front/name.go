package front

import (
	"cmp"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
)

// named is the part of an object that holds the name which the program gives it.
type named struct{ name atomic.Pointer[string] }

func (n *named) rename(name string) { n.name.Store(&name) }
func (n *named) givenName() string  { return *cmp.Or(n.name.Load(), &noName) }

var noName string

type hasName interface {
	rename(name string)
	givenName() string
}

func setName(object hasName, name string) error {
	object.rename(clip(name, abi.MaxObjectName))
	if c, ok := object.(*comm); ok {
		comms.Changed(c.handle)
	}
	return nil
}

func commGetName(h abi.Handle) (string, error) {
	return nameIn(&comms, h, abi.ErrComm, abi.CommNull, "MPI_COMM_NULL")
}

func typeGetName(h abi.Handle) (string, error) {
	return nameIn(&datatypes, h, abi.ErrType, abi.DatatypeNull, "MPI_DATATYPE_NULL")
}

func winGetName(h abi.Handle) (string, error) {
	return nameIn(&windows, h, abi.ErrWin, abi.WinNull, "MPI_WIN_NULL")
}

func nameIn[T any, P interface {
	*T
	hasName
}](table *handle.Table[T], h abi.Handle, class abi.Class, null abi.Handle, nullName string) (string, error) {
	if h == null {
		return nullName, nil
	}
	object, err := find(table, h, class)
	if err != nil {
		return "", err
	}
	return P(object).givenName(), nil
}

package front

import (
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
)

// named is the part of an object that holds the name which the program gives it.
type named struct{ name label }

type label struct{ text atomic.Pointer[string] }

func (l *label) set(text string) { l.text.Store(&text) }

func (l *label) get() string {
	if text := l.text.Load(); text != nil {
		return *text
	}
	return ""
}

type hasName interface{ label() *label }

func (n *named) label() *label { return &n.name }

func setName(object hasName, name string) error {
	object.label().set(clip(name, abi.MaxObjectName))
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
	return P(object).label().get(), nil
}

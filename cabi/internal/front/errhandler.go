package front

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/core/session"
)

// An objectKind says what an error handler or an attribute key is for.
type objectKind uint8

const (
	commKind objectKind = iota
	typeKind
	winKind
	fileKind
	sessionKind
)

type errhandler struct {
	function abi.Address // null for the predefined ones
	kind     objectKind

	mu         sync.Mutex
	handle     abi.Handle
	references int // that the program holds; objects hold theirs through the collector
}

var (
	errhandlers handle.Table[errhandler]

	errorsAreFatal = &errhandler{handle: abi.ErrorsAreFatal}
	errorsReturn   = &errhandler{handle: abi.ErrorsReturn}
)

func init() {
	for _, e := range []*errhandler{errorsAreFatal, errorsReturn, {handle: abi.ErrorsAbort}} {
		errhandlers.Define(e.handle, e)
	}
}

func (c *call) errhandler(h abi.Handle) *errhandler {
	e := lookup(c, &errhandlers, h, abi.ErrErrhandler)
	if e != nil && c.blamed == nil { // the call makes the object that it is meant for
		nulls := map[objectKind]abi.Handle{commKind: abi.CommNull, sessionKind: abi.SessionNull}
		s := &errorScope{handle: nulls[e.kind]}
		s.handler.Store(e)
		c.blame(s)
	}
	return e
}

func createErrhandler(kind objectKind, function abi.Address) (abi.Handle, error) {
	if function.Special() {
		return 0, abi.ErrArg.Errorf("the function is a null pointer")
	}
	return (&errhandler{function: function, kind: kind}).refer()
}

// refer returns a handle that the program must free.
func (e *errhandler) refer() (_ abi.Handle, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.function != 0 && e.references == 0 {
		if e.handle, err = errhandlers.Add(e); err != nil {
			return 0, err
		}
	}
	e.references++
	return e.handle, nil
}

func errhandlerFree(e *errhandler) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.references--
	if e.function != 0 && e.references == 0 {
		errhandlers.Remove(e.handle)
	}
	return nil
}

func (e *errhandler) suits(kind objectKind) error {
	if e.function != 0 && e.kind != kind {
		return abi.ErrErrhandler.Errorf("it was made for another kind of object")
	}
	return nil
}

// An errorScope is the part of an object that errors are raised on.
type errorScope struct {
	handle  abi.Handle
	kind    objectKind
	owner   any                        // the communicator, window or file
	handler atomic.Pointer[errhandler] // nil until one is set
}

func (s *errorScope) scope() *errorScope { return s }

type hasErrorScope interface{ scope() *errorScope }

func setErrhandler(object hasErrorScope, e *errhandler) error {
	s := object.scope()
	if err := e.suits(s.kind); err != nil {
		return err
	}
	s.handler.Store(e)
	return nil
}

func getErrhandler(object hasErrorScope) (abi.Handle, error) { return object.scope().current().refer() }

func (s *errorScope) current() *errhandler {
	if e := s.handler.Load(); e != nil {
		return e
	}
	if s.kind == fileKind {
		return errorsReturn
	}
	return errorsAreFatal
}

// defaultScope takes the errors that concern no object. The standard gives them to
// MPI_COMM_SELF, but programs written before MPI 4.0 expect them on MPI_COMM_WORLD.
func defaultScope() *errorScope {
	for _, h := range []abi.Handle{abi.CommSelf, abi.CommWorld} {
		if c := comms.Get(h); c != nil && c.handler.Load() != nil {
			return &c.errorScope
		}
	}
	return new(errorScope)
}

// A blamedError belongs to an object that is not among the call's arguments.
type blamedError struct {
	error
	scope *errorScope
}

func (e blamedError) Unwrap() error { return e.error }

func (s *errorScope) blame(err error) error {
	if err == nil || s == nil {
		return err
	}
	return blamedError{err, s}
}

// A forcedError is one that the program raises itself. The call that raises it succeeds.
type forcedError struct{ abi.Class }

func (e forcedError) Unwrap() error { return e.Class }

func callErrhandler(code int) error { return forcedError{abi.Class(code)} }

// An inStatusError is the failure of a call on many requests. It holds that of the first.
type inStatusError struct{ first error }

func (e inStatusError) Error() string   { return fmt.Sprintf("%v: %v", abi.ErrInStatus, e.first) }
func (e inStatusError) Unwrap() []error { return []error{abi.ErrInStatus, e.first} }

// codeForHandler returns the call's error code. In place of MPI_ERR_IN_STATUS, the standard
// gives a handler the code that is in the status.
func codeForHandler(err error) abi.Class {
	if many, ok := errors.AsType[inStatusError](err); ok {
		err = many.first
	}
	return classOf(err)
}

// raise applies an error handler, and returns the call's result.
func (f *Frame) raise(s *errorScope, err error) abi.Class {
	blockIfAborting()
	class := classOf(err)
	_, forced := errors.AsType[forcedError](err)
	if class.OfTools() && !forced {
		return class
	}
	if blamed, ok := errors.AsType[blamedError](err); ok {
		s = blamed.scope
	} else if s == nil {
		s = defaultScope()
	}
	message := fmt.Sprintf("MPI_%s: %v", entryNames[f.entry], err)
	if text, _ := errorString(int(class)); !class.Standard() && text != "" {
		message += ": " + text
	}
	switch e := s.current(); {
	case e.function != 0:
		s.keepIfFreed()
		f.handler, f.object, f.code = e.function, s.handle, int(codeForHandler(err))
	case e != errorsReturn:
		if session.DelayIfSecondary(err) { // whether a death ends other jobs is for the launcher to say
			abortJob(int(class), message)
		}
		abortConnected(int(class), message)
	}
	if forced {
		return abi.Success
	}
	remember(class, message)
	return class
}

package front

import (
	"errors"
	"fmt"
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/core/session"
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
		o := &object{handle: nulls[e.kind]}
		o.handler.Store(e)
		c.blame(o)
	}
	return e
}

func createErrhandler(kind objectKind, function abi.Address) (abi.Handle, error) {
	return (&errhandler{function: function, kind: kind}).refer()
}

// refer returns a handle that the program must free.
func (e *errhandler) refer() (abi.Handle, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.function != 0 && e.references == 0 {
		if _, err := errhandlers.Add(e, &e.handle); err != nil {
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

func (o *object) setErrhandler(e *errhandler) error {
	err := e.suits(o.kind)
	if err == nil {
		o.handler.Store(e)
	}
	return err
}

func (o *object) getErrhandler() (abi.Handle, error) { return o.current().refer() }

func (o *object) current() *errhandler {
	if e := o.handler.Load(); e != nil {
		return e
	}
	if o.kind == fileKind {
		return errorsReturn
	}
	return errorsAreFatal
}

// defaultObject takes the errors that concern no object. The standard gives them to
// MPI_COMM_SELF, but programs written before MPI 4.0 expect them on MPI_COMM_WORLD.
func defaultObject() *object {
	for _, h := range []abi.Handle{abi.CommSelf, abi.CommWorld} {
		if c := comms.Get(h); c != nil && c.handler.Load() != nil {
			return &c.object
		}
	}
	return new(object)
}

// A blamedError belongs to an object that is not among the call's arguments.
type blamedError struct {
	error
	object *object
}

func (e blamedError) Unwrap() error { return e.error }

func (o *object) blame(err error) error {
	if err == nil || o == nil {
		return err
	}
	return blamedError{err, o}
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
func (f *Frame) raise(o *object, err error) abi.Class {
	blockIfAborting()
	class := classOf(err)
	_, forced := errors.AsType[forcedError](err)
	if class.OfTools() && !forced {
		return class
	}
	if blamed, ok := errors.AsType[blamedError](err); ok {
		o = blamed.object
	} else if o == nil {
		o = defaultObject()
	}
	message := fmt.Sprintf("%s: %v", entries[f.entry].name, err)
	if text, _ := errorString(int(class)); !class.Standard() && text != "" {
		message += ": " + text
	}
	switch e := o.current(); {
	case e.function != 0:
		o.keepIfFreed()
		f.handler, f.object, f.code = e.function, o.handle, int(codeForHandler(err))
	case e != errorsReturn:
		if session.DelayIfSecondary(err) { // whether a death ends other jobs is for the launcher to say
			abortJob(int(class), message)
		}
		Abort(int(class), message)
	}
	if forced {
		return abi.Success
	}
	remember(class, message)
	return class
}

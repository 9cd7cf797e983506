package front

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/cabi/internal/published"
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

// An object is what communicators, datatypes, windows, files and sessions have in common.
// MPI gives each of these some of the parts.
type object struct {
	handle  abi.Handle
	kind    objectKind
	owner   any                        // the communicator, window or file
	handler atomic.Pointer[errhandler] // nil until one is set
	name    atomic.Pointer[string]
	attrs   attributes
}

func (o *object) rename(name string) {
	o.name.Store(new(clip(name, abi.MaxObjectName)))
	o.republish()
}

// republishing keeps an older description of an object from replacing a newer one.
var republishing sync.Mutex

// republish follows a change of the object's name or attributes.
func (o *object) republish() {
	republishing.Lock()
	defer republishing.Unlock()
	switch o.kind {
	case commKind:
		comms.Changed(o.handle)
	case typeKind:
		datatypes.Changed(o.handle)
	case winKind, fileKind, sessionKind: // of which C knows neither
	}
}

// attachments returns what C answers about the object's name and attributes.
func (o *object) attachments() published.Object {
	list := o.attrs.snapshot()
	d := published.Object{Name: o.givenName(), Attributes: make([]published.Attribute, len(list))}
	for i, at := range list {
		d.Attributes[i] = published.Attribute{Key: at.key.handle, Value: at.value}
	}
	return d
}

func (o *object) givenName() string { return *cmp.Or(o.name.Load(), new("")) }

// nameIn returns the name of an object, or that of its kind's null handle.
func nameIn[T any](
	table *handle.Table[T], class abi.Class, null abi.Handle, nullName string, h abi.Handle,
) (string, error) {
	if h == null {
		return nullName, nil
	}
	found, err := find(table, h, class)
	if err != nil {
		return "", err
	}
	return any(found).(interface{ givenName() string }).givenName(), nil
}

func predefinedError(class abi.Class) error { return class.Errorf("a predefined one cannot be freed") }

// prepareToFree checks that the program may free the object, and deletes its attributes.
func (o *object) prepareToFree(class abi.Class) error {
	switch {
	case handle.Predefined(o.handle):
		return predefinedError(class)
	case o.isFreed(): // only an error handler may still use the handle
		return badHandle(o.handle, class)
	}
	return o.clearAttrs()
}

// find returns the object with a handle, or an error of the given class.
func find[T any](table *handle.Table[T], h abi.Handle, class abi.Class) (*T, error) {
	if found := table.Get(h); found != nil {
		return found, nil
	}
	for i := range freed.objects {
		if o := freed.objects[i].Load(); o != nil && o.handle == h {
			if found, ok := o.owner.(*T); ok {
				return found, nil
			}
		}
	}
	return nil, badHandle(h, class)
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
	if found := table.Get(h); found != nil {
		return found
	}
	found, err := find(table, h, class)
	c.fail(err)
	return found
}

// An error can come after its object has been freed: a request may outlive its communicator,
// and closing a file may fail. The handler is given the object's handle, and may well ask for
// its name or rank. A handler need not return, so nothing tells when it is done. Instead, the
// latest few such handles stay valid.
var freed struct {
	objects [16]atomic.Pointer[object]
	count   atomic.Uint32
}

func (o *object) isFreed() bool {
	switch owner := o.owner.(type) {
	case *comm:
		return comms.Get(o.handle) != owner
	case *window:
		return windows.Get(o.handle) != owner
	case *mpiFile:
		return files.Get(o.handle) != owner
	}
	return false
}

func (o *object) keepIfFreed() {
	if o.isFreed() {
		freed.objects[freed.count.Add(1)%uint32(len(freed.objects))].Store(o)
	}
}

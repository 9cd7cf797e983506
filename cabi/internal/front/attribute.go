package front

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/pmi"
)

// A keyval lives until the program has freed it and its last attribute is gone.
type keyval struct {
	id                  int
	kind                objectKind
	copy, remove, state abi.Address
	freed               atomic.Bool
	references          atomic.Int64
}

var keyvals handle.Table[keyval]

func createKeyval(kind objectKind, copyFunction, remove, state abi.Address) (int, error) {
	k := &keyval{kind: kind, copy: copyFunction, remove: remove, state: state}
	k.references.Store(1)
	h, err := keyvals.Add(k)
	k.id = int(h)
	return k.id, err
}

func findKeyval(kind objectKind, id int) (*keyval, error) {
	if k := keyvals.Get(abi.Handle(id)); k != nil && k.kind == kind {
		return k, nil
	}
	return nil, abi.ErrKeyval.Errorf("%d is not a key that the program has made for this kind of object", id)
}

func freeKeyval(kind objectKind, id cell) error {
	k, err := findKeyval(kind, id.get())
	if err != nil {
		return err
	}
	if !k.freed.Swap(true) {
		k.release()
	}
	id.set(abi.KeyvalInvalid)
	return nil
}

func (k *keyval) release() {
	if k.references.Add(-1) == 0 {
		keyvals.Remove(abi.Handle(k.id))
	}
}

// attributes holds an object's, oldest first. Callbacks run without the lock, because
// they may use the same object.
type attributes struct {
	mu   sync.Mutex
	list []attribute
}

type attribute struct {
	key   *keyval
	value abi.Address
}

type hasAttributes interface {
	attributes() (*attributes, objectKind, abi.Handle)
	// builtin returns one of the standard's attributes. Its value is absent if it is null and not set.
	builtin(id int) (value abi.Address, set, known bool)
}

// addressOf returns where C may read a value that is in a global, or in an object on
// Go's heap. Neither moves, and the object lives as long as its handle.
func addressOf[T any](p *T) abi.Address { return abi.Address(mem.Address(mem.PointerTo(p))) }

func (a *attributes) snapshot() []attribute {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.list)
}

func (a *attributes) index(k *keyval) int {
	return slices.IndexFunc(a.list, func(at attribute) bool { return at.key == k })
}

func (a *attributes) get(k *keyval) (abi.Address, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := a.index(k); i >= 0 {
		return a.list[i].value, true
	}
	return 0, false
}

func (a *attributes) put(k *keyval, value abi.Address) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := a.index(k); i >= 0 {
		a.list[i].value = value
		return
	}
	k.references.Add(1)
	a.list = append(a.list, attribute{k, value})
}

// callDelete calls the delete callback for the key's present value, if it has one.
func (a *attributes) callDelete(object abi.Handle, k *keyval) error {
	if value, ok := a.get(k); ok && k.remove != abi.NullDeleteFn {
		return onCaller(func() abi.Class { return abi.C.DeleteAttr(k.remove, object, k.id, k.state, value) }).Err()
	}
	return nil
}

func (a *attributes) delete(object abi.Handle, k *keyval) error {
	if err := a.callDelete(object, k); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := a.index(k); i >= 0 {
		a.list = slices.Delete(a.list, i, i+1)
		k.release()
	}
	return nil
}

// clear deletes the attributes, newest first, until a callback fails.
func (a *attributes) clear(object abi.Handle) error {
	for list := a.snapshot(); len(list) > 0; list = a.snapshot() {
		for _, at := range slices.Backward(list) {
			if err := a.delete(object, at.key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *attributes) copyTo(to *attributes, object abi.Handle) error {
	for _, at := range a.snapshot() {
		k, value, keep, code := at.key, at.value, at.key.copy == abi.DupFn, abi.Success
		if !k.copy.Special() {
			code = onCaller(func() (code abi.Class) {
				value, keep, code = abi.C.CopyAttr(k.copy, object, k.id, k.state, value)
				return code
			})
		}
		if code != abi.Success {
			return code
		}
		if keep {
			to.put(k, value)
		}
	}
	return nil
}

func setAttr(object hasAttributes, id int, value abi.Address) error {
	a, kind, h := object.attributes()
	k, err := findKeyval(kind, id)
	if err == nil {
		err = a.callDelete(h, k)
	}
	if err == nil {
		a.put(k, value)
	}
	return err
}

func getAttr(object hasAttributes, id int, to abi.Address) (bool, error) {
	if err := checkArray(to, 1); err != nil {
		return false, err
	}
	value, set, known := object.builtin(id)
	if !known {
		a, kind, _ := object.attributes()
		k, err := findKeyval(kind, id)
		if err != nil {
			return false, err
		}
		value, set = a.get(k)
	}
	if set {
		abi.Slice[abi.Address](to, 1)[0] = value
	}
	return set, nil
}

func deleteAttr(object hasAttributes, id int) error {
	a, kind, h := object.attributes()
	k, err := findKeyval(kind, id)
	if err != nil {
		return err
	}
	return a.delete(h, k)
}

// The values of the standard's attributes, which C reads in place.
var (
	tagUB, hostRank, ioRank, wtimeIsGlobal int32 = math.MaxInt32, abi.ProcNull, abi.AnySource, 0

	askLauncher      sync.Once
	appnum, universe int32
)

func (c *comm) builtin(id int) (value abi.Address, set, known bool) {
	var at *int32
	switch id {
	case abi.TagUb:
		at = &tagUB
	case abi.Host:
		at = &hostRank
	case abi.Io:
		at = &ioRank
	case abi.WtimeIsGlobal:
		at = &wtimeIsGlobal
	case abi.Lastusedcode:
		at = &codes.last
	case abi.Appnum, abi.UniverseSize:
		askLauncher.Do(func() {
			program, slots := pmi.Placement(forever, c.instance.Job)
			appnum, universe = int32(program), int32(slots)
		})
		at = &appnum
		if id == abi.UniverseSize {
			at = &universe
		}
		return addressOf(at), *at >= 0, true
	}
	return addressOf(at), true, at != nil
}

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
	handle              abi.Handle
	kind                objectKind
	copy, remove, state abi.Address
	freed               atomic.Bool
	references          atomic.Int64
}

var keyvals handle.Table[keyval]

func createKeyval(kind objectKind, copyFunction, remove, state abi.Address) (int, error) {
	k := &keyval{kind: kind, copy: copyFunction, remove: remove, state: state}
	k.references.Store(1)
	h, err := keyvals.Add(k, &k.handle)
	return int(h), err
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
		keyvals.Remove(k.handle)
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

func (o *object) putAttr(k *keyval, value abi.Address) {
	defer o.republish()
	a := &o.attrs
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
func (o *object) callDelete(k *keyval) error {
	if value, ok := o.attrs.get(k); ok {
		return callBack(k.remove, o.handle, k.handle, value, k.state).Err()
	}
	return nil
}

func (o *object) removeAttr(k *keyval) {
	defer o.republish()
	a := &o.attrs
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := a.index(k); i >= 0 {
		a.list = slices.Delete(a.list, i, i+1)
		k.release()
	}
}

// clearAttrs deletes the attributes, newest first, until a callback fails.
func (o *object) clearAttrs() error {
	for list := o.attrs.snapshot(); len(list) > 0; list = o.attrs.snapshot() {
		for _, at := range slices.Backward(list) {
			if err := o.callDelete(at.key); err != nil {
				return err
			}
			o.removeAttr(at.key)
		}
	}
	return nil
}

func (o *object) copyAttrs(to *object) error {
	for _, at := range o.attrs.snapshot() {
		k, value := at.key, at.value
		keep := int32(number(k.copy == abi.DupFn))
		if code := callBack(k.copy, o.handle, k.handle, k.state, at.value, &value, &keep); code != abi.Success {
			return code
		}
		if keep != 0 {
			to.putAttr(k, value)
		}
	}
	return nil
}

func (o *object) setAttr(id int, value abi.Address) error {
	k, err := findKeyval(o.kind, id)
	if err == nil {
		err = o.callDelete(k)
	}
	if err == nil {
		o.putAttr(k, value)
	}
	return err
}

func (o *object) getAttr(id int, to abi.Address) (bool, error) {
	var value abi.Address
	var set, standard bool
	switch owner := o.owner.(type) {
	case *comm:
		value, set, standard = commAttribute(owner.instance, id)
	case *window:
		value, standard = owner.attribute(id)
		set = true
	}
	if !standard {
		k, err := findKeyval(o.kind, id)
		if err != nil {
			return false, err
		}
		value, set = o.attrs.get(k)
	}
	if set {
		abi.Slice[abi.Address](to, 1)[0] = value
	}
	return set, nil
}

func (o *object) deleteAttr(id int) error {
	k, err := findKeyval(o.kind, id)
	if err == nil {
		err = o.callDelete(k)
	}
	if err == nil {
		o.removeAttr(k)
	}
	return err
}

// addressOf returns where C may read a value that is in a global, or in an object on
// Go's heap. Neither moves, and the object lives as long as its handle.
func addressOf[T any](p *T) abi.Address { return abi.Address(mem.Address(mem.PointerTo(p))) }

// The values of the standard's attributes, which C reads in place.
var (
	tagUB, hostRank, ioRank, wtimeIsGlobal int32 = math.MaxInt32, abi.ProcNull, abi.AnySource, 0

	askLauncher      sync.Once
	appnum, universe int32
)

func commAttribute(r *instance, id int) (value abi.Address, set, standard bool) {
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
		at = &lastCode
	case abi.Appnum, abi.UniverseSize:
		askLauncher.Do(func() {
			program, slots := pmi.Placement(forever, r.Job)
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

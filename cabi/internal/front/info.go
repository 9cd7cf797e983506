package front

import (
	"os"
	"slices"
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
)

// An info keeps its keys in the order in which they were first set. A nil one is
// MPI_INFO_NULL, and reads as empty.
type info struct {
	handle abi.Handle

	mu     sync.Mutex
	keys   []string
	values map[string]string
}

var infos handle.Table[info]

func init() { infos.Define(abi.InfoEnv, &info{handle: abi.InfoEnv}) }

func findInfo(h abi.Handle) (*info, error) {
	if h == abi.InfoNull {
		return nil, nil
	}
	return find(&infos, h, abi.ErrInfo)
}

func (c *call) info(h abi.Handle) *info {
	i, err := findInfo(h)
	c.fail(err)
	return i
}

func (i *info) get(key string) (value string, ok bool) {
	if i == nil {
		return "", false
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	value, ok = i.values[key]
	return value, ok
}

func (i *info) set(key, value string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.values == nil {
		i.values = map[string]string{}
	}
	if _, known := i.values[key]; !known {
		i.keys = append(i.keys, key)
	}
	i.values[key] = value
}

// pairs returns each key, followed by its value.
func (i *info) pairs() (list []string) {
	if i == nil {
		return nil
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, key := range i.keys {
		list = append(list, key, i.values[key])
	}
	return list
}

func newInfo(pairs ...string) (_ abi.Handle, err error) {
	i := new(info)
	for pair := range slices.Chunk(pairs, 2) {
		i.set(pair[0], pair[1])
	}
	i.handle, err = infos.Add(i)
	return i.handle, err
}

var errNullInfo = abi.ErrInfo.Errorf("it is MPI_INFO_NULL")

func infoCreate() (abi.Handle, error) { return newInfo() }

func infoCreateEnv(argc int, argv abi.Address) (abi.Handle, error) {
	args := os.Args
	if argc > 0 && !argv.Special() {
		args = nil
		for _, arg := range abi.Slice[abi.Address](argv, argc) {
			args = append(args, arg.String())
		}
	}
	var i info
	describeEnvironment(&i, args)
	return infoDup(&i)
}

func infoDup(i *info) (abi.Handle, error) {
	if i == nil {
		return 0, errNullInfo
	}
	return newInfo(i.pairs()...)
}

func infoFree(i *info) error {
	if i == nil || handle.Predefined(i.handle) {
		return abi.ErrInfo.Errorf("a predefined one cannot be freed")
	}
	infos.Remove(i.handle)
	return nil
}

func (i *info) checkKey(key string) error {
	if i == nil {
		return errNullInfo
	}
	if key == "" || len(key) >= abi.MaxInfoKey {
		return abi.ErrInfoKey.Errorf("it has %d characters, not 1 to %d", len(key), abi.MaxInfoKey-1)
	}
	return nil
}

func infoSet(i *info, key, value string) error {
	if err := i.checkKey(key); err != nil {
		return err
	}
	if len(value) > abi.MaxInfoVal {
		return abi.ErrInfoValue.Errorf("it has %d characters, more than %d", len(value), abi.MaxInfoVal)
	}
	i.set(key, value)
	return nil
}

func infoDelete(i *info, key string) error {
	if err := i.checkKey(key); err != nil {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	at := slices.Index(i.keys, key)
	if at < 0 {
		return abi.ErrInfoNokey.Errorf("%q", key)
	}
	i.keys = slices.Delete(i.keys, at, at+1)
	delete(i.values, key)
	return nil
}

// with calls use with the key's value, if it has one.
func (i *info) with(key string, use func(value string) error) (bool, error) {
	if err := i.checkKey(key); err != nil {
		return false, err
	}
	if value, ok := i.get(key); ok {
		return true, use(value)
	}
	return false, nil
}

func infoGet(i *info, key string, length int, to abi.Address) (bool, error) {
	if length < 0 || to.Special() {
		return false, abi.ErrArg.Errorf("there is no room for the value")
	}
	return i.with(key, func(value string) error {
		to.SetString(value, length+1)
		return nil
	})
}

func infoGetString(i *info, key string, length cell, to abi.Address) (bool, error) {
	return i.with(key, func(value string) error { return returnString(value, length, to) })
}

func infoGetValuelen(i *info, key string, length cell) (bool, error) {
	return i.with(key, func(value string) error {
		length.set(len(value))
		return nil
	})
}

func infoGetNkeys(i *info) (int, error) {
	if i == nil {
		return 0, errNullInfo
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return len(i.keys), nil
}

func infoGetNthkey(i *info, n int) (string, error) {
	if i == nil {
		return "", errNullInfo
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if uint(n) >= uint(len(i.keys)) {
		return "", abi.ErrArg.Errorf("there is no key %d among %d", n, len(i.keys))
	}
	return i.keys[n], nil
}

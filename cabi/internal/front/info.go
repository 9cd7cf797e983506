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

func (c *call) infoOrNull(h abi.Handle) *info {
	i, err := findInfo(h)
	c.fail(err)
	return i
}

func (c *call) info(h abi.Handle) *info { return lookup(c, &infos, h, abi.ErrInfo) }

func (c *call) infoKey(i int) []byte {
	key := c.text(i)
	if len(key) == 0 || len(key) >= abi.MaxInfoKey {
		c.fail(abi.ErrInfoKey.Errorf("it has %d characters, not 1 to %d", len(key), abi.MaxInfoKey-1))
	}
	return key
}

func (i *info) get(key string) (value string, ok bool) { return i.find([]byte(key)) }

func (i *info) find(key []byte) (value string, ok bool) {
	if i == nil {
		return "", false
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	value, ok = i.values[string(key)]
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
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, key := range i.keys {
		list = append(list, key, i.values[key])
	}
	return list
}

func newInfo(pairs ...string) (abi.Handle, error) {
	i := new(info)
	for pair := range slices.Chunk(pairs, 2) {
		i.set(pair[0], pair[1])
	}
	return infos.Add(i, &i.handle)
}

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
	return newInfo(i.pairs()...)
}

func infoFree(i *info) error {
	if handle.Predefined(i.handle) {
		return predefinedError(abi.ErrInfo)
	}
	infos.Remove(i.handle)
	return nil
}

func infoSet(i *info, key []byte, value string) error {
	if len(value) > abi.MaxInfoVal {
		return abi.ErrInfoValue.Errorf("it has %d characters, more than %d", len(value), abi.MaxInfoVal)
	}
	i.set(string(key), value)
	return nil
}

func infoDelete(i *info, key []byte) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	at := slices.Index(i.keys, string(key))
	if at < 0 {
		return abi.ErrInfoNokey.Errorf("%q", key)
	}
	i.keys = slices.Delete(i.keys, at, at+1)
	delete(i.values, string(key))
	return nil
}

func infoGet(i *info, key []byte, length int, to abi.Address) (bool, error) {
	if length < 0 {
		return false, abi.ErrArg.Errorf("there is no room for the value")
	}
	value, ok := i.find(key)
	if ok {
		to.SetString(value, length+1)
	}
	return ok, nil
}

func infoGetString(i *info, key []byte, length cell, to abi.Address) (bool, error) {
	if value, ok := i.find(key); ok {
		return true, returnString(value, length, to)
	}
	return false, nil
}

func infoGetValuelen(i *info, key []byte, length cell) (bool, error) {
	value, ok := i.find(key)
	if ok {
		length.set(len(value))
	}
	return ok, nil
}

func infoGetNkeys(i *info) (int, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return len(i.keys), nil
}

func infoGetNthkey(i *info, n int) (string, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if uint(n) >= uint(len(i.keys)) {
		return "", abi.ErrArg.Errorf("there is no key %d among %d", n, len(i.keys))
	}
	return i.keys[n], nil
}

// hinted is the part of a communicator, window or file that holds hints. It keeps only
// those that the standard defines for it, and none of them changes what the library does.
type hinted struct {
	known []string // keys and their defaults
	given info
}

func (h *hinted) takeHints(from *info) {
	for pair := range slices.Chunk(h.known, 2) {
		if value, ok := from.get(pair[0]); ok && pair[0] != memoryKindsKey {
			h.given.set(pair[0], value)
		}
	}
}

func (h *hinted) getHints() (abi.Handle, error) {
	return newInfo(slices.Concat(h.known, h.given.pairs())...)
}

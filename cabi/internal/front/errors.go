package front

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/internal/fault"
)

// causes maps the runtime's errors, and the system's, to classes. The first that fits counts.
var causes = [...]struct {
	cause error
	class abi.Class
}{
	{fault.Spawn, abi.ErrSpawn},
	{fault.Port, abi.ErrPort},
	{fault.Rank, abi.ErrRank},
	{fault.Tag, abi.ErrTag},
	{fault.Type, abi.ErrType},
	{fault.Count, abi.ErrCount},
	{fault.Truncate, abi.ErrTruncate},
	{fault.Request, abi.ErrRequest},
	{fault.ProcFailed, abi.ErrProcAborted},
	{fault.Arg, abi.ErrArg},
	{fault.Mismatch, abi.ErrNotSame},
	{fault.NoMemory, abi.ErrNoMem},
	{fault.Epoch, abi.ErrRmaSync},
	{fault.Range, abi.ErrRmaRange},
	{fault.Flavor, abi.ErrRmaFlavor},
	{fault.Unsupported, abi.ErrUnsupportedOperation},
	{fault.Mode, abi.ErrAmode},
	{fault.NoFile, abi.ErrNoSuchFile},
	{fault.FileExists, abi.ErrFileExists},
	{unix.EROFS, abi.ErrReadOnly},
	{fault.Permission, abi.ErrAccess},
	{unix.EDQUOT, abi.ErrQuota},
	{fault.NoSpace, abi.ErrNoSpace},
	{unix.ENAMETOOLONG, abi.ErrBadFile},
	{unix.EISDIR, abi.ErrBadFile},
	{fault.IO, abi.ErrIo},
}

func classOf(err error) abi.Class {
	if err == nil {
		return abi.Success
	}
	if class, ok := errors.AsType[abi.Class](err); ok {
		return class
	}
	for _, c := range causes {
		if errors.Is(err, c.cause) {
			return c.class
		}
	}
	return abi.ErrOther
}

// recast gives errors with a certain cause a more exact class.
func recast(err, cause error, class abi.Class) error {
	if errors.Is(err, cause) {
		return class.Errorf("%w", err)
	}
	return err
}

// codes holds what is known of error codes. A function returns a bare class, so that
// programs can compare it, and the class remembers the cause of its latest error.
var codes = struct {
	sync.Mutex
	latest map[abi.Class]string
	added  map[abi.Class]*addedCode
	last   int32 // the attribute MPI_LASTUSEDCODE, which C reads in place
}{latest: map[abi.Class]string{}, added: map[abi.Class]*addedCode{}, last: int32(abi.ErrLastcode)}

type addedCode struct {
	class   abi.Class
	text    string
	members int // the codes of a class
}

func remember(class abi.Class, message string) {
	codes.Lock()
	defer codes.Unlock()
	if class.Standard() {
		codes.latest[class] = message
		publishCode(class)
	}
}

func errorClass(code int) (int, error) {
	codes.Lock()
	defer codes.Unlock()
	d, err := describeCode(abi.Class(code))
	return d.Class, err
}

func errorString(code int) (string, error) {
	codes.Lock()
	defer codes.Unlock()
	d, err := describeCode(abi.Class(code))
	return d.Text, err
}

func describeCode(code abi.Class) (published.Error, error) {
	if code.Standard() {
		text := code.Error()
		if latest, ok := codes.latest[code]; ok {
			text = clip(fmt.Sprintf("%s (most recently %s)", text, latest), abi.MaxErrorString)
		}
		return published.Error{Class: int(code), Text: text}, nil
	}
	added, err := findAdded(int(code))
	if err != nil {
		return published.Error{}, err
	}
	return published.Error{Class: int(added.class), Text: added.text}, nil
}

func findAdded(code int) (*addedCode, error) {
	if added := codes.added[abi.Class(code)]; added != nil {
		return added, nil
	}
	return nil, abi.ErrArg.Errorf("the program has not added the error code %d", code)
}

func addErrorClass() (int, error) {
	codes.Lock()
	defer codes.Unlock()
	return addCode(abi.Class(codes.last + 1)), nil
}

func addCode(class abi.Class) int {
	codes.last++
	codes.added[abi.Class(codes.last)] = &addedCode{class: class}
	publishCode(abi.Class(codes.last))
	return int(codes.last)
}

func addErrorCode(class int) (int, error) {
	codes.Lock()
	defer codes.Unlock()
	if parent := codes.added[abi.Class(class)]; parent != nil && parent.class == abi.Class(class) {
		parent.members++
	} else if !abi.Class(class).Standard() {
		return 0, abi.ErrArg.Errorf("%d is not an error class", class)
	}
	return addCode(abi.Class(class)), nil
}

func addErrorString(code int, text string) error {
	codes.Lock()
	defer codes.Unlock()
	added, err := findAdded(code)
	if err == nil {
		added.text = clip(text, abi.MaxErrorString)
		publishCode(abi.Class(code))
	}
	return err
}

func removeErrorString(code int) error { return addErrorString(code, "") }
func removeErrorClass(class int) error { return removeCode(class, true) }
func removeErrorCode(code int) error   { return removeCode(code, false) }

func removeCode(code int, isClass bool) error {
	codes.Lock()
	defer codes.Unlock()
	added, err := findAdded(code)
	switch {
	case err != nil:
		return err
	case isClass != (added.class == abi.Class(code)):
		return abi.ErrArg.Errorf("%d was not added in that way", code)
	case added.members > 0 || added.text != "":
		return abi.ErrArg.Errorf("%d still has codes or a string", code)
	}
	delete(codes.added, abi.Class(code))
	publishCode(abi.Class(code))
	if parent := codes.added[added.class]; parent != nil {
		parent.members--
	}
	return nil
}

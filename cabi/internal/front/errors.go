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

// codes holds what is known of each error code, where C can read it too. A function returns a bare
// class, so that programs can compare it, and the class remembers the cause of its latest error.
var codes = &published.Tables.Errors

var (
	addedCodes sync.Mutex               // guards changes to the codes that the program adds
	lastCode   = int32(abi.ErrLastcode) // the attribute MPI_LASTUSEDCODE, which C reads in place
)

func init() {
	for class := range abi.ErrLastcode + 1 {
		if class.Standard() {
			setCode(int(class), int(class), class.Error())
		}
	}
}

func setCode(code, class int, text string) {
	codes.Set(code, published.Error{Class: class, Text: clip(text, abi.MaxErrorString)})
}

func remember(class abi.Class, message string) {
	if class.Standard() {
		setCode(int(class), int(class), fmt.Sprintf("%v (most recently %s)", class, message))
	}
}

// findCode finds only those that the program has added, if added is set.
func findCode(code int, added bool) (published.Error, error) {
	if found := codes.Get(code); found != nil && (!added || code > int(abi.ErrLastcode)) {
		return *found, nil
	}
	return published.Error{}, abi.ErrArg.Errorf("the program has not added the error code %d", code)
}

func errorClass(code int) (int, error) {
	found, err := findCode(code, false)
	return found.Class, err
}

func errorString(code int) (string, error) {
	found, err := findCode(code, false)
	return found.Text, err
}

func addErrorClass() (int, error) {
	addedCodes.Lock()
	defer addedCodes.Unlock()
	lastCode++
	setCode(int(lastCode), int(lastCode), "")
	return int(lastCode), nil
}

func addErrorCode(class int) (int, error) {
	addedCodes.Lock()
	defer addedCodes.Unlock()
	if found := codes.Get(class); found == nil || found.Class != class {
		return 0, abi.ErrArg.Errorf("%d is not an error class", class)
	}
	lastCode++
	setCode(int(lastCode), class, "")
	return int(lastCode), nil
}

func addErrorString(code int, text string) error {
	addedCodes.Lock()
	defer addedCodes.Unlock()
	found, err := findCode(code, true)
	if err == nil {
		setCode(code, found.Class, text)
	}
	return err
}

func removeCode(isClass bool, code int) error {
	addedCodes.Lock()
	defer addedCodes.Unlock()
	found, err := findCode(code, true)
	inUse := found.Text != ""
	for later := code + 1; err == nil && isClass && later <= int(lastCode); later++ {
		class, _ := errorClass(later) // 0 if it has been removed
		inUse = inUse || class == code
	}
	switch {
	case err != nil:
		return err
	case isClass != (found.Class == code):
		return abi.ErrArg.Errorf("%d was not added in that way", code)
	case inUse:
		return abi.ErrArg.Errorf("%d still has codes or a string", code)
	}
	codes.Delete(code)
	return nil
}

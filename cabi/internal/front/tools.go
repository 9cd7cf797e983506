package front

import (
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
)

// The tools interface is complete, and lists nothing.
var tools struct {
	sync.Mutex
	users    int
	sessions map[abi.Address]bool
	last     abi.Address
}

func tInitThread(required int) (int, error) {
	tools.Lock()
	defer tools.Unlock()
	tools.users++
	if tools.users == 1 {
		tools.sessions = map[abi.Address]bool{}
	}
	return grantedLevel(required), nil
}

// withTools calls f under the lock, if the interface has been initialized.
func withTools(f func() abi.Class) error {
	tools.Lock()
	defer tools.Unlock()
	if tools.users == 0 {
		return abi.TErrNotInitialized
	}
	return f().Err()
}

func toolsAnswer(class abi.Class) error { return withTools(func() abi.Class { return class }) }

func toolCount() (int, error) { return 0, toolsAnswer(abi.Success) }
func noSuchName() error       { return toolsAnswer(abi.TErrInvalidName) }
func noSuchIndex() error      { return toolsAnswer(abi.TErrInvalidIndex) }
func noSuchHandle() error     { return toolsAnswer(abi.TErrInvalidHandle) }

func tFinalize() error {
	return withTools(func() abi.Class {
		tools.users--
		return abi.Success
	})
}

func tPvarSessionCreate() (session abi.Address, err error) {
	err = withTools(func() abi.Class {
		tools.last++
		session, tools.sessions[tools.last] = tools.last, true
		return abi.Success
	})
	return session, err
}

func tPvarSessionFree(session *abi.Handle) error {
	return withTools(func() abi.Class {
		if !tools.sessions[abi.Address(*session)] {
			return abi.TErrInvalidSession
		}
		delete(tools.sessions, abi.Address(*session))
		*session = abi.TPvarSessionNull
		return abi.Success
	})
}

func toolAllHandles(session, variable abi.Address) error {
	return withTools(func() abi.Class {
		switch {
		case !tools.sessions[session]:
			return abi.TErrInvalidSession
		case variable != abi.TPvarAllHandles:
			return abi.TErrInvalidHandle
		}
		return abi.Success
	})
}

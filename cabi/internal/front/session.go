package front

import (
	"strconv"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/core/session"
)

// An mpiSession is an MPI_Session.
type mpiSession struct {
	errorScope
	buffered
	instance *instance
	hints    info
}

var sessions handle.Table[mpiSession]

func (c *call) session(h abi.Handle) *mpiSession {
	s := lookup(c, &sessions, h, abi.ErrSession)
	if s != nil {
		c.blame(&s.errorScope)
	}
	return s
}

func sessionInit(hints *info, e *errhandler) (_ abi.Handle, err error) {
	lifecycle.Lock()
	defer lifecycle.Unlock()
	s := &mpiSession{errorScope: errorScope{kind: sessionKind}}
	if err := setErrhandler(s, e); err != nil {
		return 0, err
	}
	if s.instance, err = openInstance(); err != nil {
		return 0, err
	}
	if requests.Serial { // so no other thread is in a call
		requests.Serial = false
	}
	s.hints.set("thread_level", "MPI_THREAD_MULTIPLE")
	s.hints.set(memoryKindsKey, memoryKinds(hints))
	if s.handle, err = sessions.Add(s); err == nil {
		liveSessions++
	}
	return s.handle, err
}

func sessionFinalize(s *mpiSession) error {
	if err := flushBuffer(s); err != nil {
		return err
	}
	lifecycle.Lock()
	defer lifecycle.Unlock()
	sessions.Remove(s.handle)
	liveSessions--
	callAtExit()
	return nil
}

func sessionGetInfo(s *mpiSession) (abi.Handle, error) { return infoDup(&s.hints) }

var processSets = [...]string{session.PsetWorld, session.PsetSelf}

func sessionGetNumPsets() (int, error) { return len(processSets), nil }

func sessionGetNthPset(n int, length cell, name abi.Address) error {
	if uint(n) >= uint(len(processSets)) {
		return abi.ErrArg.Errorf("there is no process set %d", n)
	}
	return returnString(processSets[n], length, name)
}

func sessionGetPsetInfo(s *mpiSession, name string) (abi.Handle, error) {
	ranks, err := s.instance.ProcessSet(name)
	if err != nil {
		return 0, err
	}
	return newInfo("mpi_size", strconv.Itoa(len(ranks)))
}

func groupFromSessionPset(s *mpiSession, name string) (abi.Handle, error) {
	ranks, err := s.instance.ProcessSet(name)
	base := s.instance.base
	return including.of(&group{origin: origin{&base.subgroups, s}}, base.Members().Select(ranks), err)
}

package front

import (
	"strconv"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/core/session"
)

// An mpiSession is an MPI_Session.
type mpiSession struct {
	object
	buffered
	instance *instance
	hints    []string // keys and their values
}

var sessions handle.Table[mpiSession]

func (c *call) session(h abi.Handle) *mpiSession {
	s := lookup(c, &sessions, h, abi.ErrSession)
	if s != nil {
		c.blame(&s.object)
	}
	return s
}

func sessionInit(hints *info, e *errhandler) (_ abi.Handle, err error) {
	lifecycle.Lock()
	defer lifecycle.Unlock()
	s := &mpiSession{object: object{kind: sessionKind}}
	if err := s.setErrhandler(e); err != nil {
		return 0, err
	}
	if s.instance, err = openInstance(); err != nil {
		return 0, err
	}
	if requests.Serial { // so no other thread is in a call
		setSerial(false)
	}
	s.hints = []string{"thread_level", "MPI_THREAD_MULTIPLE", memoryKindsKey, memoryKinds(hints)}
	if _, err = sessions.Add(s, &s.handle); err == nil {
		liveSessions++
	}
	return s.handle, err
}

func sessionFinalize(s *mpiSession) error {
	if err := s.flushBuffer(); err != nil {
		return err
	}
	lifecycle.Lock()
	defer lifecycle.Unlock()
	sessions.Remove(s.handle)
	liveSessions--
	callAtExit()
	return nil
}

var processSets = [...]string{session.PsetWorld, session.PsetSelf}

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
	if err != nil {
		return 0, err
	}
	base := s.instance.base
	return origin{base.parent, s}.newGroup(base.Members().Select(ranks))
}

package front

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/dynamic"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/tune"
)

// An instance is this process's membership of its job. The world model and every MPI session
// share one. Opening it is collective, so it is not closed between sessions, whose
// lifetimes need not line up across the ranks: it lasts until MPI_Finalize, or until exit.
type instance struct {
	*session.Session
	base   *comm // has all the ranks, and is not the program's
	self   *comm // MPI_COMM_SELF, which has no handle before MPI_Init
	parent *ch4.Comm
	ports  sync.Map // of *dynamic.Listener, by port
}

type phase = int32

const (
	beforeInit phase = iota
	running
	afterFinalize
)

var (
	current atomic.Pointer[instance]

	// lifecycle serializes the calls that start and end things.
	lifecycle    sync.Mutex
	liveSessions int
	callAtExit   = sync.OnceFunc(func() { abi.C.CallAtExit() })

	worldPhase  atomic.Int32
	threadLevel int
	mainThread  uintptr
)

func currentInstance() (*instance, error) {
	if r := current.Load(); r != nil {
		return r, nil
	}
	return nil, abi.ErrOther.Errorf("MPI is not initialized")
}

func (c *call) instance() *instance {
	r, err := currentInstance()
	c.fail(err)
	return r
}

func openInstance() (*instance, error) {
	if r := current.Load(); r != nil {
		return r, nil
	}
	syncEnvironment()
	s, err := openSession()
	if err != nil {
		return nil, err
	}
	s.Device.KeepReceivesPosted()
	handleOutsideAborts(s)
	r := &instance{Session: s}
	r.base = r.newComm(s.Device.Base(), nil, nil)
	r.self = r.newComm(s.Device.Self(), nil, nil)
	if r.parent, err = dynamic.Parent(forever, s, r.base.Comm); err != nil {
		return nil, errors.Join(err, s.Close(forever))
	}
	published.Tables.Quiet.Store(s.Device.NewQuiet())
	current.Store(r)
	publishProcess()
	return r, nil
}

// openSession works on one of Go's threads. Those that a fabric's or a launcher's library
// starts inherit its signal mask, so they take no signal, and do not count as the program's.
func openSession() (s *session.Session, err error) {
	var opening sync.WaitGroup
	opening.Go(func() { s, err = session.Open(forever, session.Config{Callers: progress.Thread}) })
	opening.Wait()
	return s, err
}

// syncEnvironment catches up with what the program has set since Go took its copy.
func syncEnvironment() {
	for _, setting := range abi.C.Environ().Strings() {
		if name, value, ok := strings.Cut(setting, "="); ok && os.Getenv(name) != value {
			_ = os.Setenv(name, value) // which refuses only what could not be passed on anyway
		}
	}
}

// closeIfUnused closes the instance, unless the world model or a session needs it.
func closeIfUnused() error {
	r := current.Load()
	if r == nil || liveSessions > 0 || worldPhase.Load() == running {
		return nil
	}
	detached.Finish(forever)
	current.Store(nil)
	publishProcess()
	return withoutLeaks(r.Close(forever))
}

// withoutLeaks drops a report of unreceived messages and unfinished requests. C programs
// leave those behind without harm, and other libraries let them.
func withoutLeaks(err error) error {
	if _, only := err.(*ch4.Leaks); only { //nolint:errorlint // not if it is joined with worse
		return nil
	}
	return err
}

// Exit closes the instance of a program whose last session has been finalized.
func Exit() {
	lifecycle.Lock()
	defer lifecycle.Unlock()
	if err := closeIfUnused(); err != nil {
		fmt.Fprintln(os.Stderr, "mpi: at exit:", err)
	}
}

func initWorld() error {
	_, err := initThread(abi.ThreadSingle)
	return err
}

func initThread(required int) (int, error) {
	lifecycle.Lock()
	defer lifecycle.Unlock()
	if worldPhase.Load() != beforeInit {
		return 0, abi.ErrOther.Errorf("MPI_Init can be called only once")
	}
	r, err := openInstance()
	if err != nil {
		return 0, err
	}
	defineComm(abi.CommWorld, "MPI_COMM_WORLD", r.newComm(r.Device.World(), nil, nil))
	defineComm(abi.CommSelf, "MPI_COMM_SELF", r.self)
	if r.parent != nil {
		parent := r.newComm(r.parent, nil, nil)
		parent.rename("MPI_COMM_PARENT")
		if _, err := parent.register(); err != nil {
			return 0, err
		}
		parentComm.Store(parent)
	}
	threadLevel, mainThread = grantedLevel(required), abi.C.Thread()
	setSerial(threadLevel < abi.ThreadMultiple && liveSessions == 0)
	describeEnvironment(infos.Get(abi.InfoEnv), os.Args)
	infos.Get(abi.InfoEnv).set("maxprocs", strconv.Itoa(r.Job.Size()))
	worldPhase.Store(running)
	publishProcess()
	return threadLevel, nil
}

// setSerial tells the tables that change with each message whether calls can overlap.
func setSerial(serial bool) { requests.Serial, messages.Serial = serial, serial }

// grantedLevel returns the lowest level that satisfies a request.
func grantedLevel(required int) int {
	for _, level := range []int{abi.ThreadSingle, abi.ThreadFunneled, abi.ThreadSerialized} {
		if required <= level {
			return level
		}
	}
	return abi.ThreadMultiple
}

var errNoWorld = abi.ErrOther.Errorf("not between MPI_Init and MPI_Finalize")

func finalize() error {
	world, self := comms.Get(abi.CommWorld), comms.Get(abi.CommSelf)
	if world == nil {
		return errNoWorld
	}
	// Libraries clean up in these callbacks, and may make any call from them.
	if err := errors.Join(self.clearAttrs(), world.clearAttrs()); err != nil {
		return err
	}
	err := errors.Join(process.flushBuffer(), self.flushBuffer(), world.flushBuffer())
	// Until all have come this far, a rank may still send a message that nobody will
	// receive, or wait on a receive that it means to cancel. Ranks in Go leave without
	// coming, which fails the barrier and does no harm.
	ctx, cancel := context.WithCancel(forever)
	defer cancel()
	if partnersMayWait.Load() {
		defer time.AfterFunc(tune.BadArgumentLinger, cancel).Stop()
	}
	_ = world.instance.base.Run(ctx, "finalize", (*coll.Call).TreeBarrier)

	lifecycle.Lock()
	defer lifecycle.Unlock()
	worldPhase.Store(afterFinalize)
	publishProcess()
	comms.Define(abi.CommWorld, nil)
	comms.Define(abi.CommSelf, nil)
	return world.blame(errors.Join(err, closeIfUnused()))
}

func queryThread() int {
	if worldPhase.Load() == beforeInit { // sessions always have it
		return abi.ThreadMultiple
	}
	return threadLevel
}

func isThreadMain() (bool, error) {
	if worldPhase.Load() != running {
		return false, errNoWorld
	}
	return abi.C.Thread() == mainThread, nil
}

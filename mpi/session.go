package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/dynamic"
	"github.com/methane/methane/core/session"
)

// Config holds the settings of a [Session]. The environment supplies those left zero.
type Config struct {
	Netmod string      // "ofi", "ucx" or "tcp"; "" takes METHANE_NETMOD, or selects one
	Logger *zap.Logger // nil: warnings to stderr, or the level in METHANE_LOG
	Check  bool        // costly checks: all ranks' collective arguments, send buffers changed in flight
}

// A Session is this process's membership of its job, from MPI_Init to MPI_Finalize.
type Session struct {
	session             *session.Session
	world, self, parent *Comm
	base                *Comm    // has all the ranks, and is not the program's
	creations           sync.Map // a *creations for each process set and tag
}

// Open joins the job, and is collective over it. Without a launcher the world has one
// rank. It may be called again after Close, and more than once at a time: the n-th
// call on one rank pairs with the n-th on the others. cfg may be nil.
func Open(ctx context.Context, cfg *Config) (*Session, error) {
	if cfg == nil {
		cfg = new(Config)
	}
	inner, err := session.Open(ctx, session.Config{Netmod: cfg.Netmod, Logger: cfg.Logger, Check: cfg.Check})
	if err != nil {
		return nil, noComm.fail("open", err)
	}
	s := &Session{session: inner}
	s.world, s.self = s.wrap(inner.Device.World()), s.wrap(inner.Device.Self())
	s.base = s.wrap(inner.Device.Base())
	s.self.lineage.ID = construct.HashTag("self")
	parent, err := dynamic.Parent(ctx, inner, s.base.coll)
	if err != nil {
		return nil, errors.Join(s.world.fail("open", err), s.Close(ctx))
	}
	s.parent = s.wrap(parent)
	return s, nil
}

// World returns the communicator of all the job's ranks (MPI_COMM_WORLD).
func (s *Session) World() *Comm { return s.world }

// Self returns the communicator of this rank alone (MPI_COMM_SELF).
func (s *Session) Self() *Comm { return s.self }

// Parent returns the intercommunicator to the job that spawned this one, or nil
// (MPI_Comm_get_parent).
func (s *Session) Parent() *Comm { return s.parent }

// Close ends the session and all its communicators (MPI_Finalize). It returns when
// every completed send has reached its peer's runtime, and does not wait for the
// peers' programs. Calls that are still blocked fail with [ErrClosed].
//
// Requests that were never waited for, and messages that were never received, are
// reported as [ErrRequest]; the session is closed all the same.
func (s *Session) Close(ctx context.Context) error {
	return s.world.fail("finalize", s.session.Close(ctx))
}

// Main runs f on this rank and exits the process. If f returns an error or panics,
// Main prints that once with the rank, and aborts the job.
func Main(f func(ctx context.Context, world *Comm) error) {
	ctx := context.Background()
	s, err := Open(ctx, nil)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer func() {
		if value := recover(); value != nil {
			s.world.Abort(fmt.Errorf("panic: %v\n\n%s", value, debug.Stack()))
		}
	}()
	if err := f(ctx, s.world); err != nil {
		s.world.Abort(err)
	}
	err = s.Close(ctx)
	if _, onlyLeaks := errors.Unwrap(err).(*ch4.Leaks); onlyLeaks { //nolint:errorlint // not if it is joined with worse
		fmt.Fprintln(os.Stderr, err)
	} else if err != nil {
		s.world.Abort(err)
	}
	os.Exit(0)
}

// Abort ends every rank of this process's job, and has cause printed once (MPI_Abort).
// The exit code is 1, or the result of cause's ExitCode method if it has one.
func (c *Comm) Abort(cause error) {
	if cause == nil {
		cause = errors.New("aborted")
	}
	if c == nil {
		panic(cause)
	}
	session.DelayIfSecondary(cause)
	code := 1
	if coded, ok := errors.AsType[exitCoder](cause); ok {
		code = coded.ExitCode()
	}
	message, prefix := cause.Error(), fmt.Sprintf("mpi: rank %d: ", c.session.world.Rank())
	if !strings.HasPrefix(message, prefix) {
		message = prefix + message
	}
	c.session.session.Abort(code, message)
}

type exitCoder interface {
	error
	ExitCode() int
}

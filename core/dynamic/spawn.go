package dynamic

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/launch"
)

// Spawn starts the commands as one new job, and accepts its call at a port of its own. It is
// collective over c; only the root reads cmds. With failTogether, which must follow
// [launch.OnChildAbort], the launcher ends both jobs if one aborts before they disconnect.
func Spawn(
	ctx context.Context, s *session.Session, c *coll.Comm, root int, cmds []launch.Cmd, failTogether bool,
) (*ch4.Comm, error) {
	var t *connection
	if failTogether {
		t = &connection{session: s}
	}
	return join(ctx, c, "spawn", root, &spawner{session: s, cmds: cmds}, t)
}

var metParent atomic.Bool

// Parent connects a spawned job to its spawner. It is collective over base, which is
// [ch4.Device.Base] and not the world: a C process that uses only sessions has no world. It
// returns nil unless this is the first session of a spawned process.
func Parent(ctx context.Context, s *session.Session, base *coll.Comm) (*ch4.Comm, error) {
	if s.Job.Parent() == "" || metParent.Swap(true) {
		return nil, nil
	}
	spawner := &connector{port: s.Job.Parent()}
	return join(ctx, base, "parent", 0, spawner, &connection{session: s, child: true})
}

// A spawner is an acceptor that starts its only client.
type spawner struct {
	acceptor
	session *session.Session
	cmds    []launch.Cmd
	child   *launch.Child
}

func (s *spawner) swap(ctx context.Context, mine parts) (theirs parts, err error) {
	if s.child != nil {
		theirs, err = s.acceptor.swap(ctx, mine)
	} else {
		theirs, err = s.start(ctx, mine)
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), fault.Spawn.Errorf("%s", err.Error()))
	}
	return theirs, nil
}

// start starts the job, and makes the first swap with it, unless it ends before that.
func (s *spawner) start(ctx context.Context, mine parts) (_ parts, err error) {
	if s.listener, err = Open(s.session, launch.MayLeaveHost(s.cmds)); err != nil {
		return nil, err
	}
	if s.child, err = launch.Spawn(ctx, s.session.Job, s.cmds, s.listener.port); err != nil {
		return nil, err
	}
	running, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case why := <-s.child.Ended:
			cancel(why)
		case <-running.Done():
		}
	}()
	theirs, err := s.acceptor.swap(running, mine)
	if err != nil && running.Err() != nil {
		return nil, context.Cause(running)
	}
	return theirs, err
}

func (s *spawner) end(err error) {
	if s.child != nil {
		if err != nil {
			s.child.Kill()
		}
		s.child.Release()
	}
	s.acceptor.end(err)
	s.listener.Close()
}

package mpi

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/dynamic"
	"github.com/methane/methane/internal/launch"
)

// A Cmd is one program of a spawned job.
type Cmd struct {
	Path      string   // "" is this executable
	Args, Env []string // Env adds NAME=value settings to this process's environment
	Dir       string   // "" is this process's working directory
	Hosts     []string // each "name" or "name:slots"; nil leaves it to the launcher
	N         int      // how many ranks
}

// Spawn starts the commands as one new job, and returns an intercommunicator to it; the
// children find theirs in [Session.Parent]. It is collective, and only root's commands are
// read (MPI_Comm_spawn_multiple). It needs no launcher and no setting.
//
// If a program cannot be started, or ends before it opens a session, every rank gets
// [ErrSpawn]. The two jobs never take each other down: a death is [ErrProcFailed].
func (c *Comm) Spawn(ctx context.Context, root int, cmds ...Cmd) (*Comm, error) {
	return c.derive("spawn", func() (*ch4.Comm, error) {
		programs := make([]launch.Cmd, len(cmds))
		for i, cmd := range cmds {
			programs[i] = launch.Cmd(cmd)
		}
		return dynamic.Spawn(ctx, c.session.session, c.coll, root, programs, false)
	})
}

// A Port is a line of under 256 printable bytes, without spaces, that lets another job
// connect. It holds a secret: whoever has it may join. Space around it, such as a file's
// last newline, is ignored.
type Port string

// A Listener is an open port.
type Listener struct {
	comm     *Comm
	root     int
	port     Port
	listener *dynamic.Listener // at the root
}

// Listen opens a port at root, for jobs on this host and on others. It is collective.
// C ranks take part with MPI_Open_port at root, and an MPI_Bcast of MPI_MAX_PORT_NAME characters.
func (c *Comm) Listen(ctx context.Context, root int) (*Listener, error) {
	if c == nil {
		return nil, c.fail("listen", errNilComm)
	}
	listener, port, err := dynamic.Listen(ctx, c.session.session, c.coll, root)
	if err != nil {
		return nil, c.fail("listen", err)
	}
	return &Listener{c, root, Port(port), listener}, nil
}

// Port returns what clients pass to [Comm.Connect]. It is the same on every rank.
func (l *Listener) Port() Port { return l.port }

// Accept waits for a client, and returns an intercommunicator to it. It is collective over
// the communicator that listens (MPI_Comm_accept). Clients that die or stall on the way are
// passed over. If the root's context ends, every rank gets its error, and the listener
// stays usable.
func (l *Listener) Accept(ctx context.Context) (*Comm, error) {
	if l == nil {
		l = new(Listener)
	}
	return l.comm.derive("accept", func() (*ch4.Comm, error) {
		return dynamic.Accept(ctx, l.comm.coll, l.root, l.listener)
	})
}

// Close closes the port (MPI_Close_port). It is local; at the root, it turns waiting clients
// away with [ErrPort], and ends an Accept with [ErrClosed]. Accepted clients are not affected.
func (l *Listener) Close() error {
	if l != nil {
		l.listener.Close()
	}
	return nil
}

// Connect waits until the port's owner accepts, and returns an intercommunicator to it. It
// is collective, and only root's port and context count (MPI_Comm_connect). A port that is
// garbled or closed is [ErrPort] at once.
func (c *Comm) Connect(ctx context.Context, root int, port Port) (*Comm, error) {
	return c.derive("connect", func() (*ch4.Comm, error) {
		return dynamic.Connect(ctx, c.coll, root, string(port), 0)
	})
}

// Disconnect is like [Comm.Close], but waits until the communicator's operations have
// ended, and until all that was sent has reached the jobs that no other communicator
// shares. It is collective (MPI_Comm_disconnect), though a peer that closes, finalizes or
// dies instead causes neither a hang nor an error.
//
// Requests that no peer matched and messages that were never received are reported as
// [ErrRequest]. The communicator is closed whatever the result.
func (c *Comm) Disconnect(ctx context.Context) error {
	if c == nil {
		return nil
	}
	return c.fail("disconnect", dynamic.Disconnect(ctx, c.comm))
}

// Publish lets this user's other jobs find a port by name (MPI_Publish_name): those on this
// host, or, if METHANE_NAMES names a shared folder, those with the same setting. The name
// lasts until [Session.Unpublish], or until the session or its process ends. A name that is
// taken is [ErrPort].
func (s *Session) Publish(ctx context.Context, name string, port Port) error {
	err := ctx.Err()
	if err == nil {
		err = dynamic.Publish(s.session, name, string(port))
	}
	return s.world.fail("publish", err)
}

// Unpublish withdraws a name that this session published (MPI_Unpublish_name).
func (s *Session) Unpublish(name string) error {
	return s.world.fail("unpublish", dynamic.Unpublish(s.session, name))
}

// Lookup waits until a name is published, and returns its port (MPI_Lookup_name).
func (s *Session) Lookup(ctx context.Context, name string) (Port, error) {
	port, err := dynamic.Lookup(ctx, s.session, name)
	return Port(port), s.world.fail("lookup", err)
}

package pool

import (
	"context"
	"encoding/hex"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// Grow spawns cmd, and adds its ranks to the workers once they have all called [Run] for this
// pool. If one ends before that, it adds none, and returns [mpi.ErrSpawn].
//
// An empty cmd.Path is this program. If its cmd.Args is nil, it gets the arguments that this
// process was started with, and unless cmd.Dir is set, the working directory too. It runs from its
// start, in a world of its own, and serves in the call of Run that corresponds to this pool's: the
// one with the same work, after as many pools on a communicator that was made in the same way.
// Where drive is nil and work captures no variable, the same work is enough. Every other Run returns
// nil at once, unless a task has called it. So whatever only the driver should do belongs in drive.
// A variable that an earlier drive has set keeps its first value in the new workers, even if the
// program broadcasts it afterwards: whatever work needs from an earlier drive belongs in its tasks.
//
// Another program serves in its first Run that has the same types.
func (p *Pool[In, Out]) Grow(ctx context.Context, cmd mpi.Cmd) error {
	if err := context.Cause(p.scheduler.open); err != nil {
		return err
	}
	ctx, leave := p.scheduler.scope(ctx)
	defer leave()
	self, err := ownComm(ctx, p.comm.Session())
	if err != nil {
		return err
	}
	defer self.Close()
	children, err := self.Spawn(ctx, 0, workerCmd(cmd, p.id))
	if err != nil {
		return err
	}
	// Nothing is left to tell of a failure to close: every task has had its result.
	release := func() { _ = children.Close() }
	remain, err := p.awaitWorkers(ctx, children)
	if err == nil && !p.scheduler.addWorkers(children, 0, children.RemoteSize(), release) {
		err = errClosed
	}
	if err != nil {
		for _, rank := range remain {
			stopWorker(p.scheduler.life, children, rank)
		}
		release()
	}
	return err
}

// awaitWorkers waits for each child to join or to end. Those that remain have not been seen to end.
func (p *Pool[In, Out]) awaitWorkers(ctx context.Context, children *mpi.Comm) (remain []int, failure error) {
	for rank := range children.RemoteSize() {
		_, err := mpi.Recv[byte](ctx, children, nil, rank, tagJoined)
		switch {
		case err == nil:
			remain = append(remain, rank)
		case ctx.Err() != nil:
			remain, failure = append(remain, rank), context.Cause(ctx)
		default:
			failure = fault.Spawn.Errorf(
				"pool: a new worker ended before it came to this pool's Run, with the work of %s: %v",
				p.id.Function, err)
		}
	}
	return remain, failure
}

// making serializes the calls in ownComm, which have one tag.
var making sync.Mutex

// ownComm returns a communicator of this process alone. A spawn that is interrupted revokes its
// communicator, so that must not be the program's.
func ownComm(ctx context.Context, s *mpi.Session) (*mpi.Comm, error) {
	making.Lock()
	defer making.Unlock()
	return s.Comm(context.WithoutCancel(ctx), mpi.PsetSelf, "pool") // which waits for nobody
}

// The program may change these once it runs, and a copy of it will do the same.
var (
	startArgs   = slices.Clone(os.Args[min(1, len(os.Args)):])
	startDir, _ = os.Getwd() // if that is unknown, a worker gets the present one
)

func workerCmd(cmd mpi.Cmd, pool identity) mpi.Cmd {
	if cmd.Args == nil && isThisProgram(cmd.Path) {
		cmd.Path, cmd.Args = "", startArgs
		if cmd.Dir == "" {
			cmd.Dir = startDir
		}
	}
	target, _ := codec.Append(nil, pool) // any value of this type can be encoded
	cmd.Env = append(slices.Clip(cmd.Env), targetVar+"="+hex.EncodeToString(target), ownerVar+"=")
	return cmd
}

func isThisProgram(path string) bool {
	if path == "" {
		return true
	}
	executable, _ := os.Executable() // if that is unknown, so is own
	own, ownErr := os.Stat(executable)
	other, otherErr := os.Stat(path)
	return ownErr == nil && otherErr == nil && os.SameFile(own, other)
}

const (
	// targetVar has the identity of the pool that a process was grown for.
	targetVar = "METHANE_POOL_WORKER"
	// ownerVar has the id of the process that first read it. So it outlives an exec, but does not
	// apply to that process's children.
	ownerVar = "METHANE_POOL_WORKER_PID"
)

var (
	grownFor, isGrown = readTarget()
	hasJoined         atomic.Bool
)

func readTarget() (pool identity, ok bool) {
	pid := strconv.Itoa(os.Getpid())
	if owner := os.Getenv(ownerVar); owner != "" && owner != pid {
		return pool, false
	}
	target, _ := hex.DecodeString(os.Getenv(targetVar)) // a garbled one cannot be decoded
	pool, err := codec.Decode[identity](target)
	if err != nil {
		return pool, false
	}
	os.Setenv(ownerVar, pid)
	return pool, true
}

// serveIfGrown does what Run does in a process that Grow has started: it serves the driver's pool, and
// skips the driver's others. It reports false for a pool of the process's own. In such a process it is
// collective, since only rank 0 is sure to pass what the driver did.
func serveIfGrown(ctx context.Context, c *mpi.Comm, id identity, cannotDrive bool, apply applier) (bool, error) {
	parent := c.Session().Parent()
	if !isGrown || parent == nil || isInTask(ctx) {
		return false, nil
	}
	serves, err := mpi.BcastValue(ctx, c, id.serves(grownFor, cannotDrive), 0)
	if err != nil || !serves || hasJoined.Swap(true) {
		return id.Program == grownFor.Program, err
	}
	// Grow may have given up on this process. If the driver has gone, serve finds out why.
	if _, stopped, err := parent.TryProbe(0, tagCancel); err == nil && !stopped {
		_ = mpi.Send[byte](ctx, parent, nil, 0, tagJoined)
	}
	return true, errors.Join(serve(ctx, parent, apply), parent.Disconnect(ctx))
}

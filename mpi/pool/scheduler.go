package pool

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/methane/methane/internal/fifo"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// No goroutine stands between the program and the workers, because to wake one takes several times
// as long as a message. A client sends its task itself if a worker is idle, and otherwise queues it.
// Of the clients that wait, one is the collector (collect.go): it receives everybody's results, and
// gives each worker that has finished the next task in the queue. The others are its followers.
//
//	          submit, and a worker is idle
//	client --+-------------------------------> worker ---> collector ---> client.ended ---> await
//	         |                                   ^             |
//	         +---> queue ------------------------+             | the worker is lost
//	                | ^----------------------------------------+
//	                +---> workLocally, while there is no worker ---> client.ended
//
// The collector gives up its role before it returns to the program, so tasks may be started from the
// body of a loop. Methods that do not take mu expect it held.

// A scheduler is the driver's side of a pool, which knows tasks only as messages.
type scheduler struct {
	apply      applier
	life       context.Context // Run's
	open       context.Context // which also ends when drive returns
	background sync.WaitGroup

	mu         sync.Mutex
	queue      fifo.Queue[*task]
	idle       fifo.Queue[*worker]
	joining    []*worker // which no collector has seen yet
	workers    int
	busy       int
	isLocal    bool             // workLocally is running
	lostInputs map[uint64]error // for the digest of each input that a worker was lost with
	collector  *client
	followers  list.List // of *client

	// Only the collector changes these. It needs no lock to read them, and has the last three to itself.
	watched  []*worker
	receives []mpi.Request // for the next result of each
	outcomes []mpi.Outcome
	swept    time.Duration // when
}

// isClosed asks life too, whose end takes a moment to reach open.
func (s *scheduler) isClosed() bool { return s.open.Err() != nil || s.life.Err() != nil }

// scope returns a context that also ends when the pool closes.
func (s *scheduler) scope(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(s.open, func() { cancel(context.Cause(s.open)) })
	return ctx, func() {
		unlink()
		cancel(nil)
	}
}

// enter returns a client, whose tasks are cancelled when it leaves or ctx ends.
func (s *scheduler) enter(ctx context.Context) (_ *client, leave func()) {
	ctx, leaveScope := s.scope(ctx)
	c := &client{ctx: ctx}
	unlink := context.AfterFunc(ctx, func() { s.abandon(c) })
	return c, func() {
		unlinked := unlink() // which spares a goroutine
		leaveScope()
		if unlinked {
			s.abandon(c)
		}
	}
}

// abandon cancels the tasks of a client whose context has ended.
func (s *scheduler) abandon(c *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasWantedTask() // or they would pile up while all workers are stuck
	if c.running == 0 {
		return
	}
	for w := range s.all {
		if w.task != nil && w.task.client == c {
			number := w.number
			w.crew.cancelling.Go(func() { _ = w.cancel(s.life, number) }) // if it fails, so does the receive
		}
	}
}

// all yields each worker that is not known to be lost.
func (s *scheduler) all(yield func(*worker) bool) {
	for _, group := range [][]*worker{s.watched, s.joining} {
		for _, w := range group {
			if !yield(w) {
				return
			}
		}
	}
}

// addWorkers adds the ranks of c from first to before end, and calls release when the last has gone.
// It reports false if the pool has closed.
func (s *scheduler) addWorkers(c *mpi.Comm, first, end int, release func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return false
	}
	members := &crew{comm: c, left: end - first, release: release}
	for rank := first; rank < end; rank++ {
		w := &worker{crew: members, rank: rank}
		s.joining = append(s.joining, w)
		s.idle.Push(w)
	}
	s.workers += end - first
	s.place()
	if s.collector != nil {
		s.collector.wake()
	}
	s.handOver()
	return true
}

// submit starts or queues a task, or ends one that has an error already.
func (s *scheduler) submit(t *task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.err != nil {
		s.end(t, nil, t.err)
	} else {
		s.enqueue(t)
	}
}

func (s *scheduler) enqueue(t *task) {
	t.client.queued++
	s.queue.Push(t)
	s.place()
}

// place starts as many queued tasks as can be.
func (s *scheduler) place() {
	for s.idle.Len() > 0 && s.hasWantedTask() {
		t := s.dequeue()
		s.idle.Pop().start(t)
		t.client.running++
		s.busy++
	}
	if s.workers == 0 && !s.isLocal && s.hasWantedTask() {
		s.isLocal = true
		s.background.Go(s.workLocally)
	}
}

// hasWantedTask drops tasks from the front of the queue until it comes to one that is to be started.
func (s *scheduler) hasWantedTask() bool {
	for s.queue.Len() > 0 && !(*s.queue.Front()).isWanted() {
		s.dequeue().input.Release()
	}
	return s.queue.Len() > 0 && !s.isClosed()
}

func (s *scheduler) dequeue() *task {
	t := s.queue.Pop()
	t.client.queued--
	if t.client.goal == untilRoom {
		t.client.wake()
	}
	return t
}

func (s *scheduler) end(t *task, result *codec.Scratch, err error) {
	t.input.Release()
	t.input, t.result, t.err = nil, result, err
	t.client.ended.Push(t)
	t.client.wake()
}

// workLocally empties the queue, unless workers come. It has a goroutine of its own, so that a
// client can return as soon as its context ends.
func (s *scheduler) workLocally() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.workers == 0 && s.hasWantedTask() {
		t := s.dequeue()
		if err := s.earlierLoss(t); err != nil { // it may take the driver along
			s.end(t, nil, err)
			continue
		}
		s.end(t, s.applyUnlocked(t), nil)
	}
	s.isLocal = false
}

func (s *scheduler) applyUnlocked(t *task) *codec.Scratch {
	s.mu.Unlock()
	defer s.mu.Lock()
	return s.apply(t.client.ctx, 0, t.input)
}

// earlierLoss returns the error of a worker that was lost with the task's input, or nil. That
// may have been in another task, since a program that gets an error is likely to try again.
func (s *scheduler) earlierLoss(t *task) error {
	if len(s.lostInputs) == 0 { // which spares the digest
		return nil
	}
	return s.lostInputs[t.digest()]
}

// await returns one of the client's tasks that has ended, or the cause of the end of its context.
// It returns neither if the goal is met without.
func (s *scheduler) await(c *client, until goal) (*task, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.handOver()
	c.goal = until
	for c.ctx.Err() == nil {
		switch {
		case c.ended.Len() > 0:
			return c.ended.Pop(), nil
		case s.collector == nil && s.isSweepDue(c):
			s.sweep(c)
		case until == untilRoom && c.queued == 0:
			return nil, nil
		case s.collector == nil && s.workers > 0 && !s.isClosed():
			s.collect(c)
		default:
			s.follow(c)
		}
	}
	return nil, context.Cause(c.ctx)
}

// follow waits until there is news for the client, or no collector.
func (s *scheduler) follow(c *client) {
	place := s.followers.PushBack(c)
	woken := c.beginWait().Done()
	s.mu.Unlock()
	<-woken
	s.mu.Lock()
	c.isWaiting = false
	s.followers.Remove(place)
}

// handOver wakes a follower to be the collector if there is none. One that has been woken already
// will collect, or hand over in its turn.
func (s *scheduler) handOver() {
	if first := s.followers.Front(); first != nil && s.collector == nil {
		first.Value.(*client).wake()
	}
}

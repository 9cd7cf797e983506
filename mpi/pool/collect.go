package pool

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/mpi"
)

// This file is what a client does as the collector. It has a receive posted for every worker, busy or
// not, so that other clients can start tasks without disturbing its wait.

const (
	// A task that this many workers have died of is given up.
	maxDeaths = 3
	// A client that need not wait, as when its inputs come slowly, still has to look for results. And
	// a wait favours the first workers. So all are asked in turn, but not for every task of a quick stream.
	sweepEvery = 100 * time.Microsecond
)

// collect waits for one worker's result or loss, or until the client is woken.
func (s *scheduler) collect(c *client) {
	s.takeRole(c)
	interval, hasFollowers := c.beginWait(), s.followers.Len() > 0
	s.mu.Unlock()
	if hasFollowers {
		runtime.Gosched() // or one that has been woken would wait for another thread, while this one polls
	}
	i, _, err := mpi.WaitAny(interval, s.receives)
	s.mu.Lock()
	c.isWaiting = false
	if i >= 0 {
		s.settle(i, err)
	}
	s.collector = nil
}

// isSweepDue is false while only one worker is busy: the client has just given it its task, or will wait for it.
func (s *scheduler) isSweepDue(c *client) bool {
	return c.running > 0 && s.busy > 1 && spin.Clock()-s.swept > sweepEvery
}

// sweep takes all that has arrived, and does not wait.
func (s *scheduler) sweep(c *client) {
	s.takeRole(c)
	s.mu.Unlock()
	s.outcomes = mpi.TestSome(s.receives, s.outcomes[:0])
	s.mu.Lock()
	for _, outcome := range slices.Backward(s.outcomes) { // since a loss moves the later workers
		s.settle(outcome.Index, outcome.Err)
	}
	s.swept, s.collector = spin.Clock(), nil
}

// takeRole makes c the collector.
func (s *scheduler) takeRole(c *client) {
	s.collector = c
	for _, w := range s.joining {
		s.watched, s.receives = append(s.watched, w), append(s.receives, w.receive())
	}
	s.joining = nil
}

// settle follows the end of the i-th receive.
func (s *scheduler) settle(i int, err error) {
	w := s.watched[i]
	done, result := w.assignment, w.result
	w.assignment = assignment{}
	if done.task != nil {
		done.task.client.running--
		s.busy--
	} else if err == nil {
		err = errUnasked
	}
	if err != nil {
		s.remove(i)
		s.retry(done, err)
		return
	}
	// The worker gets its next task before anything else is done.
	s.idle.Push(w)
	s.place()
	s.receives[i] = w.receive()
	done.finishSend()
	s.end(done.task, result, nil)
}

// remove gives up the i-th worker.
func (s *scheduler) remove(i int) {
	w := s.watched[i]
	s.watched, s.receives = slices.Delete(s.watched, i, i+1), slices.Delete(s.receives, i, i+1)
	s.idle.DeleteFunc(func(other *worker) bool { return other == w })
	s.workers--
	s.discharge(w)
}

// discharge takes a worker out of its crew, which ends with its last member.
func (s *scheduler) discharge(w *worker) {
	w.crew.left--
	if w.crew.left == 0 {
		s.background.Go(w.crew.disband)
	}
}

// retry has a lost worker's task, if it had one, run elsewhere. The task is suspected only if it was delivered.
func (s *scheduler) retry(lost assignment, cause error) {
	defer s.place() // which the driver may have to work for now
	t := lost.task
	if t == nil {
		return
	}
	if lost.finishSend() {
		t.deaths++
		cause = fmt.Errorf("pool: the task may have killed its worker (%d lost): %w", t.deaths, cause)
		s.lostInputs[t.digest()] = cause
	}
	if t.deaths >= maxDeaths && !s.isClosed() {
		s.end(t, nil, cause)
	} else {
		s.enqueue(t)
	}
}

// close follows the end of open, and so of every client's context. It waits for the tasks that are
// still running, and then stops the workers. If life ends first, it revokes their communicators.
func (s *scheduler) close() {
	s.mu.Lock()
	closer := &client{ctx: context.Background()}
	for s.collector != nil {
		s.follow(closer)
	}
	for mortal := (&client{ctx: s.life}); s.busy > 0 && s.life.Err() == nil; {
		s.collect(mortal)
	}
	if s.busy > 0 {
		for w := range s.all {
			w.crew.comm.Revoke(context.Cause(s.life)) // which ends every receive
		}
	}
	for s.busy > 0 {
		s.collect(closer)
	}
	s.takeRole(closer) // for good
	s.mu.Unlock()
	s.dismiss()
	s.background.Wait()
}

// dismiss stops the workers, which are all idle.
func (s *scheduler) dismiss() {
	for i, w := range s.watched {
		if !s.receives[i].Cancel() {
			_, _ = s.receives[i].Wait(context.Background()) // it has failed, with no task to tell
		}
		w.crew.cancelling.Wait() // so that stop is the last message
		stopWorker(s.life, w.crew.comm, w.rank)
		s.discharge(w)
	}
}

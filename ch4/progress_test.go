package ch4

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/internal/tune"
)

func TestAPollerThatLeavesSendsWhatIsHeld(t *testing.T) {
	const trigger, awaited, held = 1, 2, 3
	d := openJob(t)[0]
	c, none := d.solo, datatype.Buffer{}
	first, last := c.Irecv(none, 0, trigger), c.Irecv(none, 0, awaited)
	// A handler runs while the poller is away from the lock, as another goroutine might.
	withdraw := last.Withdraw
	_, _, err := first.Then(func() {
		c.IsendAhead(none, 0, held)
		withdraw()
	})
	noError(t, err)
	noError(t, c.Send(deadline(t), none, 0, trigger))
	if _, err := last.Wait(deadline(t)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	d.lock()
	defer d.unlock()
	polls := d.engine.Polls()
	d.engine.Flush()
	if d.engine.Polls() != polls {
		t.Error("the packet was left for the background goroutine")
	}
}

func TestASmallMessagePassesALongCopy(t *testing.T) {
	const long, small, pieces = 1, 2, 3
	var begun atomic.Int32
	held, resume := make(chan struct{}), make(chan struct{})
	realCopy := copyToSelf
	t.Cleanup(func() { copyToSelf = realCopy })
	copyToSelf = func(to, from []byte) {
		if begun.Add(1) == 2 {
			close(held)
			<-resume
		}
		realCopy(to, from)
	}
	job, ctx := openJob(t), deadline(t)
	c := job[0].solo
	out := bytes.Repeat([]byte("abc"), pieces*tune.SelfCopyBytes/3-1)
	in := make([]byte, len(out))
	results := make(chan error, 2)
	go func() {
		_, err := c.Sendrecv(ctx, datatype.Bytes(out), 0, long, datatype.Bytes(in), 0, long)
		results <- err
	}()
	select {
	case <-held:
	case <-ctx.Done():
		t.Fatal("the copy was not made in pieces")
	}
	// Should the copy hold the lock, the calls below would not even see their deadline.
	release := sync.OnceFunc(func() { close(resume) })
	context.AfterFunc(ctx, release)
	go func() { results <- c.Ssend(ctx, datatype.Buffer{}, 0, small) }()
	_, err := c.Recv(ctx, datatype.Buffer{}, 0, small)
	noError(t, errors.Join(err, <-results, ctx.Err()))
	exchange(t, job[1], job[0])
	release()
	noError(t, <-results)
	if !bytes.Equal(in, out) {
		t.Error("the long message was damaged")
	}
}

// How a caller waits is the front end's to say. No context, such as a span of the trace, changes it.
func TestTheModeOfAWait(t *testing.T) {
	d := openJob(t)[0]
	d.cfg.Callers = progress.Thread
	c, steps := d.solo, Collective.Tag(0)
	check := func(tag Tag, want progress.Mode) {
		t.Helper()
		d.lock()
		defer d.unlock()
		if mode := (&op{dev: d, comm: c, tag: tag}).mode(); mode != want {
			t.Errorf("a wait under tag %#x has mode %d, not %d", tag, mode, want)
		}
	}
	check(steps, progress.Thread)
	task, request := c.StartTask("ibarrier")
	check(steps, progress.Goroutine)
	check(0, progress.Thread)
	task.End(Status{}, nil)
	check(steps, progress.Thread)
	_, err := request.Wait(deadline(t))
	noError(t, err)
}

// A thread that waits beside another never parks as a follower, where a goroutine would at once.
func TestTracedThreadsStillWaitAsThreads(t *testing.T) {
	spinTime := tune.SpinTime
	t.Cleanup(func() { tune.SpinTime = spinTime })
	tune.SpinTime = time.Hour
	stop, err := trace.Start("{}", av.Name{}, func(string) {})
	noError(t, err)
	defer stop()
	d, ctx := openJob(t)[0], deadline(t)
	d.cfg.Callers = progress.Thread
	const threads = 2
	results := make(chan error, threads)
	for tag := range Tag(threads) {
		go func() {
			_, err := d.solo.Recv(ctx, datatype.Buffer{}, 0, tag)
			results <- err
		}()
	}
	for waiting := 0; waiting < threads; runtime.Gosched() {
		noError(t, ctx.Err())
		waiting = 0
		d.lock()
		for o := range d.unfinished {
			if o.waiter != nil {
				waiting++
				if d.engine.Visit(o.waiter, func() {}) > 0 {
					t.Error("a thread has parked")
				}
			}
		}
		d.unlock()
	}
	for tag := range Tag(threads) {
		noError(t, d.solo.Send(ctx, datatype.Buffer{}, 0, tag))
		noError(t, <-results)
	}
}

package pmi

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

var errNoKey = errors.New("no such key")

// Local returns the n ranks of a job that lives in this process.
func Local(n int) []Job {
	w := &localWorld{values: map[entry]string{}, round: newRound(), size: n}
	jobs := make([]Job, n)
	for rank := range jobs {
		p := &process{link: localLink{w, identity{rank: rank, size: n, localSize: n}}}
		jobs[rank], _ = p.join(context.Background()) // a local link always opens
	}
	return jobs
}

// A localWorld stands in for the launcher of in-process ranks.
type localWorld struct {
	size    int
	aborted sync.Once

	mu     sync.Mutex
	values map[entry]string
	round  *round
}

// A round is one barrier. Once a round has failed it is never replaced.
type round struct {
	entered int
	done    chan struct{}
	err     error
}

func newRound() *round { return &round{done: make(chan struct{})} }

type localLink struct {
	*localWorld
	self identity
}

func (l localLink) open(context.Context) (identity, error) { return l.self, nil }

func (l localLink) put(name entry, value string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values[name] = value
	return nil
}

func (l localLink) get(name entry) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	value, ok := l.values[name]
	if !ok {
		return "", errNoKey
	}
	return value, nil
}

func (l localLink) barrier(ctx context.Context) error {
	l.mu.Lock()
	r := l.round
	r.entered++
	last := r.entered == l.size && r.err == nil
	if last {
		close(r.done)
		l.round = newRound()
	}
	l.mu.Unlock()
	if last {
		return nil
	}
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l localLink) abort(_ int, message string) {
	l.aborted.Do(func() { printAbort(message) })
	l.failBarriers("aborted")
}

func (l localLink) finalize() error {
	l.failBarriers("has left the job")
	return nil
}

// failBarriers fails the barrier under way and every later one.
func (l localLink) failBarriers(how string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.round; r.err == nil {
		r.err = fmt.Errorf("rank %d %s", l.self.rank, how)
		close(r.done)
	}
}

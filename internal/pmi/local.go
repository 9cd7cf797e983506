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
	w := &localWorld{released: make(chan struct{})}
	w.broken, w.fail = context.WithCancelCause(context.Background())
	jobs, all := make([]Job, n), parseRanks(formatRange(0, n-1), n)
	for rank := range jobs {
		p := &process{link: localLink{w, identity{rank: rank, size: n, local: all}}}
		jobs[rank], _ = p.newMember(context.Background()) // a local link always opens
	}
	return jobs
}

// A localWorld stands in for the launcher of in-process ranks.
type localWorld struct {
	values  sync.Map // strings, by entry
	aborted sync.Once
	// broken ends when a rank leaves or aborts. That fails the barrier under way and every later one.
	broken context.Context
	fail   func(error)

	mu       sync.Mutex
	entered  int
	released chan struct{} // closed when the barrier under way is complete
}

type localLink struct {
	*localWorld
	identity
}

func (l localLink) open(context.Context) (identity, error) { return l.identity, nil }

func (l localLink) put(name entry, value string) error {
	l.values.Store(name, value)
	return nil
}

func (l localLink) get(name entry) (string, error) {
	if value, ok := l.values.Load(name); ok {
		return value.(string), nil
	}
	return "", errNoKey
}

func (l localLink) barrier(ctx context.Context) error {
	l.mu.Lock()
	released := l.released
	if l.entered++; l.entered == l.size && l.broken.Err() == nil {
		close(released)
		l.entered = 0
		l.released = make(chan struct{})
	}
	l.mu.Unlock()
	return await(ctx, released, l.broken)
}

func (l localLink) abort(_ int, message string) {
	l.aborted.Do(func() { printAbort(message) })
	l.fail(fmt.Errorf("rank %d aborted", l.rank))
}

func (l localLink) finalize() error {
	l.fail(fmt.Errorf("rank %d has left the job", l.rank))
	return nil
}

package construct

import (
	"context"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
)

// A Sequence runs collectives that no revocation can end, so that this process must play its
// part even when its caller has stopped waiting. The zero Sequence is ready.
type Sequence struct {
	calling  sync.Mutex
	previous chan struct{} // closed when the last call's work is over
}

// Work is one of those collectives. It may make no communicator.
type Work func(context.Context) (*ch4.Comm, error)

// Do returns the results of work, which runs after that of earlier calls. If ctx ends first,
// work goes on alone, and the communicator that it makes, if any, is revoked and closed.
func (s *Sequence) Do(ctx context.Context, work Work) (*ch4.Comm, error) {
	if !s.calling.TryLock() {
		return nil, fault.Concurrent
	}
	defer s.calling.Unlock()
	type returned struct {
		made *ch4.Comm
		err  error
	}
	results := make(chan returned)
	previous, over := s.previous, make(chan struct{})
	s.previous = over
	go func() {
		defer close(over)
		if previous != nil {
			<-previous
		}
		made, err := work(context.WithoutCancel(ctx))
		select {
		case results <- returned{made, err}:
		case <-ctx.Done():
			if made != nil {
				made.Revoke(ctx.Err())
				_ = made.Close() // a revoked communicator holds no messages
			}
		}
	}()
	select {
	case r := <-results:
		return r.made, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

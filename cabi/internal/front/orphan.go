package front

import (
	"context"
	"slices"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/tune"
)

// orphans are operations whose requests were freed while they were active.
var orphans orphanage

type orphanage struct {
	mu      sync.Mutex
	list    []orphan
	sweepAt int
}

// An orphan has nobody to report a failure to.
type orphan struct {
	request   ch4.Request
	receiving bool
	declining bool           // it only tells the others of a bad argument; see decline.go
	reduction *userReduction // to be released when it has ended
}

func (o *orphanage) add(r ch4.Request, receiving bool) {
	o.adopt(orphan{request: r, receiving: receiving})
}

func (o *orphanage) adopt(x orphan) {
	if !x.request.Live() {
		return
	}
	for _, u := range o.appendAndSweep(x) {
		_ = u.release() // without the lock, since it may call the program
	}
}

// appendAndSweep collects the orphans that have ended, now and then, and returns their reductions.
func (o *orphanage) appendAndSweep(x orphan) (ended []*userReduction) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.list = append(o.list, x); len(o.list) <= o.sweepAt {
		return nil
	}
	o.list = slices.DeleteFunc(o.list, func(x orphan) bool {
		if !x.request.Ended() {
			return false
		}
		_, _ = x.request.Wait(forever)
		if x.reduction != nil {
			ended = append(ended, x.reduction)
		}
		return true
	})
	o.sweepAt = 2 * len(o.list)
	return ended
}

// finish waits for them all, except for receives that nothing has matched.
func (o *orphanage) finish() {
	bounded, cancel := context.WithTimeout(forever, tune.BadArgumentLinger)
	defer cancel()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, x := range o.list {
		switch {
		case x.declining:
			_, _ = x.request.Wait(bounded)
		case !x.receiving || !x.request.Cancel():
			_, _ = x.request.Wait(forever)
		}
	}
	o.list = nil
}

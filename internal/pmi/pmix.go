package pmi

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// A PMIxLibrary has the calls of PMIx's client library that a rank needs. They block.
type PMIxLibrary interface {
	Init() (rank int, err error)
	Size() (int, error)
	LocalPeers() (string, error) // the job's ranks on this host
	Put(key, value string) error
	Get(rank int, key string) (string, error)
	Fence() error
	Abort(code int)
	Finalize() error
}

// PMIx is set by package pmix, in a build with cgo.
var PMIx PMIxLibrary

// ErrNoPMIx starts the error of a build that cannot speak PMIx.
var ErrNoPMIx = errors.New("the launcher speaks PMIx, which this build lacks: " +
	"run srun --mpi=pmi2 or Methane's mpiexec")

// A pmixClient is the link to a launcher that speaks PMIx.
type pmixClient struct {
	opened  bool
	fencing chan struct{} // full while a fence, perhaps an abandoned one, is under way
}

func (p *pmixClient) open(context.Context) (self identity, err error) {
	switch {
	case PMIx == nil:
		return self, fmt.Errorf("%w, or build with cgo", ErrNoPMIx)
	case p.opened:
		return self, errJoinedOnce
	}
	if self.rank, err = PMIx.Init(); err != nil {
		return self, err
	}
	p.opened = true
	if self.size, err = PMIx.Size(); err != nil {
		return self, fmt.Errorf("ask for the job's size: %w", err)
	}
	peers, _ := PMIx.LocalPeers() // the launcher need not say
	self.local = parseRanks(peers, self.size)
	return self, nil
}

func (p *pmixClient) put(name entry, value string) error {
	// The mark keeps an empty value from turning into a null one.
	return PMIx.Put(chunkKey(name, 0), ":"+escape(value))
}

func (p *pmixClient) get(name entry) (string, error) {
	text, err := PMIx.Get(name.rank, chunkKey(name, 0))
	if err != nil {
		return "", err
	}
	return url.QueryUnescape(strings.TrimPrefix(text, ":"))
}

func (p *pmixClient) barrier(ctx context.Context) error {
	select {
	case p.fencing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	result := make(chan error, 1)
	go func() {
		err := PMIx.Fence()
		<-p.fencing
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *pmixClient) abort(code int, message string) {
	printBeforeAbort(message)
	PMIx.Abort(code)
}

func (p *pmixClient) finalize() error { return PMIx.Finalize() }

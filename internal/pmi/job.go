// Package pmi connects the ranks of a job to their launcher, through which
// they learn who they are and exchange addresses. It holds both ends of the
// PMI-1 protocol, and a PMIx client for a program that imports package pmix.
//
// A rank calls [Join] (job.go), which uses the launcher that the process found when it loaded
// (environ.go, claim.go). The [Job] then talks PMI-1 (client.go, over conn.go) or PMIx (pmix.go),
// or has all its ranks in this process (local.go). A launcher passes each rank's lines to a
// [Server] (server.go). Methane adds requests to PMI-1: wire.go lists the basic ones, and
// connection.go, question.go and report.go each open with their own.
package pmi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Job is one rank's view of the processes that were started with it.
// Its methods are safe from any goroutine.
type Job interface {
	Rank() int
	Size() int
	// LocalRanks lists the job's ranks on this host in rising order, or none if the
	// launcher does not say. The caller must not change the list.
	LocalRanks() []int
	// Put publishes a value of up to MaxValue bytes. Keys are scoped to this
	// Join and this rank.
	Put(key, value string) error
	// Barrier waits for every rank. It fails if one has exited without entering.
	Barrier(ctx context.Context) error
	// Get returns what rank put before a barrier.
	Get(rank int, key string) (string, error)
	// Abort asks the launcher to end the job and to print message, which goes to
	// standard error if the launcher cannot. The caller exits afterwards.
	Abort(code int, message string)
	// Parent is the port that was given to Spawn, or "" if the job was not spawned.
	Parent() string
	// Leave ends this Join. The process's last Leave finalizes PMI.
	Leave() error
}

// MaxValue is the length of the longest value that Put accepts.
const MaxValue = 64 << 10

var (
	errLeft       = errors.New("pmi: this rank has left the job")
	errJoinedOnce = errors.New("this launcher lets a process join only once: " +
		"keep one session open, or use Methane's mpiexec")
)

// An identity is what a launcher tells a rank about itself.
type identity struct {
	rank, size int
	local      []int // see Job.LocalRanks
	parent     string
}

// A link is a rank's connection to one kind of launcher.
type link interface {
	open(ctx context.Context) (identity, error)
	put(name entry, value string) error
	barrier(ctx context.Context) error
	get(name entry) (string, error)
	abort(code int, message string)
	finalize() error
}

// An entry names a published value.
type entry struct {
	join, rank int
	key        string
}

// A process counts the Joins that share a link.
type process struct {
	link link

	mu          sync.Mutex
	self        identity
	joins, live int
}

// Join joins the job that this process was started in. The n-th Join pairs
// with the n-th on the other ranks. Without a launcher the job has one rank.
func Join(ctx context.Context) (Job, error) {
	switch {
	case errLauncher != nil:
		return nil, errLauncher
	case thisProcess.link == nil:
		return Local(1)[0], nil
	}
	if err := takePlace(); err != nil {
		return nil, err
	}
	return thisProcess.newMember(ctx)
}

func (p *process) newMember(ctx context.Context) (Job, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live == 0 {
		self, err := p.link.open(ctx)
		if err != nil {
			return nil, wrap(err, "join the job")
		}
		p.self = self
	}
	p.joins++
	p.live++
	return &member{identity: p.self, process: p, join: p.joins}, nil
}

// A member is the Job that one Join returns.
type member struct {
	identity
	*process
	join int
	left atomic.Bool
}

func (m *member) Rank() int         { return m.rank }
func (m *member) Size() int         { return m.size }
func (m *member) LocalRanks() []int { return m.local }
func (m *member) Parent() string    { return m.parent }

// wrap says what an error, which may be nil, has happened in.
func wrap(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("pmi: %s: %w", fmt.Sprintf(format, args...), err)
}

func (m *member) Put(key, value string) error {
	if m.left.Load() {
		return errLeft
	}
	if len(value) > MaxValue {
		return fmt.Errorf("pmi: put %q: %d bytes is over the limit of %d", key, len(value), MaxValue)
	}
	return wrap(m.link.put(entry{m.join, m.rank, key}, value), "put %q", key)
}

func (m *member) Barrier(ctx context.Context) error {
	if m.left.Load() {
		return errLeft
	}
	return wrap(m.link.barrier(ctx), "barrier")
}

func (m *member) Get(rank int, key string) (string, error) {
	if m.left.Load() {
		return "", errLeft
	}
	if rank < 0 || rank >= m.size {
		return "", fmt.Errorf("pmi: get %q of rank %d: the job has %d ranks", key, rank, m.size)
	}
	value, err := m.link.get(entry{m.join, rank, key})
	return value, wrap(err, "get %q of rank %d", key, rank)
}

func (m *member) Abort(code int, message string) {
	m.link.abort(FailureCode(code), message)
}

func (m *member) Leave() error {
	if m.left.Swap(true) {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.live--; m.live > 0 {
		return nil
	}
	return wrap(m.link.finalize(), "finalize")
}

// FailureCode returns the exit status that stands for code, which is never 0.
func FailureCode(code int) int {
	return max(code&0xff, 1)
}

// printAbort shows the message of an abort that no launcher will show.
func printAbort(message string) {
	if message != "" {
		fmt.Fprintln(os.Stderr, strings.TrimRight(message, "\n"))
	}
}

// printBeforeAbort also waits for the launcher to read this rank's output,
// which Hydra drops once it has heard of the abort.
func printBeforeAbort(message string) {
	printAbort(message)
	for limit := time.Now().Add(time.Second); time.Now().Before(limit); time.Sleep(time.Millisecond) {
		if !pipeHoldsData(unix.Stdout) && !pipeHoldsData(unix.Stderr) {
			return
		}
	}
}

// Package session starts and ends a rank: it joins the launcher's job, reads the
// settings, and opens a device. Every front end begins here.
package session

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/shmmod"
)

// Config is what a program may set. The environment fills in what it leaves zero.
type Config struct {
	Netmod string
	Logger *zap.Logger
	Check  bool
	// Callers is the front end's to set, and not the program's.
	Callers progress.Mode
}

// A Session is one rank's membership of its job.
type Session struct {
	Device *ch4.Device
	Job    pmi.Job
	Check  bool // costly checks are wanted

	stopRecording func()

	closing  sync.Once
	mu       sync.Mutex
	cleanups map[*func()]struct{} // nil once it is closing
}

// OnClose has Close call release first, unless unregister is called before that.
func (s *Session) OnClose(release func()) (unregister func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cleanups == nil {
		return nil, ch4.ErrSessionClosed
	}
	s.cleanups[&release] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.cleanups, &release)
	}, nil
}

// A Fixture replaces the launcher, and optionally the netmod, for a rank that lives in
// a test's process.
type Fixture struct {
	Job     pmi.Job
	Network *netmod.Driver    // if set, it carries all traffic, or with Hosts, that between hosts
	Hosts   []int             // if set, the host that each rank is to behave as if it were on
	Opened  func(*ch4.Device) // if set, it is told of the rank's device
}

type fixtureKey struct{}

// WithFixture returns a context with which [Open] uses the fixture.
func WithFixture(ctx context.Context, fixture Fixture) context.Context {
	return context.WithValue(ctx, fixtureKey{}, fixture)
}

// joining keeps the barriers of two Opens from interleaving differently on different ranks.
var joining sync.Mutex

// Open is collective over the job.
func Open(ctx context.Context, cfg Config) (*Session, error) {
	set, err := readSettings(cfg)
	if err != nil {
		return nil, err
	}
	fixture, inTest := ctx.Value(fixtureKey{}).(Fixture)
	if !inTest {
		joining.Lock()
		defer joining.Unlock()
		if fixture.Job, err = pmi.Join(ctx); err != nil {
			return nil, err
		}
	}
	s := &Session{Job: fixture.Job, Check: set.check, cleanups: map[*func()]struct{}{}}
	if err := s.openDevice(ctx, set, fixture); err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	return s, nil
}

func (s *Session) openDevice(ctx context.Context, set settings, fixture Fixture) (err error) {
	job, network := s.Job, fixture.Network
	cfg := ch4.Config{
		LocalSize: job.LocalSize(), LocalRank: set.localRank, Cores: set.cores, Callers: set.callers,
	}
	cfg.Config = conn.Config{
		Rank: job.Rank(), Size: job.Size(),
		SharedMemory: set.sharedMemory && (network == nil || fixture.Hosts != nil),
		Hosts:        fixture.Hosts,
		Locate:       s.locate,
		Logger:       set.logger.With(zap.Int("rank", job.Rank())),
	}
	if status := pmi.StatusOf(job); status != nil {
		cfg.Finalized, cfg.Exited = status.Finalized, status.Exited
		cfg.GiveUp, cfg.GaveUp = status.GiveUp, status.GaveUp
	}
	if cfg.Netmod, err = s.chooseNetmod(set, fixture); err != nil {
		return err
	}
	if launcher, err := strconv.Atoi(os.Getenv("METHANE_LAUNCHER_PID")); err == nil {
		shmmod.AllowPeers(launcher)
	}
	reporter := pmi.NewReporter(job, inspect)
	if cfg.Job, cfg.Secret, err = s.shareIdentity(ctx); err != nil {
		return err
	}
	if err := s.startRecording(reporter, cfg.Job); err != nil {
		return err
	}
	if s.Device, err = ch4.Open(cfg); err != nil {
		return err
	}
	if fixture.Opened != nil {
		fixture.Opened(s.Device)
	}
	if s.SpansHosts() {
		if err := s.publishAddrs(); err != nil {
			return err
		}
	}
	// After this barrier everybody listens, so a rank that refuses a call has gone. It also
	// tells mpiexec that the rank can answer questions.
	return job.Barrier(ctx)
}

// The names of the process sets.
const (
	PsetWorld = "mpi://WORLD"
	PsetSelf  = "mpi://SELF"
)

// ProcessSet returns the ranks of the job that are in a process set.
func (s *Session) ProcessSet(name string) (ranks []int, _ error) {
	switch {
	case strings.EqualFold(name, PsetSelf):
		return []int{s.Job.Rank()}, nil
	case !strings.EqualFold(name, PsetWorld):
		return nil, fault.Arg.Errorf("there is no process set %q, only %s and %s", name, PsetWorld, PsetSelf)
	}
	for rank := range s.Job.Size() {
		ranks = append(ranks, rank)
	}
	return ranks, nil
}

// SpansHosts reports whether the job may have ranks on other hosts.
func (s *Session) SpansHosts() bool { return s.Job.Size() > 1 && s.Job.LocalSize() != s.Job.Size() }

func (s *Session) shareIdentity(ctx context.Context) (id av.JobID, secret control.Secret, err error) {
	const key = "identity"
	identity := make([]byte, len(id)+len(secret))
	if s.Job.Rank() == 0 {
		rand.Read(identity)
	}
	if s.Job.Size() > 1 {
		if s.Job.Rank() == 0 {
			err = s.Job.Put(key, hex.EncodeToString(identity))
		}
		if err == nil {
			err = s.Job.Barrier(ctx)
		}
		if err == nil && s.Job.Rank() != 0 {
			var text string
			if text, err = s.Job.Get(0, key); err == nil {
				identity, err = hex.DecodeString(text)
			}
		}
	}
	if err == nil && len(identity) != len(id)+len(secret) {
		err = errors.New("rank 0 published a malformed job identity")
	}
	if err != nil {
		return id, secret, err
	}
	return av.JobID(identity), control.Secret(identity[len(id):]), nil
}

const addrsKey = "addrs"

func (s *Session) publishAddrs() error {
	card, err := s.Device.Card(true)
	if err != nil {
		return err
	}
	text, err := json.Marshal(card.Addrs)
	if err != nil {
		return err
	}
	return s.Job.Put(addrsKey, string(text))
}

func (s *Session) locate(rank int) (addrs []netip.AddrPort, err error) {
	if !s.SpansHosts() {
		return nil, nil
	}
	text, err := s.Job.Get(rank, addrsKey)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(text), &addrs); err != nil {
		return nil, fmt.Errorf("the addresses of rank %d: %w", rank, err)
	}
	return addrs, nil
}

// Close finalizes the rank. See [ch4.Device.Close].
func (s *Session) Close(ctx context.Context) (err error) {
	s.closing.Do(func() {
		s.mu.Lock()
		cleanups := s.cleanups
		s.cleanups = nil
		s.mu.Unlock()
		for release := range cleanups {
			(*release)()
		}
		var failures []error
		if s.Device != nil {
			failures = append(failures, pmi.RecordFinalized(s.Job))
			err = s.Device.Close(ctx)
		}
		if s.stopRecording != nil {
			s.stopRecording()
		}
		if failure := errors.Join(append(failures, s.Job.Leave())...); failure != nil {
			err = errors.Join(failure, err)
		}
	})
	return err
}

// DelayIfSecondary precedes an abort. If its cause is only the effect of another rank's failure, it
// gives the launcher time to hear of that first, and returns true.
func DelayIfSecondary(cause error) bool {
	secondary := errors.Is(cause, fault.ProcFailed) || errors.Is(cause, fault.Revoked)
	if secondary {
		time.Sleep(tune.SecondaryAbortDelay)
	}
	return secondary
}

// Abort ends the job with the given exit code, and has the message printed once.
func (s *Session) Abort(code int, message string) {
	trace.Flush()
	s.Job.Abort(code, message)
	os.Exit(pmi.FailureCode(code))
}

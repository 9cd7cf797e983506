// Package session starts and ends a rank: it joins the launcher's job, reads the
// settings, and opens a device. Every front end begins here.
package session

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/pmi"
	_ "github.com/methane/methane/internal/pmi/pmix" // for launchers that speak PMIx
	"github.com/methane/methane/internal/topology"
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

	inTest        bool         // it has a Fixture, and so shares its process with other ranks
	pool          *shmmod.Pool // or nil
	stopRecording func()

	closing sync.Once
	mu      sync.Mutex
	owned   map[any]func() // nil once it is closing
}

// Own has release called once: by Release with the same key, or else at the start of Close. If that
// has begun, Own calls it at once, and fails. It must not use the session.
func (s *Session) Own(key any, release func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owned == nil {
		release()
		return ch4.ErrSessionClosed
	}
	s.owned[key] = release
	return nil
}

// Release releases what the session owns under a key, and reports whether there was anything.
func (s *Session) Release(key any) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	release, found := s.owned[key]
	if found {
		delete(s.owned, key)
		release()
	}
	return found
}

// A Fixture replaces the launcher, and optionally the netmod, for a rank that lives in
// a test's process.
type Fixture struct {
	Job     pmi.Job
	Network *netmod.Driver      // if set, it carries all traffic, or with Hosts, that between hosts
	Hosts   []int               // if set, the host that each rank is to behave as if it were on
	Allowed *topology.Allowance // if set, it stands in for that of the process
	Opened  func(*ch4.Device)   // if set, it is told of the rank's device
	// Nearby has the ranks connect as they start. Without it, a small test meets the first contacts of a large job.
	Nearby bool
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
	device, err := cfg.readSettings()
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
	s := &Session{Job: fixture.Job, Check: cfg.Check, inTest: inTest, owned: map[any]func(){}}
	if err := s.openDevice(ctx, device, cfg.Netmod, fixture); err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	return s, nil
}

// openDevice completes cfg, which has the settings, with what the job says.
func (s *Session) openDevice(
	ctx context.Context, cfg ch4.Config, netmod string, fixture Fixture,
) (err error) {
	job := s.Job
	cfg.Rank = job.Rank()
	cfg.Size = job.Size()
	cfg.LocalSize, cfg.LocalRank = len(job.LocalRanks()), slices.Index(job.LocalRanks(), cfg.Rank)
	cfg.Hosts = fixture.Hosts
	cfg.Locate = s.locate
	if status := pmi.StatusOf(job); status != nil {
		cfg.Finalized, cfg.Exited = status.Finalized, status.Exited
		cfg.GiveUp, cfg.GaveUp = status.GiveUp, status.GaveUp
	}
	if err := s.chooseNetmod(&cfg, netmod, fixture); err != nil {
		return err
	}
	cfg.Logger = cfg.Logger.With(zap.Int("rank", cfg.Rank))
	if launcher := pmi.LauncherPID(job); launcher > 0 {
		shmmod.AllowPeers(launcher)
	}
	reporter := pmi.NewReporter(job, inspect)
	identity := make([]byte, len(cfg.Job)+len(cfg.Secret))
	host := host{job: job, cfg: &cfg, allowed: topology.Allowed()}
	if fixture.Allowed != nil {
		host.allowed = *fixture.Allowed
	}
	if err := host.publish(); err != nil {
		return err
	}
	if err := s.shareRandom(ctx, identity); err != nil {
		return err
	}
	share, err := host.agree(ctx)
	defer host.poolFile.Close() // which does nothing for nil
	s.pool = cfg.Pool
	if err != nil {
		return err
	}
	if !s.inTest {
		fitProcs(share)
	}
	cfg.Job = av.JobID(identity)
	cfg.Secret = control.Secret(identity[len(cfg.Job):])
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
	if err := job.Barrier(ctx); err != nil {
		return err
	}
	if !s.inTest || fixture.Nearby {
		s.Device.ConnectNearby(ctx, job.LocalRanks())
	}
	// The ranks have woken each other, which tends to leave them on the same cores.
	if !s.inTest && cfg.LocalSize > 1 && topology.Unbound(cfg.Cores) {
		topology.SpreadOut(cfg.LocalRank, cfg.LocalSize)
	}
	return nil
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
		return nil, fault.Arg.Errorf("there is no process set %q, only %s and %s",
			name, PsetWorld, PsetSelf)
	}
	for rank := range s.Job.Size() {
		ranks = append(ranks, rank)
	}
	return ranks, nil
}

// SpansHosts reports whether the job may have ranks on other hosts.
func (s *Session) SpansHosts() bool {
	return s.Job.Size() > 1 && len(s.Job.LocalRanks()) != s.Job.Size()
}

// shareRandom fills identity with the same random bytes on every rank. It includes a barrier.
func (s *Session) shareRandom(ctx context.Context, identity []byte) error {
	const key = "identity"
	if s.Job.Rank() == 0 {
		rand.Read(identity)
		if s.Job.Size() == 1 {
			return nil
		}
		if err := s.Job.Put(key, hex.EncodeToString(identity)); err != nil {
			return err
		}
	}
	if err := s.Job.Barrier(ctx); err != nil || s.Job.Rank() == 0 {
		return err
	}
	text, err := s.Job.Get(0, key)
	if err != nil {
		return err
	}
	decoded, err := hex.DecodeString(text)
	if err != nil || len(decoded) != len(identity) {
		return errors.New("rank 0 published a malformed job identity")
	}
	copy(identity, decoded)
	return nil
}

const addrsKey = "addresses"

func (s *Session) publishAddrs() error {
	card, err := s.Device.Card(true)
	if err != nil {
		return err
	}
	return putValue(s.Job, addrsKey, card.Addrs)
}

func (s *Session) locate(rank int) (addrs []netip.AddrPort, err error) {
	if s.SpansHosts() {
		err = getValue(s.Job, rank, addrsKey, &addrs)
	}
	return addrs, err
}

// Close finalizes the rank. See [ch4.Device.Close].
func (s *Session) Close(ctx context.Context) (err error) {
	s.closing.Do(func() {
		s.mu.Lock()
		for _, release := range s.owned {
			release()
		}
		s.owned = nil
		s.mu.Unlock()
		var unreported error
		if s.Device != nil {
			unreported = pmi.RecordFinalized(s.Job)
			err = s.Device.Close(ctx)
		}
		s.pool.Close()
		if s.stopRecording != nil {
			s.stopRecording()
		}
		if failure := errors.Join(unreported, s.Job.Leave()); failure != nil {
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

package ch4

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/fifo"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/shmmod"
)

// Config tells a device who it is, and how to reach the rest of its job.
type Config struct {
	conn.Config
	LocalSize int          // the job's ranks on this host
	LocalRank int          // this one's place among them, or -1 if that is not known
	Cores     int          // that those ranks share
	Pool      *shmmod.Pool // of their shared memory, or nil; it stays the caller's
	// Callers says whether the program calls from goroutines or from C threads, which wait differently.
	Callers progress.Mode
}

// A Device is one rank's runtime. Its methods, and those of what it returns, are
// safe from any goroutine.
type Device struct {
	engine   progress.Engine // which has the lock
	conns    conn.Manager
	comms    commTable
	ops      opPool
	store    store // of unexpected messages
	loop     loopback
	watchdog watchdog // see failure.go

	scheduled  fifo.Queue[*peer] // those with work for the next poll
	watches    []*op             // see WatchCounter
	hasInboxes atomic.Bool       // for those who lack the lock
	inboxes    []*Inbox
	quiet      *Quiet
	anyRevoked bool
	nobody     progress.Waiter // marks an op that a blocking call will wait for next
	transfers  int             // whose buffers a transport has
	losses     int             // peers that are dead or unreachable
	keepPosted bool            // see KeepReceivesPosted
	closing    bool

	// These do not change after Open.
	cfg               Config
	self              *peer
	world, solo, base *Comm
}

// The ranks that live in this process.
var devices sync.Map // of *Device

func (d *Device) lock()   { d.engine.Lock() }
func (d *Device) unlock() { d.engine.Unlock() }

// Open starts a device, which the other ranks can reach as soon as it returns.
func Open(cfg Config) (_ *Device, err error) {
	d := &Device{cfg: cfg}
	d.watchdog.timer = time.AfterFunc(netmod.Forever, d.runWatchdog)
	defer func() {
		if err != nil {
			d.shutDown()
			err = shortage.Explain(err)
		}
	}()
	host := progress.Host{Ranks: cfg.LocalSize, Rank: cfg.LocalRank, Cores: cfg.Cores}
	if err := d.engine.Start(host, cfg.Callers); err != nil {
		return nil, err
	}
	if err := d.openWorld(); err != nil {
		return nil, err
	}
	if err := d.conns.Listen(); err != nil {
		return nil, err
	}
	devices.Store(d, nil)
	return d, nil
}

// openWorld links the rank to itself, and makes the communicators whose context ids every rank knows.
func (d *Device) openWorld() error {
	d.lock()
	defer d.unlock()
	if err := d.engine.Add(ownWork{d}, false); err != nil {
		return err
	}
	all, err := d.conns.Init(d.cfg.Config, &d.engine, d.newPeer)
	if err != nil {
		return err
	}
	d.self, err = d.peerOf(all.Handle(d.cfg.Rank))
	if err != nil {
		return err
	}
	d.loop = loopback{sink: d.self, engine: &d.engine}
	d.self.LinkUp(&d.loop, d.self.InitialCredit(), false)
	d.self.ready = true
	d.world = d.newComm()
	d.solo = d.newComm()
	d.base = d.newComm()
	return errors.Join(
		d.world.bind(&Shape{Name: "world", Members: all, Me: d.cfg.Rank}),
		d.solo.bind(&Shape{Name: "self", Members: all.Select([]int{d.cfg.Rank})}),
		d.base.bind(&Shape{Name: "session", Members: all, Me: d.cfg.Rank}),
	)
}

// World returns the communicator of the whole job.
func (d *Device) World() *Comm { return d.world }

// Self returns the communicator of this rank alone.
func (d *Device) Self() *Comm { return d.solo }

// Base is like World, but is kept from programs, so that they can neither close nor revoke it.
func (d *Device) Base() *Comm { return d.base }

// Logger returns the device's logger.
func (d *Device) Logger() *zap.Logger { return d.cfg.Logger }

// Host is equal on the ranks that run on one host.
func (d *Device) Host() uint64 {
	if d.cfg.Hosts != nil {
		return topology.ID() + uint64(d.cfg.Hosts[d.cfg.Rank])<<1
	}
	return topology.ID()
}

// ErrorForPeer words a local failure for another process: it names this rank and its host.
func (d *Device) ErrorForPeer(err error) string { return d.conns.ErrorForPeer(err).Error() }

// LocalSize returns how many ranks of this job are on this host.
func (d *Device) LocalSize() int { return d.cfg.LocalSize }

// SharesMemory reports whether ranks on one host may map regions together.
func (d *Device) SharesMemory() bool { return d.cfg.SharedMemory }

// Pool returns the shared memory of the job's ranks on this host, or nil.
func (d *Device) Pool() *shmmod.Pool { return d.cfg.Pool }

// ConnectNearby is [conn.Manager.ConnectNearby].
func (d *Device) ConnectNearby(ctx context.Context, local []int) {
	d.lock()
	defer d.unlock()
	d.conns.ConnectNearby(ctx, local)
}

// LastOnCore is [progress.Engine.LastOnCore].
func (d *Device) LastOnCore() progress.Backoff { return d.engine.LastOnCore() }

// Cores returns how many cores this host's ranks share.
func (d *Device) Cores() int { return d.cfg.Cores }

// Crowded reports whether the host has more ranks than cores.
func (d *Device) Crowded() bool { return d.engine.Crowded() }

// Progress polls once, for a caller that loops without waiting for anything.
func (d *Device) Progress() {
	d.lock()
	defer d.unlock()
	if !d.closing {
		d.engine.Progress()
	}
}

// WakeBackground is for a caller that is about to sleep, on something that a poll may have to bring.
func (d *Device) WakeBackground() {
	d.lock()
	defer d.unlock()
	d.engine.WakeBackground()
}

// Backoff paces a short wait on shared memory, which needs no polling.
func (d *Device) Backoff() progress.Backoff { return d.engine.Backoff() }

// Yield lets others run if they need this core, for a caller that the program calls in a loop.
func (d *Device) Yield() { d.engine.Yield() }

// shutDown releases what the device holds. The lock is not held.
func (d *Device) shutDown() {
	d.conns.Shutdown(ErrSessionClosed)
	d.engine.Stop()
	d.conns.CloseTransports()
	d.lock()
	defer d.unlock()
	d.watchdog.timer.Stop()
	d.loop = loopback{}
	devices.Delete(d)
}

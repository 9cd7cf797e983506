package ch4

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/topology"
)

// Spinning pays only while nobody else needs the core, or Go's P. The functions here find out
// who does, and step aside.

const (
	// Switching to another process and back takes at least this.
	minSwitchTime = 2500 * time.Nanosecond
	// A rank that shares its core needlessly moves, but no more often than this.
	moveEvery = time.Millisecond
)

type cores struct {
	crowded    atomic.Bool   // the host has more ranks than cores
	neighbours int           // ranks of other jobs on this host
	oneP       bool          // GOMAXPROCS is 1
	spareP     bool          // this rank has one core, and two Ps
	sharesCore atomic.Bool   // with a peer, by the look of the last yield
	nextMove   time.Duration // the earliest time to change cores again
	gaveWay    time.Duration
}

// countNeighbour notes that a connection has come or gone.
func (d *Device) countNeighbour(p *peer, change int) {
	if p != nil && p.Process().Neighbour {
		d.neighbours += change
	}
	d.crowded.Store(d.cfg.LocalSize+d.neighbours > d.cfg.Cores)
}

// giveWay lets other goroutines run, and use the device.
func (d *Device) giveWay() {
	d.woke = false
	d.unlock()
	runtime.Gosched()
	d.lock()
}

// yieldCore offers the core to a peer. The scheduler may have put one on it although the
// host has room, and can take seconds to part them, as neither ever sleeps.
func (d *Device) yieldCore(now time.Duration) {
	d.unlock()
	spin.YieldCore()
	d.lock()
	// A yield that comes back at once ran nobody, and a long one ran somebody who is not polling.
	away := spin.Clock() - now
	shares := away > minSwitchTime && away < selfishTime*3
	again := d.sharesCore.Swap(shares)
	if away < minSwitchTime || now < d.nextMove || d.crowded.Load() {
		return
	}
	switch local := d.cfg.LocalRank; {
	case d.neighbours == 0 && d.cfg.LocalSize > 1 && uint(local) < uint(d.cfg.LocalSize):
		// Whoever that was, a rank of this job does not meet another in its own share of the cores.
		d.nextMove = now + moveEvery
		d.unlock()
		topology.SpreadOut(local, d.cfg.LocalSize)
		d.lock()
	case shares && again && rand.N(16) == 0: // the peer sees the same, and must not leave too
		d.nextMove = now + moveEvery
		d.unlock()
		topology.ChangeCore()
		d.lock()
	}
}

// sharesP reports whether the goroutine that the poller waits for may need its P.
func (d *Device) sharesP() bool { return d.oneP || deviceCount.Load() > 1 }

// rest lets others run after a test that came to nothing, since its caller may be spinning.
func (d *Device) rest() {
	d.runHandlers()
	if sharesP := d.sharesP(); sharesP || d.crowded.Load() {
		d.unlock()
		if sharesP {
			runtime.Gosched()
		} else {
			spin.YieldCore()
		}
		d.lock()
	}
}

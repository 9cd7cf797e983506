package ch4

import (
	"runtime"
	"time"

	"github.com/methane/methane/netmod"
)

// takeover is how long the program may leave the transports alone before the
// background goroutine polls them, so that transfers and goodbyes advance meanwhile.
const takeover = time.Millisecond

func (d *Device) openProgress() error {
	d.polls = 1 // so that no peer starts out in a burst
	d.summoned = make(chan struct{}, 1)
	d.oneP = runtime.GOMAXPROCS(0) == 1
	d.spareP = runtime.GOMAXPROCS(0) == 2 && d.cfg.Cores < 2*d.cfg.LocalSize
	d.countNeighbour(nil, 0)
	return d.sleeper.open()
}

// countNeighbour notes that a connection has come or gone.
func (d *Device) countNeighbour(p *peer, change int) {
	if p != nil && p.table != d.self.table && p.conn.Local() {
		d.neighbours += change
	}
	d.crowded.Store(d.cfg.LocalSize+d.neighbours > d.cfg.Cores)
}

// summon has the background goroutine take over now.
func (d *Device) summon() {
	if d.busy = false; !d.asleep {
		d.sitting.Rise()
		select {
		case d.summoned <- struct{}{}:
		default:
		}
	}
}

// rouse ends the background goroutine's sleep. Touching a transport disarms it, so
// the goroutine has to stand by to arm it again.
func (d *Device) rouse() {
	if d.asleep {
		d.asleep, d.busy = false, true
		d.sleeper.interrupt()
	}
}

// pollOnce acts on news from a control socket, without posing as a program that
// will poll again.
func (d *Device) pollOnce() {
	busy := d.busy
	d.poll()
	if !busy {
		d.summon()
	}
}

func (d *Device) background() {
	standby := time.NewTimer(takeover)
	defer standby.Stop()
	d.lock()
	defer d.unlock()
	for d.life.Err() == nil {
		if d.due.len() > 0 {
			busy := d.busy // a handler's polls are not the program's
			d.runHandlers()
			d.busy = busy
			continue // the device may have been shut down meanwhile
		}
		if d.busy || d.poller != nil {
			d.standBy(standby)
			continue
		}
		happened := d.poll()
		d.busy = false
		nap := time.Duration(0)
		if !happened && d.due.len() == 0 {
			nap = d.arm()
		}
		if nap > 0 {
			d.asleep = true
			d.sleeper.prepare(nap)
			d.unlock()
			d.sleeper.sleep()
			d.lock()
			d.sleeper.disarm()
			d.asleep = false
		} else if d.woke || d.knocking.Load() > 0 || d.sharesP() {
			d.woke = false
			d.unlock()
			runtime.Gosched()
			d.lock()
		}
	}
}

// standBy waits out one period in which the program may be polling.
func (d *Device) standBy(timer *time.Timer) {
	// Where goroutines take quick turns at the device, Go wakes a thread for the idle P at
	// nearly every turn, and on a single core that doubles the cost. Sitting on that P, which
	// is there for this goroutine's sake, keeps the turns on one thread.
	const quickTurns = 32
	sit := d.spareP && d.handovers > quickTurns && !d.sharesP()
	d.busy, d.handovers = false, 0
	d.unlock()
	defer d.lock()
	if sit {
		d.sitting.Sit(takeover)
		runtime.Gosched()
		return
	}
	timer.Reset(takeover)
	select {
	case <-timer.C:
	case <-d.summoned:
	case <-d.life.Done():
	}
}

// arm returns for how long the transports may be left to their descriptors.
func (d *Device) arm() time.Duration {
	if d.loop.pending {
		return 0
	}
	nap := netmod.Forever
	for transport := range d.transports() {
		if nap = min(nap, transport.Arm()); nap == 0 {
			break
		}
	}
	return nap
}

package ch4

import (
	"runtime"
	"time"

	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/netmod"
)

// The background goroutine polls while the program does not, so that transfers and goodbyes
// advance meanwhile. With nothing to do it is asleep, on the transports' descriptors. While the
// program polls it stands by, on an alarm alone. The program keeps putting that alarm off,
// as each wake-up would take the core from a rank for several switches between threads.

const (
	// How long the program may leave the transports alone.
	takeover = time.Millisecond
	// The alarm is looked at once in this many polls.
	pollsPerPostponement = 32
	// More handovers than this in one period mean that goroutines take quick turns.
	quickTurns = 32
)

func (d *Device) openProgress() error {
	d.polls = 1 // so that no peer starts out in a burst
	d.oneP = runtime.GOMAXPROCS(0) == 1
	d.spareP = runtime.GOMAXPROCS(0) == 2 && d.cfg.Cores < 2*d.cfg.LocalSize
	d.countNeighbour(nil, 0)
	return d.sleeper.open()
}

// summon has the background goroutine take over now.
func (d *Device) summon() {
	if d.busy = false; !d.asleep {
		d.alert()
	}
}

// alert wakes the background goroutine, whatever it waits for.
func (d *Device) alert() {
	d.sitting.Wake()
	d.sleeper.interrupt()
}

// rouse has the background goroutine stand by, if it is asleep. Touching a transport
// disarms that, so the goroutine must come back to arm it again.
func (d *Device) rouse() {
	if d.asleep {
		d.endSleep()
	}
}

func (d *Device) endSleep() {
	d.asleep = false
	d.sleeper.disarm()
	d.setAlarm()
}

func (d *Device) setAlarm() {
	d.alarmSet = spin.Clock()
	d.sleeper.setAlarm(takeover)
}

// postponeAlarm also cancels an alert that the background goroutine has yet to see, so it must
// leave the alarm alone if that goroutine has more to do than poll.
func (d *Device) postponeAlarm() {
	if spin.Clock()-d.alarmSet > takeover/2 && !d.wantsSeat() && d.due.len() == 0 && !d.closing {
		d.handovers = 0
		d.setAlarm()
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
			d.standBy()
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
			d.sleeper.arm()
			d.sleeper.setAlarm(nap)
			d.unlock()
			d.sleeper.sleep()
			if d.lock(); d.asleep {
				d.asleep = false
				d.sleeper.disarm()
			}
		} else if d.woke || d.knocking.Load() > 0 || d.sharesP() {
			d.giveWay()
		}
	}
}

// wantsSeat reports whether the background goroutine should keep its P while it stands by.
// Where goroutines take quick turns at the device, Go wakes a thread for the idle P at
// nearly every turn, and on a single core that doubles the cost. Sitting on that P, which
// is there for this goroutine's sake, keeps the turns on one thread.
func (d *Device) wantsSeat() bool { return d.spareP && d.handovers > quickTurns && !d.sharesP() }

// standBy waits until the program has not polled for a while, or may have stopped.
func (d *Device) standBy() {
	sit := d.wantsSeat()
	if d.busy, d.handovers = false, 0; !sit {
		d.setAlarm()
	}
	d.unlock()
	defer d.lock()
	if sit {
		d.sitting.Sleep(takeover)
		runtime.Gosched()
	} else {
		d.sleeper.sleep()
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

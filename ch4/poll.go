package ch4

import (
	"time"

	"github.com/methane/methane/netmod"
)

// ownWork is the device as a [progress.Source]: its messages to itself, and the peers that have
// packets queued. It is polled after the transports, which may have made room for those.
type ownWork struct{ dev *Device }

func (w ownWork) Poll() bool {
	d := w.dev
	happened := d.loop.pending
	if happened {
		d.deliverToSelf()
	}
	for i := 0; i < len(d.scheduled); { // advance may add peers
		p := d.scheduled[i]
		moved, more := p.advance()
		happened = happened || moved
		if more {
			i++
			continue
		}
		p.scheduled = false
		last := len(d.scheduled) - 1
		d.scheduled[i], d.scheduled[last] = d.scheduled[last], nil
		d.scheduled = d.scheduled[:last]
	}
	return happened
}

// Arm need not look at the peers: a link that has refused a packet tells when it has room.
func (w ownWork) Arm() time.Duration {
	if w.dev.loop.pending {
		return 0
	}
	return netmod.Forever
}

func (ownWork) Fd() int { return -1 }

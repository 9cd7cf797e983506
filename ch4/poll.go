package ch4

// poll advances everything once, and reports whether anything happened.
func (d *Device) poll() (happened bool) {
	d.busy = true
	d.rouse()
	if d.polls++; d.polls%pollsPerPostponement == 0 {
		d.postponeAlarm()
	}
	if d.shm != nil && d.shm.Poll() {
		happened = true
	}
	if d.loop.pending {
		d.deliverToSelf()
		happened = true
	}
	if len(d.networks) > 0 && !d.mayIgnoreNetwork() {
		for _, n := range d.networks {
			if n.Poll() {
				happened = true
			}
		}
	}
	d.held = false
	if len(d.attended) > 0 && d.advancePeers() {
		happened = true
	}
	return happened
}

// mayIgnoreNetwork keeps most system calls out of a wait on shared memory.
func (d *Device) mayIgnoreNetwork() bool {
	w := d.poller
	return !d.held && d.polls%16 != 0 && w != nil && w.op != nil && w.op.peer != nil && !w.op.peer.needsPoll
}

func (d *Device) advancePeers() (happened bool) {
	for i := 0; i < len(d.attended); { // advance may add peers
		p := d.attended[i]
		moved, more := p.advance()
		if happened = happened || moved; more {
			i++
			continue
		}
		p.attended = false
		last := len(d.attended) - 1
		d.attended[i], d.attended[last] = d.attended[last], nil
		d.attended = d.attended[:last]
	}
	return happened
}

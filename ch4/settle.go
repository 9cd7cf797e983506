package ch4

import "time"

// A send that has completed is delivered even if this process ends at once. On shared memory
// the packet is the receiver's as soon as it is committed. A [netmod.Buffered] link may still
// hold it, and so may the fabric beneath, so there a send completes when its last packet is settled.

// completesAtOnce reports whether a send that fits in a packet can do without an op.
func (p *peer) completesAtOnce() bool { return p.ready && p.buffered == nil }

// completeSend follows the commit of a send's last packet.
func (p *peer) completeSend(o *op) {
	if p.buffered == nil || p.buffered.Transmitted() == p.sent {
		o.complete(nil)
		return
	}
	o.state, o.order = opSettling, p.sent
	p.settling.push(opRef{o, o.gen})
	p.attend()
}

func (o *op) settled() bool { return o.peer.buffered.Transmitted() >= o.order }

// completeSettled reports whether there were any such sends.
func (p *peer) completeSettled() (happened bool) {
	for ; p.settling.len() > 0; happened = true {
		ref := *p.settling.front()
		waits := ref.op.gen == ref.gen && ref.op.state == opSettling
		if waits && !ref.op.settled() {
			break
		}
		p.settling.pop()
		if waits {
			ref.op.complete(nil)
		}
	}
	return happened
}

// lastPacketsTime is how long a dead peer's settled packets may trail the end of its control socket.
const lastPacketsTime = 20 * time.Millisecond

// Drain implements [conn.Peer]. It delivers what a peer sent while it lived. It may release the lock for a moment.
func (p *peer) Drain() {
	d, epoch := p.dev, p.Epoch()
	p.pollOut()
	if p.Epoch() != epoch || p.buffered == nil {
		return
	}
	d.engine.WakeBackground()
	d.unlock()
	time.Sleep(lastPacketsTime)
	d.lock()
	p.pollOut()
}

// pollOut polls for a ring's worth of packets. A fabric's poll may advance without showing it.
func (p *peer) pollOut() {
	d := p.dev
	for range 64 {
		if !d.engine.Drain() && p.buffered == nil {
			break
		}
	}
}

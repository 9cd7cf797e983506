package ch4

import (
	"fmt"
	"time"

	"github.com/methane/methane/netmod"
)

// A fabric may try for ever to connect where there is no route, or too little locked memory. A
// stopped peer looks the same, and is no failure. So if a link's first packet does not settle:
//
//	ping  ->      on the control socket
//	      <-      pong; the peer is running, and from now on the link has connectTime
const pingAfter = time.Second

var connectTime = 30 * time.Second // tests shorten it

// unlessConnected calls do, under the lock, if nothing has settled on this link by then.
func (p *peer) unlessConnected(wait time.Duration, do func()) {
	d, link := p.dev, p.buffered
	time.AfterFunc(wait, func() {
		d.lock()
		defer d.unlock()
		if d.life.Err() == nil && p.buffered == link && link.Transmitted() == 0 {
			do()
		}
	})
}

// watchFirstPacket follows the first commit on a buffered link.
func (p *peer) watchFirstPacket() {
	p.unlessConnected(pingAfter, func() { p.say(notice{Ping: true}) })
}

func (p *peer) hearPong() {
	p.unlessConnected(connectTime, func() {
		p.Fail(fmt.Errorf("%w in %v: see to the routes, firewalls and ulimit -l, or set METHANE_NETMOD to another",
			netmod.ErrNoPath, connectTime))
	})
}

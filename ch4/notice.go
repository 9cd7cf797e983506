package ch4

import (
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/shortage"
)

// A notice is what the control socket carries after the handshake.
type notice struct {
	Goodbye *farewell `json:",omitempty"`
	Ack     bool      `json:",omitempty"`
	Region  *shared   `json:",omitempty"`
	Ping    bool      `json:",omitempty"` // see path.go
	Pong    bool      `json:",omitempty"`
	// Unreachable comes before a hang-up that is no death.
	Unreachable peerError `json:",omitempty"`
}

// say sends a notice. There are so few that the socket never fills.
func (p *peer) say(n notice) {
	if err := p.conn.Send(n); err != nil && !control.HungUp(err) {
		p.Fail(err) // listen finds out about a hang-up, after reading what came before it
	}
}

// listen reads the control socket until it ends. It takes the lock.
func (p *peer) listen(conn *control.Conn) {
	d := p.dev
	for alive := true; alive; {
		var n notice
		files, err := conn.Receive(&n)
		d.lock()
		switch {
		case p.conn != conn || d.life.Err() != nil:
		case n.Region != nil && (shortage.Is(err) || err == nil && len(files) == 1):
			if d.keepFile(*n.Region, files) {
				files = nil
			}
			err = nil
		case err != nil:
			p.die(err)
		case n.Goodbye != nil:
			p.hearGoodbye(*n.Goodbye)
		case n.Ack:
			p.bye.confirmed = true
		case n.Ping:
			p.say(notice{Pong: true})
		case n.Pong && p.buffered != nil:
			p.hearPong()
		case n.Unreachable != "":
			p.bye.broken = n.Unreachable
		}
		d.pollOnce()
		alive = err == nil && p.conn == conn
		d.unlock()
		control.CloseFiles(files)
	}
}

package ch4

import (
	"context"
	"os"

	"github.com/methane/methane/ch4/conn"
)

// This file is what core/region needs to share memory: to pass its file, to wake those that
// sleep in [Comm.AwaitCounter], and to unmap it along with its communicator.

// regions is what a communicator keeps for its shared memory.
type regions struct {
	attached map[*func()]bool // see Attach
	files    map[Tag]*os.File // that have arrived for RecvFile
	inbox    *Inbox           // see OpenInbox
}

func (c *Comm) releaseRegions() {
	if c.attached == nil && c.files == nil { // as for most; even a loop over no map takes time
		return
	}
	for f := range c.attached {
		c.dev.engine.Defer(*f)
	}
	for _, file := range c.files {
		file.Close()
	}
}

// Wake has a member's sleepers look at their counters again.
func (c *Comm) Wake(member int) {
	c.dev.lock()
	defer c.dev.unlock()
	switch p := c.reachable(member); {
	case c.dev.closing:
	case member == c.me:
		c.dev.engine.Broadcast()
	case p != nil:
		p.sendControl(packetWake, 0, 0, 0, "")
	}
}

// Members on one host pass file descriptors over their control socket.

// SendFile passes a file to a member that has sent a message before, and so has a control
// socket. If that has ended since, the member's next message fails with the reason.
func (c *Comm) SendFile(ctx context.Context, file *os.File, member int, tag Tag) error {
	c.dev.lock()
	defer c.dev.unlock()
	if p := c.reachable(member); p != nil {
		id := conn.FileID{Context: c.contextOf(member), Tag: int64(tag)}
		return p.SendFile(ctx, id, file)
	}
	return nil
}

// RecvFile returns nil, and no error, if there was no descriptor to receive the file in.
func (c *Comm) RecvFile(ctx context.Context, member int, tag Tag) (*os.File, error) {
	c.dev.lock()
	defer c.dev.unlock()
	err := c.dev.engine.Until(ctx, func() bool {
		_, arrived := c.files[tag]
		return arrived || c.reachable(member) == nil || c.dev.closing
	})
	file, arrived := c.files[tag]
	delete(c.files, tag)
	switch {
	case arrived:
		return file, nil
	case err != nil:
		return nil, err
	case c.dev.closing:
		return nil, ErrSessionClosed
	}
	return nil, c.knownPeer(member).Err()
}

// FileArrived implements [conn.Peer]. It keeps the file for RecvFile.
func (p *peer) FileArrived(id conn.FileID, file *os.File) bool {
	c := p.dev.comms.find(id.Context)
	tag := Tag(id.Tag)
	if c == nil || c.files[tag] != nil {
		return false
	}
	put(&c.files, tag, file)
	p.dev.engine.Broadcast()
	return true
}

// Attach has f called, without the device's lock, when c is released. The caller holds c.
func (c *Comm) Attach(f *func()) {
	c.dev.lock()
	defer c.dev.unlock()
	put(&c.attached, f, true)
}

// Detach calls f ahead of time, unless it has been called.
func (c *Comm) Detach(f *func()) {
	c.dev.lock()
	attached := c.attached[f]
	delete(c.attached, f)
	c.dev.unlock()
	if attached {
		(*f)()
	}
}

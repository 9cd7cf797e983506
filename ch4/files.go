package ch4

import (
	"context"
	"os"

	"github.com/methane/methane/ch4/conn"
)

// Members on one host pass file descriptors over their control socket.

// SendFile passes a file to a member that has sent a message before, and so has a control
// socket. If that has ended since, the member's next message fails with the reason.
func (c *Comm) SendFile(ctx context.Context, file *os.File, member int, tag Tag) error {
	c.dev.lock()
	defer c.dev.unlock()
	if p := c.reachable(member); p != nil {
		return p.SendFile(ctx, conn.FileID{Context: c.contextOf(member, tag), Tag: int64(tag)}, file)
	}
	return nil
}

// ErrorForPeer words a local failure for another process: it names this rank and its host.
func (d *Device) ErrorForPeer(err error) string { return d.conns.ErrorForPeer(err).Error() }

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
	case err == nil && c.dev.closing:
		return nil, ErrSessionClosed
	case err == nil:
		return nil, c.knownPeer(member).Err()
	}
	return nil, err
}

// FileArrived implements [conn.Peer]. It keeps the file for RecvFile.
func (p *peer) FileArrived(id conn.FileID, file *os.File) bool {
	c, tag := p.dev.comms.find(id.Context), Tag(id.Tag)
	if c == nil || c.files[tag] != nil {
		return false
	}
	if c.files == nil {
		c.files = map[Tag]*os.File{}
	}
	c.files[tag] = file
	p.dev.engine.Broadcast()
	return true
}

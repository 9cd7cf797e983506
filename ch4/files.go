package ch4

import (
	"context"
	"os"

	"github.com/methane/methane/internal/control"
)

// Members on one host pass file descriptors over their control socket.

// shared announces a file on the control socket.
type shared struct {
	Context uint64
	Tag     Tag
}

// SendFile passes a file to a member that has sent a message before, and so has a control
// socket. If that has ended since, the member's next message fails with the reason.
func (c *Comm) SendFile(ctx context.Context, file *os.File, member int, tag Tag) error {
	var conn *control.Conn
	c.dev.lock()
	if p := c.reachable(member); p != nil {
		conn = p.conn
	}
	announcement := notice{Region: &shared{c.contextOf(member, tag), tag}}
	c.dev.unlock()
	if conn == nil {
		return nil
	}
	return conn.SendInTurn(ctx, announcement, file)
}

// ErrorForPeer words a local failure for another process: it names this rank and its host.
func (d *Device) ErrorForPeer(err error) string { return string(d.errorForPeer(err)) }

// RecvFile returns nil, and no error, if there was no descriptor to receive the file in.
func (c *Comm) RecvFile(ctx context.Context, member int, tag Tag) (*os.File, error) {
	c.dev.lock()
	defer c.dev.unlock()
	err := c.dev.until(ctx, func() bool {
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
		return nil, c.knownPeer(member).parted
	}
	return nil, err
}

// keepFile holds a file for RecvFile, and reports whether it has. There is no file if
// there was no descriptor for it.
func (d *Device) keepFile(s shared, files []*os.File) bool {
	c := d.findComm(s.Context)
	if c == nil || c.files[s.Tag] != nil {
		return false
	}
	if c.files == nil {
		c.files = map[Tag]*os.File{}
	}
	c.files[s.Tag] = nil
	if len(files) > 0 {
		c.files[s.Tag] = files[0]
	}
	d.announce()
	return true
}

// Package control is the plain socket between two processes: a Unix socket on one
// host, and TCP otherwise.
//
// Fabrics neither keep strangers out nor tell of a death, so this socket does both.
// A [Conn] exists only once both ends have proved that they know a secret and have the
// same wire version and shared thresholds. Its reads fail when the other process or its
// host is gone. It carries JSON values, and on one host, open files.
package control

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// MaxMessage is the longest encoded value. A million ranks' addresses fit.
	MaxMessage = 256 << 20
	maxFiles   = 4
)

// A Conn is an authenticated control socket. One goroutine may receive while others send.
type Conn struct {
	socket  net.Conn
	sending sync.Mutex
	short   error
}

// Shortage returns an error if the socket was accepted in the place of the listener's spare
// descriptor. No other caller may be heard until it is closed.
func (c *Conn) Shortage() error { return c.short }

// Local reports whether the other end is a process of this user on this host.
func (c *Conn) Local() bool { return sameUser(c.socket) }

func sameUser(socket net.Conn) (same bool) {
	local, ok := socket.(*net.UnixConn)
	if !ok {
		return false
	}
	if raw, err := local.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a closed socket is nobody's
			user, err := peerUser(int(fd))
			same = err == nil && int(user) == os.Geteuid()
		})
	}
	return same
}

// Addr returns an address of this host that the other end is known to reach.
func (c *Conn) Addr() netip.Addr {
	if addr, ok := c.socket.LocalAddr().(*net.TCPAddr); ok {
		return addr.AddrPort().Addr().Unmap()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// Close ends the connection, and any call that is waiting on it.
func (c *Conn) Close() { c.socket.Close() }

// WatchHangUp returns a channel that is closed if the other end hangs up while it is supposed
// to be silent. Stop must have returned before the connection is read again.
func (c *Conn) WatchHangUp() (hungUp <-chan struct{}, stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = c.socket.Read(make([]byte, 1)) // any result means that it has
	}()
	return done, func() {
		_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // fails only if it is closed, and then so does the read
		<-done
		_ = c.socket.SetReadDeadline(time.Time{})
	}
}

// Send writes a value. Files, which stay the caller's, need a local connection.
func (c *Conn) Send(value any, files ...*os.File) error {
	body, err := json.Marshal(value)
	if err := cmp.Or(err, checkLength(len(body))); err != nil {
		return err
	}
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	c.sending.Lock()
	defer c.sending.Unlock()
	if len(files) > 0 {
		n, err := c.sendFiles(frame, files)
		if err != nil || n == len(frame) {
			return err
		}
		frame = frame[n:]
	}
	_, err = c.socket.Write(frame)
	return err
}

func (c *Conn) sendFiles(frame []byte, files []*os.File) (int, error) {
	socket, ok := c.socket.(*net.UnixConn)
	if !ok {
		return 0, errors.New("files cannot be sent to another host")
	}
	fds := make([]int, len(files))
	for i, file := range files {
		fds[i] = int(file.Fd())
	}
	n, _, err := socket.WriteMsgUnix(frame, unix.UnixRights(fds...), nil)
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		err = failed.Err // the socket's name would only be in the way
	}
	return max(n, 0), err
}

// Receive reads the next value, and returns the files that came with it. If there were no
// descriptors for those, the error is a shortage; the value is then good, and so is the socket.
func (c *Conn) Receive(value any) ([]*os.File, error) {
	var header [4]byte
	n, files, truncated, err := c.receiveFiles(header[:])
	if err == nil {
		_, err = io.ReadFull(c.socket, header[n:])
	}
	if err == nil {
		err = decode(c.socket, binary.BigEndian.Uint32(header[:]), value)
	}
	if err == nil && truncated {
		err = os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	if err != nil {
		CloseFiles(files)
		return nil, err
	}
	return files, nil
}

// Read is Receive for a value that comes without files.
func (c *Conn) Read(value any) error {
	files, err := c.Receive(value)
	CloseFiles(files)
	return err
}

func checkLength(length int) error {
	if length > MaxMessage {
		return fmt.Errorf("a control message of %d bytes is over the limit of %d", length, MaxMessage)
	}
	return nil
}

func decode(r io.Reader, length uint32, value any) error {
	if err := checkLength(int(length)); err != nil {
		return err
	}
	// The buffer grows with what arrives, not with what the peer announced.
	var body bytes.Buffer
	if _, err := io.CopyN(&body, r, int64(length)); err != nil {
		return err
	}
	return json.Unmarshal(body.Bytes(), value)
}

func (c *Conn) receiveFiles(header []byte) (n int, files []*os.File, truncated bool, err error) {
	socket, ok := c.socket.(*net.UnixConn)
	if !ok {
		return 0, nil, false, nil
	}
	oob := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, oobLength, flags, _, err := socket.ReadMsgUnix(header, oob)
	if err != nil {
		return 0, nil, false, err
	}
	messages, err := unix.ParseSocketControlMessage(oob[:oobLength])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message) // other kinds of message bring no files
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received file"))
		}
	}
	return n, files, flags&unix.MSG_CTRUNC != 0, err
}

// CloseFiles closes the files of a message.
func CloseFiles(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/netmod/internal/framed"
)

// A conn implements [framed.Conn].
type conn struct {
	f         *fabric
	link      *framed.Link
	fd        int // -1 before the connection is made, and after it has ended
	connected bool
	// A descriptor is kept free until the peer has dialled. So a shortage shows in Connect,
	// which can be tried again.
	spare shortage.Spare
	err   error // why it has ended

	sending       *framed.Op
	prefix, out   []byte // still to be written, in this order
	header        [partHeaderSize]byte
	written       int64        // bytes that the socket has taken
	queued        []queuedSend // sends that it has taken whole, and may not have sent
	blocked       bool         // in the fabric's list of writers
	pollsWritable bool         // an empty socket makes the epoll set readable

	receives   []*framed.Op // that have not begun
	receiving  *framed.Op
	in         []byte // the rest of its buffer
	readBuf    []byte // held only while it has something in it
	start, end int    // of what it has
}

// A queuedSend is a send that ends at the given byte of the connection. It completes only when
// the kernel has sent that: once this process is gone, anything that the peer sends resets the
// connection, and the kernel discards the rest.
type queuedSend struct {
	op  *framed.Op
	end int64
}

const (
	partHeaderSize   = framed.HeaderSize + framed.Padding
	readBufSize      = 2 * framed.WideFrame
	maxSpareReadBufs = 8
	// shortRead is the size of a read that may meet a transfer, whose start would have to be copied.
	shortRead = 2 << 10
	// maxCall bounds a system call, which the garbage collector cannot interrupt.
	maxCall = 1 << 20
	// callsPerPoll keeps one connection from holding up the rest.
	callsPerPoll = 4
)

var errUnexpected = errors.New("the peer sent something that was not asked for")

func (c *conn) Connect(address []byte, cookie uint64) error {
	var peer netip.AddrPort
	if err := peer.UnmarshalBinary(address); err != nil || !peer.IsValid() {
		return framed.ErrBadAddress
	}
	c.connected = true
	if c.fd >= 0 {
		return nil
	}
	if cookie < c.link.Cookie() { // the peer dials
		return c.spare.Keep()
	}
	fd, err := c.f.watch(dial(c.f.local, peer))
	if err != nil {
		return fmt.Errorf("connecting to %v: %w", peer, err)
	}
	c.attach(fd)
	c.out = binary.LittleEndian.AppendUint64(c.header[:0], cookie)
	c.startWriting()
	return nil
}

func (c *conn) attach(fd int) {
	c.fd = fd
	c.spare.Release()
	delete(c.f.expected, c.link.Cookie())
	c.f.sockets[fd] = c
	c.f.findOnly()
}

func (c *conn) Shutdown()             { c.fail(framed.ErrCancelled) }
func (c *conn) Abort() []*framed.Link { return nil }
func (c *conn) Release()              {}

// fail ends the connection and all its operations.
func (c *conn) fail(err error) {
	if c.err != nil {
		return
	}
	c.err = err
	c.link.Break(err)
	c.spare.Release()
	delete(c.f.expected, c.link.Cookie())
	if c.fd >= 0 {
		delete(c.f.sockets, c.fd)
		c.f.closeSocket(c.fd)
		c.f.findOnly()
	}
	for _, op := range append(c.receives, c.receiving, c.sending) {
		if op != nil {
			c.f.transport.Complete(op, 0, err)
		}
	}
	c.completeQueued(len(c.queued), err)
	c.fd, c.receives, c.receiving, c.sending = -1, nil, nil, nil
	c.prefix, c.out, c.in = nil, nil, nil
}

func (c *conn) unsent() bool { return len(c.out) > 0 }

// busy reports whether there is more to write, or to wait for the kernel to send.
func (c *conn) busy() bool { return c.unsent() || len(c.queued) > 0 }

func (c *conn) send(op *framed.Op) bool {
	if c.fd < 0 || c.unsent() {
		return false
	}
	c.sending, c.out = op, op.Buf
	if op.Tag != framed.FrameTag {
		c.prefix = c.header[:]
		framed.Header{Cookie: op.Tag, Length: uint32(len(op.Buf))}.Put(c.prefix)
	}
	c.startWriting()
	return true
}

func (c *conn) startWriting() {
	c.write()
	if c.busy() && !c.blocked {
		c.blocked = true
		c.f.writing = append(c.f.writing, c)
	}
}

// write reports whether the socket took or sent anything. A failed write leaves the
// connection open for reading: what the peer sent before it left still counts.
func (c *conn) write() (busy bool) {
	for range callsPerPoll {
		if !c.unsent() {
			break
		}
		n, err := transmit(c.fd, c.prefix, c.out[:min(len(c.out), maxCall)])
		if n == 0 && err == nil {
			break
		}
		busy = true
		ofPrefix := min(n, len(c.prefix))
		c.prefix, c.out = c.prefix[ofPrefix:], c.out[n-ofPrefix:]
		c.written += int64(n)
		if err != nil {
			c.link.Break(err)
			c.prefix, c.out = nil, nil
		}
		if op := c.sending; op != nil && !c.unsent() {
			c.sending, c.out = nil, nil
			c.queued = append(c.queued, queuedSend{op, c.written})
		}
		if err != nil {
			c.completeQueued(len(c.queued), err)
		}
	}
	if len(c.queued) == 0 {
		return busy
	}
	sent, gone := c.written-int64(notSent(c.fd)), 0
	for gone < len(c.queued) && c.queued[gone].end <= sent {
		gone++
	}
	c.completeQueued(gone, nil)
	return busy || gone > 0
}

func (c *conn) completeQueued(n int, err error) {
	for _, d := range c.queued[:n] {
		c.f.transport.Complete(d.op, 0, err)
	}
	c.queued = slices.Delete(c.queued, 0, n)
}

func (c *conn) pollWritable(wanted bool) {
	if c.pollsWritable == wanted || c.fd < 0 {
		return
	}
	c.pollsWritable = wanted
	writableOnlyIfEmpty(c.fd, wanted)
	events := uint32(readable)
	if wanted {
		events |= writable
	}
	if err := c.f.pollControl(pollModify, c.fd, events); err != nil {
		c.fail(err)
	}
}

// read takes what the socket has, and reports whether there was anything.
func (c *conn) read() (busy bool) {
	for range callsPerPoll {
		room := c.in[:min(len(c.in), maxCall)]
		if c.receiving == nil {
			room = c.readRoom()
		}
		n, err := receive(c.fd, room)
		switch {
		case err != nil:
			c.fail(err)
		case c.receiving != nil:
			c.filled(n)
		default:
			c.end += n
			c.parse()
		}
		busy = busy || n > 0 || err != nil
		if n < len(room) || c.err != nil {
			break
		}
	}
	if c.readBuf != nil && (c.start == c.end || c.err != nil) {
		if len(c.f.spareReadBufs) < maxSpareReadBufs {
			c.f.spareReadBufs = append(c.f.spareReadBufs, c.readBuf)
		}
		c.readBuf, c.start, c.end = nil, 0, 0
	}
	return busy
}

// readRoom returns where the next read goes, with room for the rest of any frame.
func (c *conn) readRoom() []byte {
	spare := &c.f.spareReadBufs
	switch last := len(*spare) - 1; {
	case c.readBuf == nil && last >= 0:
		c.readBuf, *spare = (*spare)[last], (*spare)[:last]
	case c.readBuf == nil:
		c.readBuf = make([]byte, readBufSize)
	case c.start == c.end || c.start > readBufSize-framed.WideFrame:
		c.end = copy(c.readBuf, c.readBuf[c.start:c.end])
		c.start = 0
	}
	if len(c.receives) > 0 && c.start == c.end {
		return c.readBuf[:shortRead]
	}
	return c.readBuf[c.end:]
}

// parse consumes readBuf, up to an unfinished header or frame.
func (c *conn) parse() {
	for c.err == nil && c.end-c.start >= framed.HeaderSize {
		data := c.readBuf[c.start:c.end]
		h := framed.ReadHeader(data)
		size := framed.HeaderSize + int(h.Length)
		switch {
		case h.Cookie != c.link.Cookie():
			if len(data) < partHeaderSize {
				return
			}
			c.start += partHeaderSize + c.begin(h, data[partHeaderSize:])
		case size > framed.WideFrame:
			c.fail(errUnexpected)
		case size > len(data):
			return
		default:
			c.start += size
			c.f.transport.Deliver(data[:size])
		}
	}
}

// begin starts the receive that h announces, and returns how much of data was its.
func (c *conn) begin(h framed.Header, data []byte) int {
	i := slices.IndexFunc(c.receives, func(op *framed.Op) bool { return op.Tag == h.Cookie })
	if i < 0 || len(c.receives[i].Buf) != int(h.Length) {
		c.fail(errUnexpected)
		return 0
	}
	c.receiving, c.in = c.receives[i], c.receives[i].Buf
	c.receives = slices.Delete(c.receives, i, i+1)
	n := copy(c.in, data)
	c.filled(n)
	return n
}

func (c *conn) filled(n int) {
	c.in = c.in[n:]
	if len(c.in) == 0 {
		op := c.receiving
		c.receiving, c.in = nil, nil
		c.f.transport.Complete(op, len(op.Buf), nil)
	}
}

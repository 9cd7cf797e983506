package ch4

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/shmmod"
)

// The first member of a region makes it, and sends its file to each of the others:
//
//	maker                           member
//	                        <-      request; it proves that there is a control socket
//	the file, on that socket ->
//	report                  ->
//	                        <-      report; or another request, if it had no descriptor for the file
//	report, once all are in ->
//
// A report is the text of the first failure that its sender knows of, or empty. So all the
// members end up with the region, or all with the same error.

const (
	fileRequest = "?"
	maxReport   = 512
)

// shared announces a region's file on the control socket.
type shared struct {
	Context uint64
	Tag     Tag
}

// Share makes a region. It is collective over the given members, which pass the same
// arguments. If the memory cannot be had, all get fault.NoMemory, and c stays usable.
func (c *Comm) Share(ctx context.Context, members []int, tag Tag, size int) (*Region, error) {
	const line, page = 128, 4096
	header := (line + 4*len(members) + page - 1) &^ (page - 1)
	s := sharing{ctx: ctx, comm: c, tag: tag, size: header + size}
	var err error
	if members[0] == c.me {
		err = s.handOut(members[1:])
	} else {
		err = s.obtain(members[0])
	}
	if err == nil && s.failure != "" {
		err = noMemory(s.failure)
	}
	segment := s.segment
	if err != nil {
		segment.Unmap()
		return nil, err
	}
	r := &Region{
		Memory: segment[header:], comm: c, members: slices.Clone(members), me: slices.Index(members, c.me), segment: segment,
		sleepers: &mem.View[atomic.Int32](segment, 0, 1)[0], sleeping: mem.View[atomic.Int32](segment, line, len(members)),
	}
	c.dev.lock()
	defer c.dev.unlock()
	c.regions = append(c.regions, r)
	return r, nil
}

type noMemory string

func (e noMemory) Error() string { return string(e) }
func (noMemory) Unwrap() error   { return fault.NoMemory }

// A sharing is one member's part in Share. Its methods return the errors of the communicator.
type sharing struct {
	ctx  context.Context
	comm *Comm
	tag  Tag
	size int

	segment shmmod.Segment
	failure string
}

// note keeps the first failure to get the memory.
func (s *sharing) note(err error) {
	if err != nil && s.failure == "" {
		text := s.comm.dev.errorForPeer(err)
		s.failure = string(text[:min(len(text), maxReport)])
	}
}

func (s *sharing) send(member int, text string) error {
	return s.comm.Send(s.ctx, datatype.Bytes([]byte(text)), member, s.tag)
}

// hear takes a member's next message, and reports whether that asks for the file.
func (s *sharing) hear(member int) (request bool, err error) {
	var room [maxReport]byte
	status, err := s.comm.Recv(s.ctx, datatype.Bytes(room[:]), member, s.tag)
	text := string(room[:status.Bytes])
	if text != fileRequest && s.failure == "" {
		s.failure = text
	}
	return text == fileRequest, err
}

func (s *sharing) handOut(others []int) error {
	segment, file, err := shmmod.NewSparseSegment(s.ctx, s.size)
	s.segment = segment
	s.note(err)
	defer file.Close()
	// Each round answers every member once, so that none waits for another to map the file.
	for pending := others; len(pending) > 0; {
		var answered []int
		for _, member := range pending {
			request, err := s.hear(member)
			if err == nil && request {
				answered = append(answered, member)
				err = s.sendFile(member, file)
			}
			if err != nil {
				return err
			}
		}
		pending = answered
	}
	for _, member := range others {
		if err := s.send(member, s.failure); err != nil {
			return err
		}
	}
	return nil
}

func (s *sharing) sendFile(member int, file *os.File) error {
	c := s.comm
	var conn *control.Conn
	c.dev.lock()
	if p := c.reachable(member); p != nil {
		conn = p.conn
	}
	announcement := notice{Region: &shared{c.contextOf(member, s.tag), s.tag}}
	c.dev.unlock()
	if conn != nil && s.failure == "" {
		// If the socket has ended, the member's next message fails with the reason.
		s.note(conn.SendInTurn(s.ctx, announcement, file))
	}
	return s.send(member, s.failure)
}

func (s *sharing) obtain(maker int) error {
	var lost error // the communicator's
	s.note(shortage.Open.Retry(s.ctx, func() error {
		if lost = s.send(maker, fileRequest); lost == nil {
			_, lost = s.hear(maker)
		}
		if lost != nil || s.failure != "" {
			return nil
		}
		var file *os.File
		if file, lost = s.awaitFile(maker); lost != nil {
			return nil
		}
		if file == nil {
			return os.NewSyscallError("recvmsg", syscall.EMFILE)
		}
		defer file.Close()
		var err error
		s.segment, err = shmmod.MapSegment(file, s.size)
		return err
	}))
	if lost != nil {
		return lost
	}
	if err := s.send(maker, s.failure); err != nil {
		return err
	}
	s.failure = "" // the maker's is the one that all get
	_, err := s.hear(maker)
	return err
}

// awaitFile returns nil, and no error, if there was no descriptor to receive the file in.
func (s *sharing) awaitFile(maker int) (*os.File, error) {
	c := s.comm
	c.dev.lock()
	defer c.dev.unlock()
	err := c.dev.until(s.ctx, func() bool {
		_, arrived := c.files[s.tag]
		return arrived || c.reachable(maker) == nil || c.dev.closing
	})
	file, arrived := c.files[s.tag]
	delete(c.files, s.tag)
	switch {
	case arrived:
		return file, nil
	case err == nil && c.dev.closing:
		return nil, ErrSessionClosed
	case err == nil:
		return nil, c.knownPeer(maker).parted
	}
	return nil, err
}

// keepFile holds a region's file for awaitFile, and reports whether it has. There is no file if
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

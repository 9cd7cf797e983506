package region

import (
	"cmp"
	"context"
	"os"
	"slices"
	"syscall"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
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

// UnskippedTag is the number of a tag that no collective has, and so no member skips.
const UnskippedTag = 1 << 29

// New makes a region. It is collective over the given members, which pass the same
// arguments. If the memory cannot be had, all get fault.NoMemory, and c stays usable.
func New(ctx context.Context, c *ch4.Comm, members []int, tag ch4.Tag, size int) (*Region, error) {
	s := sharing{ctx: ctx, comm: c, tag: tag, size: headerBytes(members) + size}
	if members[0] == c.Me() {
		s.handOut(members[1:])
	} else {
		s.obtain(members[0])
	}
	if s.err != nil || s.failure != "" {
		s.segment.Unmap()
		return nil, cmp.Or[error](s.err, noMemory(s.failure))
	}
	return regionIn(s.segment, c, members, s.segment.Unmap), nil
}

type noMemory string

func (e noMemory) Error() string { return string(e) }
func (noMemory) Unwrap() error   { return fault.NoMemory }

// A sharing is one member's part in New.
type sharing struct {
	ctx  context.Context
	comm *ch4.Comm
	tag  ch4.Tag
	size int

	segment shmmod.Segment
	failure string // why the memory cannot be had
	err     error  // of the communicator; after it no message is sent or received
}

// record keeps the first failure to get the memory.
func (s *sharing) record(err error) {
	if err != nil && s.failure == "" {
		text := s.comm.Device().ErrorForPeer(err)
		s.failure = text[:min(len(text), maxReport)]
	}
}

func (s *sharing) send(member int, text string) {
	if s.err == nil {
		s.err = s.comm.Send(s.ctx, datatype.Bytes([]byte(text)), member, s.tag)
	}
}

// receive takes a member's next message, and reports whether that asks for the file.
func (s *sharing) receive(member int) (request bool) {
	if s.err != nil {
		return false
	}
	var room [maxReport]byte
	status, err := s.comm.Recv(s.ctx, datatype.Bytes(room[:]), member, s.tag)
	s.err = err
	text := string(room[:status.Bytes])
	if text != fileRequest {
		s.failure = cmp.Or(s.failure, text)
	}
	return text == fileRequest
}

func (s *sharing) handOut(others []int) {
	segment, file, err := shmmod.NewSparseSegment(s.ctx, s.size)
	s.segment = segment
	s.record(err)
	defer file.Close()
	// A member that has been answered goes to the back, so that none waits for another to map the file.
	for pending := slices.Clone(others); len(pending) > 0; pending = pending[1:] {
		if member := pending[0]; s.receive(member) {
			if s.failure == "" {
				s.record(s.comm.SendFile(s.ctx, file, member, s.tag))
			}
			s.send(member, s.failure)
			pending = append(pending, member)
		}
	}
	for _, member := range others {
		s.send(member, s.failure)
	}
}

func (s *sharing) obtain(maker int) {
	s.record(shortage.Open.Retry(s.ctx, func() (err error) {
		s.send(maker, fileRequest)
		s.receive(maker)
		if s.err != nil || s.failure != "" {
			return nil
		}
		var file *os.File
		if file, s.err = s.comm.RecvFile(s.ctx, maker, s.tag); s.err != nil {
			return nil
		}
		if file == nil {
			return os.NewSyscallError("recvmsg", syscall.EMFILE)
		}
		defer file.Close()
		s.segment, err = shmmod.MapSegment(file, s.size)
		return err
	}))
	s.send(maker, s.failure)
	s.failure = "" // the maker's is the one that all get
	s.receive(maker)
}

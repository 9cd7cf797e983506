package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
)

func probe(source int, tag ch4.Tag, c *comm, status *abi.Status) error {
	result, err := c.Probe(forever, source, tag)
	setStatus(status, result)
	return err
}

func iprobe(source int, tag ch4.Tag, c *comm, status *abi.Status) (bool, error) {
	result, found, err := c.TryProbe(source, tag)
	if found {
		setStatus(status, result)
	} else {
		settle()
	}
	return found, unlessLeft(err)
}

// unlessLeft drops the news that a peer has left in good order, for a caller that only
// wants to know whether it has sent something.
func unlessLeft(err error) error {
	if err != nil && ch4.HasLeft(err) {
		return nil
	}
	return err
}

// A message is an MPI_Message. That from MPI_PROC_NULL has no communicator.
type message struct {
	handle  abi.Handle
	matched ch4.Message
	comm    *comm
}

var messages handle.Table[message]

func init() { messages.Define(abi.MessageNoProc, new(message)) }

func (c *call) message(h abi.Handle) *message {
	m := lookup(c, &messages, h, abi.ErrRequest)
	if m != nil && m.comm != nil {
		c.blame(&m.comm.object)
	}
	return m
}

func newMessage(c *comm, matched ch4.Message, result ch4.Status, status *abi.Status) (abi.Handle, error) {
	setStatus(status, result)
	if result.Source == ch4.ProcNull {
		_, err := matched.Recv(forever, datatype.Buffer{})
		return abi.MessageNoProc, err
	}
	h, m, err := messages.New()
	if err == nil {
		*m = message{h, matched, c}
	}
	return h, err
}

func mprobe(source int, tag ch4.Tag, c *comm, status *abi.Status) (abi.Handle, error) {
	matched, result, err := c.Mprobe(forever, source, tag)
	if err != nil {
		return 0, err
	}
	return newMessage(c, matched, result, status)
}

func improbe(source int, tag ch4.Tag, c *comm, status *abi.Status) (bool, abi.Handle, error) {
	matched, result, found, err := c.TryMprobe(source, tag)
	if !found {
		settle()
		return false, 0, unlessLeft(err)
	}
	h, err := newMessage(c, matched, result, status)
	return true, h, err
}

// take starts the receive of a message, and ends its handle. It returns whose handler takes the errors.
func (m *message) take(b datatype.Buffer) (*object, ch4.Request, error) {
	if m.comm == nil {
		r, err := currentInstance()
		if err != nil {
			return nil, ch4.Request{}, err
		}
		return nil, r.self.Irecv(b, ch4.ProcNull, ch4.AnyTag), nil
	}
	taken := *m
	*m = message{}
	messages.Recycle(taken.handle)
	return &taken.comm.object, taken.matched.Irecv(b), nil
}

func imrecv(b datatype.Buffer, m *message) (abi.Handle, error) {
	scope, started, err := m.take(b)
	if err != nil {
		return 0, err
	}
	return newRequest(scope, started, matchedRequest)
}

func mrecv(b datatype.Buffer, m *message, status *abi.Status) error {
	_, started, err := m.take(b)
	if err != nil {
		return err
	}
	result, err := started.Wait(forever)
	setStatus(status, result)
	return err
}

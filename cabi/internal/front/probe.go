package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
)

func probe(source, tag int, c *comm, status *abi.Status) error {
	result, err := c.Probe(forever, deviceRank(source), deviceTag(tag))
	setStatus(status, result)
	return err
}

func iprobe(source, tag int, c *comm, status *abi.Status) (bool, error) {
	result, found, err := c.TryProbe(deviceRank(source), deviceTag(tag))
	if found {
		setStatus(status, result)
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
		c.blame(&m.comm.errorScope)
	}
	return m
}

func (c *comm) newMessage(matched ch4.Message, result ch4.Status, status *abi.Status) (_ abi.Handle, err error) {
	setStatus(status, result)
	if result.Source == ch4.ProcNull {
		_, err := matched.Recv(forever, datatype.Buffer{})
		return abi.MessageNoProc, err
	}
	m := &message{matched: matched, comm: c}
	m.handle, err = messages.Add(m)
	return m.handle, err
}

func mprobe(source, tag int, c *comm, status *abi.Status) (abi.Handle, error) {
	matched, result, err := c.Mprobe(forever, deviceRank(source), deviceTag(tag))
	if err != nil {
		return 0, err
	}
	return c.newMessage(matched, result, status)
}

func improbe(source, tag int, c *comm, status *abi.Status) (bool, abi.Handle, error) {
	matched, result, found, err := c.TryMprobe(deviceRank(source), deviceTag(tag))
	if !found {
		return false, 0, unlessLeft(err)
	}
	h, err := c.newMessage(matched, result, status)
	return true, h, err
}

func imrecv(d data, m *message) (abi.Handle, error) {
	b, err := d.buffer()
	if err != nil {
		return 0, err
	}
	if m.comm == nil {
		r, err := currentInstance()
		if err != nil {
			return 0, err
		}
		return newRequest(nil, r.self.Irecv(b, ch4.ProcNull, ch4.AnyTag), matchedRequest)
	}
	messages.Remove(m.handle)
	return m.comm.newRequest(m.matched.Irecv(b), matchedRequest)
}

func mrecv(d data, m *message, status *abi.Status) error {
	h, err := imrecv(d, m)
	if err != nil {
		return err
	}
	return wait(&h, status)
}

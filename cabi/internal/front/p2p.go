package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/datatype"
)

func deviceRank(rank int) int {
	switch {
	case rank >= 0:
		return rank
	case rank == abi.AnySource:
		return ch4.AnySource
	case rank == abi.ProcNull:
		return ch4.ProcNull
	}
	return max(rank, ch4.ProcNull+1) // still invalid, and not one of the device's own
}

func deviceTag(tag int) ch4.Tag {
	if tag == abi.AnyTag {
		return ch4.AnyTag
	}
	return max(ch4.Tag(tag), ch4.AnyTag+1)
}

// setStatus describes a message, unless the status is to be ignored.
func setStatus(to *abi.Status, from ch4.Status) {
	if to == nil {
		return
	}
	to.Source, to.Tag, to.Cancelled = int32(from.Source), int32(from.Tag), 0
	to.SetBytes(from.Bytes)
	if from.Source == ch4.ProcNull {
		to.Source, to.Tag = abi.ProcNull, abi.AnyTag
	}
}

func send(d data, dest, tag int, c *comm) error {
	b, err := d.message()
	if err != nil {
		return err
	}
	return c.Send(forever, b, deviceRank(dest), deviceTag(tag))
}

func ssend(d data, dest, tag int, c *comm) error {
	b, err := d.message()
	if err != nil {
		return err
	}
	return c.Ssend(forever, b, deviceRank(dest), deviceTag(tag))
}

func bsend(d data, dest, tag int, c *comm) error {
	b, err := d.message()
	if err == nil {
		err = c.checkEnvelope(dest, tag, false)
	}
	if err == nil {
		_, err = c.startSend(bufferedMode, b, dest, tag)
	}
	return err
}

// exact reports whether an envelope is valid, and has no wildcard or MPI_PROC_NULL.
func (c *comm) exact(rank, tag int) bool { return uint(rank) < uint(c.Remote().Size) && tag >= 0 }

// checkEnvelope finds at once what the device would report only when the request is waited for.
func (c *comm) checkEnvelope(rank, tag int, receiving bool) error {
	if uint(rank) >= uint(c.Remote().Size) && rank != abi.ProcNull && (rank != abi.AnySource || !receiving) {
		return abi.ErrRank.Errorf("%d is not between 0 and %d", rank, c.Remote().Size-1)
	}
	if tag < 0 && (tag != abi.AnyTag || !receiving) {
		return abi.ErrTag.Errorf("%d is negative", tag)
	}
	return nil
}

type sendMode uint8

const (
	standardMode sendMode = iota
	synchronousMode
	bufferedMode
)

func (c *comm) startSend(mode sendMode, b datatype.Buffer, dest, tag int) (ch4.Request, error) {
	switch {
	case mode == synchronousMode:
		return c.Issend(b, deviceRank(dest), ch4.Tag(tag)), nil
	case mode == bufferedMode && dest != abi.ProcNull:
		return ch4.Request{}, c.bufferedSend(b, dest, ch4.Tag(tag))
	}
	return c.Isend(b, deviceRank(dest), ch4.Tag(tag)), nil
}

func (c *comm) checkSend(d data, dest, tag int) (datatype.Buffer, error) {
	if err := c.checkEnvelope(dest, tag, false); err != nil {
		return datatype.Buffer{}, err
	}
	return d.message()
}

func (c *comm) checkRecv(d data, source, tag int) (datatype.Buffer, error) {
	if err := c.checkEnvelope(source, tag, true); err != nil {
		return datatype.Buffer{}, err
	}
	return d.buffer()
}

func isend(mode sendMode, d data, dest, tag int, c *comm) (abi.Handle, error) {
	if mode == standardMode && d.basic() && c.exact(dest, tag) {
		return c.newRequest(c.Isend(d.typedRun(), dest, ch4.Tag(tag)), sendRequest)
	}
	b, err := c.checkSend(d, dest, tag)
	if err != nil {
		return 0, err
	}
	started, err := c.startSend(mode, b, dest, tag)
	if err != nil {
		return 0, err
	}
	return c.newRequest(started, sendRequest)
}

func sendInit(mode sendMode, d data, dest, tag int, c *comm) (abi.Handle, error) {
	b, err := c.checkSend(d, dest, tag)
	if err != nil {
		return 0, err
	}
	return c.newPersistent(sendRequest, &extension{start: func() (ch4.Request, error) { return c.startSend(mode, b, dest, tag) }})
}

func recv(d data, source, tag int, c *comm, status *abi.Status) error {
	b, err := d.buffer()
	if err != nil {
		return err
	}
	result, err := c.Recv(forever, b, deviceRank(source), deviceTag(tag))
	setStatus(status, result)
	return err
}

func irecv(d data, source, tag int, c *comm) (abi.Handle, error) {
	if d.basic() && c.exact(source, tag) {
		return c.newRequest(c.Irecv(d.run(), source, ch4.Tag(tag)), recvRequest)
	}
	b, err := c.checkRecv(d, source, tag)
	if err != nil {
		return 0, err
	}
	return c.newRequest(c.Irecv(b, deviceRank(source), deviceTag(tag)), recvRequest)
}

func recvInit(d data, source, tag int, c *comm) (abi.Handle, error) {
	b, err := c.checkRecv(d, source, tag)
	if err != nil {
		return 0, err
	}
	return c.newPersistent(recvRequest, &extension{start: func() (ch4.Request, error) {
		return c.Irecv(b, deviceRank(source), deviceTag(tag)), nil
	}})
}

// checkExchange returns the buffers of a send and a receive. If they are the same, the send gets a copy.
func (c *comm) checkExchange(out data, dest, sendTag int, in data, source, recvTag int) (from, to datatype.Buffer, err error) {
	if from, err = c.checkSend(out, dest, sendTag); err == nil {
		to, err = c.checkRecv(in, source, recvTag)
	}
	if err == nil && out == in {
		from = pt2pt.Pack(from)
	}
	return from, to, err
}

func sendrecv(out data, dest, sendTag int, in data, source, recvTag int, c *comm, status *abi.Status) error {
	from, to, err := c.checkExchange(out, dest, sendTag, in, source, recvTag)
	if err != nil {
		return err
	}
	result, err := c.Sendrecv(forever, from, deviceRank(dest), deviceTag(sendTag), to, deviceRank(source), deviceTag(recvTag))
	setStatus(status, result)
	return err
}

func sendrecvReplace(d data, dest, sendTag, source, recvTag int, c *comm, status *abi.Status) error {
	return sendrecv(d, dest, sendTag, d, source, recvTag, c, status)
}

func isendrecv(out data, dest, sendTag int, in data, source, recvTag int, c *comm) (abi.Handle, error) {
	from, to, err := c.checkExchange(out, dest, sendTag, in, source, recvTag)
	if err != nil {
		return 0, err
	}
	both := c.NewBatch()
	both.Recv(to, deviceRank(source), deviceTag(recvTag))
	both.Send(from, deviceRank(dest), deviceTag(sendTag))
	return c.newRequest(both.Start(), matchedRequest)
}

func isendrecvReplace(d data, dest, sendTag, source, recvTag int, c *comm) (abi.Handle, error) {
	return isendrecv(d, dest, sendTag, d, source, recvTag, c)
}

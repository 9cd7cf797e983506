package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
)

func programRank(rank int) int {
	if rank == ch4.ProcNull {
		return abi.ProcNull
	}
	return rank
}

func badRank(class abi.Class, rank, size int) error {
	return class.Errorf("%d is not between 0 and %d", rank, size-1)
}

// These read an envelope in the device's terms. They find at once what the device would report
// only when a request is waited for. Each is small enough to be inlined in its stub, as long as
// the rare cases are not inlined in it.

func (c *call) dest(i int) int {
	if uint(c.args[i]) < c.peers {
		return c.args[i]
	}
	return c.specialDest(i)
}

func (c *call) source(i int) int {
	if uint(c.args[i]) < c.peers {
		return c.args[i]
	}
	return c.specialSource(i)
}

func (c *call) tag(i int) ch4.Tag {
	if c.args[i] < 0 {
		c.badTag(i)
	}
	return ch4.Tag(c.args[i])
}

func (c *call) anytag(i int) ch4.Tag {
	if c.args[i] < 0 {
		return c.specialTag(i)
	}
	return ch4.Tag(c.args[i])
}

func (c *call) specialDest(i int) int {
	if c.int(i) != abi.ProcNull {
		c.fail(badRank(abi.ErrRank, c.int(i), int(c.peers)))
	}
	return ch4.ProcNull
}

//go:noinline
func (c *call) specialSource(i int) int {
	if c.int(i) == abi.AnySource {
		return ch4.AnySource
	}
	return c.specialDest(i)
}

//go:noinline
func (c *call) specialTag(i int) ch4.Tag {
	if c.int(i) != abi.AnyTag {
		c.badTag(i)
	}
	return ch4.AnyTag
}

func (c *call) badTag(i int) { c.fail(abi.ErrTag.Errorf("%d is negative", c.int(i))) }

type sendMode uint8

const (
	standardMode sendMode = iota
	synchronousMode
	bufferedMode
)

func (mode sendMode) start(b datatype.Buffer, dest int, tag ch4.Tag, c *comm) (ch4.Request, error) {
	switch mode {
	case synchronousMode:
		return c.Issend(b, dest, tag), nil
	case bufferedMode:
		return ch4.Request{}, bsend(b, dest, tag, c)
	}
	return c.IsendOrDone(b, dest, tag), nil
}

func isend(mode sendMode, b datatype.Buffer, dest int, tag ch4.Tag, c *comm) (abi.Handle, error) {
	started, err := mode.start(b, dest, tag, c)
	if err != nil {
		return 0, err
	}
	return newRequest(&c.object, started, sendRequest)
}

func isendStandard(b datatype.Buffer, dest int, tag ch4.Tag, c *comm) (abi.Handle, error) {
	if started := c.IsendOrDone(b, dest, tag); started.Live() {
		return newRequest(&c.object, started, sendRequest)
	}
	return sent, nil
}

func sendInit(mode sendMode, b datatype.Buffer, dest int, tag ch4.Tag, c *comm) (abi.Handle, error) {
	start := func() (ch4.Request, error) { return mode.start(b, dest, tag, c) }
	return newPersistent(c, sendRequest, &extension{start: start})
}

func receive(b datatype.Buffer, source int, tag ch4.Tag, c *comm, status *abi.Status) error {
	result, err := c.Recv(forever, b, source, tag)
	setStatus(status, result)
	return err
}

func recvInit(b datatype.Buffer, source int, tag ch4.Tag, c *comm) (abi.Handle, error) {
	start := func() (ch4.Request, error) { return c.Irecv(b, source, tag), nil }
	return newPersistent(c, recvRequest, &extension{start: start})
}

// exchanged returns the buffers of a send and a receive. If they are the same, the send's is a copy.
func exchanged(out, in data) (from, to datatype.Buffer, copied *datatype.Scratch, err error) {
	if from, err = out.message(); err == nil {
		to, err = in.buffer()
	}
	if err == nil && out == in {
		copied = datatype.Packed(from)
		from = copied.Buffer
	}
	return from, to, copied, err
}

func sendrecv(
	out data, dest int, sendTag ch4.Tag,
	in data, source int, recvTag ch4.Tag,
	c *comm, status *abi.Status,
) error {
	from, to, copied, err := exchanged(out, in)
	if err != nil {
		return err
	}
	result, err := c.Sendrecv(forever, from, dest, sendTag, to, source, recvTag)
	copied.Release()
	setStatus(status, result)
	return err
}

func isendrecv(
	out data, dest int, sendTag ch4.Tag,
	in data, source int, recvTag ch4.Tag, c *comm,
) (abi.Handle, error) {
	from, to, copied, err := exchanged(out, in)
	if err != nil {
		return 0, err
	}
	return newRequest(&c.object, c.Isendrecv(from, dest, sendTag, to, source, recvTag, copied), matchedRequest)
}

package pt2pt_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/testkit"
)

const long = 1 << 20 // bytes of a message that waits for its receive

func TestASetTellsWhichRequestsHaveEnded(t *testing.T) {
	ctx := testkit.Context(t)
	testkit.Untyped(t, 1, func(c *coll.Comm) error {
		task, running := c.StartTask("test")
		failed := c.Fail("test", fault.Arg)
		set := []*ch4.Request{nil, &running, &failed, {}}
		find := func(h **ch4.Request) *ch4.Request { return *h }
		var some []int
		pt2pt.TestSome(set, find, func(i int) { some = append(some, i) })
		if first, _ := pt2pt.TestAny(set, find); first != 2 || !slices.Equal(some, []int{2, 3}) || pt2pt.TestAll(set, find) {
			t.Errorf("the first is %d, of %v", first, some)
		}
		for n, wantActive := range []bool{false, false, true} {
			if first, active := pt2pt.TestAny(set[:n], find); first != -1 || active != wantActive {
				t.Errorf("of the first %d: %d, %v", n, first, active)
			}
		}
		task.End(ch4.Status{}, nil)
		if !pt2pt.TestAll(set, find) {
			t.Error("all have ended")
		}
		if _, err := failed.Wait(ctx); !errors.Is(err, fault.Arg) {
			t.Errorf("a test has taken the result: %v", err)
		}
		_, err := running.Wait(ctx)
		return err
	})
}

func TestDetachedOperationsAreCollected(t *testing.T) {
	testkit.Untyped(t, 1, func(c *coll.Comm) error {
		var d pt2pt.Detached
		d.Add(c.Irecv(datatype.Buffer{}, 0, 0), pt2pt.Cancel, nil)
		collected := 0
		for range 100 {
			d.Add(c.Fail("test", fault.Arg), pt2pt.Complete, func(err error) {
				if errors.Is(err, fault.Arg) {
					collected++
				}
			})
		}
		d.Finish(testkit.Context(t)) // or the session would report the receive
		if collected < 97 {
			return fmt.Errorf("%d were collected on the way", collected)
		}
		return nil
	})
}

func TestABufferedSendHoldsItsRoomUntilItIsReceived(t *testing.T) {
	ctx := testkit.Context(t)
	testkit.Untyped(t, 1, func(c *coll.Comm) error {
		var b pt2pt.SendBuffer
		for round := range 3 {
			out, in := testkit.Pattern(long, round), make([]byte, long)
			if err := b.Send(c.Comm, datatype.Bytes(out), 0, 0, long, long); err != nil {
				return err
			}
			clear(out)
			if b.Send(c.Comm, datatype.Buffer{}, 0, 0, 1, long) == nil {
				t.Error("a full buffer took another message")
			}
			flush := b.Flush(c.Comm)
			if flush.Ended() {
				t.Error("a flush has ended before its message was received")
			}
			_, err := c.Recv(ctx, datatype.Bytes(in), 0, 0)
			_, flushErr := flush.Wait(ctx)
			if err := errors.Join(err, flushErr); err != nil || !bytes.Equal(in, testkit.Pattern(long, round)) {
				return errors.Join(err, errors.New("the message is not the one that was sent"))
			}
		}
		return nil
	})
}

func TestAFlushWaitsForEarlierSendsOnly(t *testing.T) {
	ctx := testkit.Context(t)
	testkit.Untyped(t, 1, func(c *coll.Comm) error {
		var b pt2pt.SendBuffer
		var flushes [3]ch4.Request
		data := datatype.Bytes(make([]byte, long))
		for tag := range flushes {
			if err := b.Send(c.Comm, data, 0, ch4.Tag(tag), long, 3*long); err != nil {
				return err
			}
			flushes[tag] = b.Flush(c.Comm)
		}
		receive := func(tag ch4.Tag) error {
			_, err := c.Recv(ctx, data, 0, tag)
			return err
		}
		wait := func(i int) error {
			_, err := flushes[i].Wait(ctx)
			return err
		}
		err := errors.Join(receive(2), receive(0), wait(0))
		if flushes[1].Ended() || flushes[2].Ended() {
			t.Error("a flush has ended before the second message was received")
		}
		return errors.Join(err, receive(1), wait(2), wait(1))
	})
}

func TestPartitionedTransfersPairUpInOrder(t *testing.T) {
	ctx := testkit.Context(t)
	testkit.Untyped(t, 1, func(c *coll.Comm) error {
		var d pt2pt.Detached
		defer d.Finish(ctx)
		var sends []*pt2pt.PartitionedSend
		var starts []func() ch4.Request
		out, in := [][]byte{testkit.Pattern(8, 1), testkit.Pattern(long, 2)}, [][]byte{make([]byte, 8), make([]byte, long)}
		for i := range out {
			sends = append(sends, pt2pt.NewPartitionedSend(c.Comm, datatype.Bytes(out[i]), 2, 0, 5))
			starts = append(starts, pt2pt.PartitionedRecv(c.Comm, datatype.Bytes(in[i]), 0, 5, &d))
		}
		for _, i := range []int{1, 0, 1} {
			clear(in[i])
			if err := sends[i].Ready(0); !errors.Is(err, fault.Request) {
				t.Errorf("before the start: %v", err)
			}
			sending, receiving := sends[i].Start(), starts[i]()
			if err := sends[i].Ready(1); err != nil || receiving.Ended() || sends[i].Ready(1) == nil {
				t.Errorf("with one of two partitions ready: %v", err)
			}
			err := sends[i].Ready(0)
			_, sendErr := sending.Wait(ctx)
			_, recvErr := receiving.Wait(ctx)
			if err := errors.Join(err, sendErr, recvErr); err != nil || !bytes.Equal(in[i], out[i]) {
				return errors.Join(err, errors.New("the message is not the one that was sent"))
			}
		}
		return nil
	})
}

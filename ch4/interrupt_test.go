package ch4

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/tune"
)

// reused is what a buffer is filled with as soon as its call has returned.
const reused = 0xEE

// duplicateWorld returns each rank's end of a new communicator.
func duplicateWorld(t *testing.T, job [jobSize]*Device) (comms [jobSize]*Comm) {
	var ids []uint64
	for rank, d := range job {
		comms[rank] = d.NewComm()
		ids = append(ids, comms[rank].ID())
	}
	for rank, c := range comms {
		noError(t, c.Bind(&Shape{Members: job[rank].base.members, Me: rank, Contexts: ids}))
	}
	return comms
}

// Each of these ends only when the device has let go of the buffer.
var (
	sendForms = []func(ctx context.Context, c *Comm, buf datatype.Buffer, dest int, tag Tag) error{
		func(ctx context.Context, c *Comm, buf datatype.Buffer, dest int, tag Tag) error {
			return c.Send(ctx, buf, dest, tag)
		},
		func(ctx context.Context, c *Comm, buf datatype.Buffer, dest int, tag Tag) error {
			r := c.Issend(buf, dest, tag)
			r.Guard()
			_, err := r.Finish(ctx)
			return err
		},
		func(ctx context.Context, c *Comm, buf datatype.Buffer, dest int, tag Tag) error {
			b := c.NewBatch()
			b.Guarded = true
			b.Send(buf, dest, tag)
			r := b.Start()
			_, err := r.Finish(ctx)
			return err
		},
	}
	recvForms = []func(ctx context.Context, c *Comm, buf datatype.Buffer, source int, tag Tag) (Status, error){
		func(ctx context.Context, c *Comm, buf datatype.Buffer, source int, tag Tag) (Status, error) {
			return c.Recv(ctx, buf, source, tag)
		},
		func(ctx context.Context, c *Comm, buf datatype.Buffer, source int, tag Tag) (Status, error) {
			msg, _, err := c.Mprobe(ctx, source, tag)
			if err != nil {
				return Status{}, err
			}
			return msg.Recv(ctx, buf)
		},
	}
)

// Transfers of every protocol run between all ranks, and are cut short after a random number of them.
// Every call must return, a receive that succeeds must have its data, and no buffer may change afterwards.
func TestNoBufferIsUsedAfterAnInterruptedCall(t *testing.T) {
	const transfers = 12
	rounds := 40
	if testing.Short() {
		rounds = 5
	}
	sizes := []int{0, 8, 5000, 100 << 10, 2*tune.SelfCopyBytes + 1}
	for seed := range uint64(rounds) {
		random := rand.New(rand.NewPCG(seed, 2))
		ending := []string{"cancelled", "revoked", "closed", "cut off", "finalized"}[seed%5]
		t.Run(ending, func(t *testing.T) {
			job, limit := openJob(t), deadline(t)
			exchange(t, job[liar], job[victim])
			comms := duplicateWorld(t, job)
			ctx, cancel := context.WithCancel(limit)
			defer cancel()
			var left atomic.Int32
			left.Store(1 + random.Int32N(transfers))
			returned := func(buf []byte) {
				copy(buf, bytes.Repeat([]byte{reused}, len(buf)))
				if left.Add(-1) == 0 {
					endTransfers(limit, comms[victim], ending, cancel)
				}
			}
			var calls sync.WaitGroup
			var rooms [][]byte
			for tag := range Tag(transfers) {
				source, dest := random.IntN(jobSize), random.IntN(jobSize)
				if ending == "closed" && source == dest {
					source = (dest + 1) % jobSize // nobody would tell a receive from itself
				}
				from := source
				if (ending == "cancelled" || ending == "revoked") && random.IntN(2) == 0 {
					from = AnySource // which otherwise rightly waits for the senders that are left
				}
				send, recv := sendForms[random.IntN(len(sendForms))], recvForms[random.IntN(len(recvForms))]
				data := bytes.Repeat([]byte{byte(1 + tag)}, sizes[random.IntN(len(sizes))])
				room := make([]byte, len(data))
				rooms = append(rooms, room)
				calls.Go(func() {
					if err := send(ctx, comms[source], datatype.Bytes(data), dest, tag); errors.Is(err, errChangedInFlight) {
						t.Error(err)
					}
					returned(data)
				})
				calls.Go(func() {
					_, err := recv(ctx, comms[dest], datatype.Bytes(room), from, tag)
					if err == nil && bytes.Count(room, []byte{byte(1 + tag)}) != len(room) {
						t.Errorf("seed %d: message %d is wrong", seed, tag)
					}
					returned(room)
				})
			}
			calls.Wait()
			noError(t, limit.Err())
			for _, d := range job {
				_ = d.Close(limit) // what was cut short may count as a leak
			}
			for tag, room := range rooms {
				if bytes.Count(room, []byte{reused}) != len(room) {
					t.Errorf("seed %d: the buffer of message %d was written after its call", seed, tag)
				}
			}
		})
	}
}

func endTransfers(limit context.Context, c *Comm, how string, cancel func()) {
	switch how {
	case "cancelled":
		cancel()
	case "revoked":
		c.Revoke(nil)
	case "closed":
		_ = c.Close() // messages may be waiting
	case "cut off":
		c.dev.lock()
		defer c.dev.unlock()
		c.dev.base.knownPeer(liar).Fail(errors.New(how))
	case "finalized":
		_ = c.dev.Close(limit) // as above
	}
}

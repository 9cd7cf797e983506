package ch4

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// Messages of every length around a ring's go both ways, so that the shuttles change hands, and meet
// receives that come before, during and after them. Some of those are too short, and some have gaps.
func TestLongMessagesArriveWholeHoweverTheyAreMet(t *testing.T) {
	job, ctx, random := openJob(t), deadline(t), rand.New(rand.NewPCG(3, 4))
	exchange(t, job[liar], job[victim])
	data := make([]byte, 3*tune.MaxLongEager)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	for range 300 {
		from, to := liar, victim
		if random.IntN(2) == 0 {
			from, to = to, from
		}
		type transfer struct {
			sent, room []byte
			buf        datatype.Buffer
			send, recv Request
		}
		burst := make([]transfer, 1+random.IntN(4))
		for i := range burst {
			x := &burst[i]
			x.sent = data[random.IntN(100):][:1+random.IntN(len(data)-100)>>random.IntN(7)]
			room := []int{len(x.sent), len(x.sent), len(x.sent) + 9, random.IntN(len(x.sent))}[random.IntN(4)]
			x.room = make([]byte, 2*room)
			x.buf = datatype.Bytes(x.room[:room])
			if random.IntN(4) == 0 {
				x.buf, _ = datatype.Strided(x.room, room, 1, 2)
			}
			if random.IntN(2) == 0 {
				x.recv = job[to].world.Irecv(x.buf, from, Tag(i))
			}
			x.send = job[from].world.Isend(datatype.Bytes(x.sent), to, Tag(i))
		}
		for _, i := range random.Perm(len(burst)) {
			x := &burst[i]
			if !x.recv.Live() {
				msg, _, err := job[to].world.Mprobe(ctx, from, Tag(i)) // which returns at the first piece
				noError(t, err)
				x.recv = msg.Irecv(x.buf)
			}
			job[from].WakeBackground()
			status, err := x.recv.Wait(ctx)
			got := make([]byte, status.Bytes)
			x.buf.Pack(got, 0)
			if short := x.buf.Size < len(x.sent); short != errors.Is(err, fault.Truncate) || !short && err != nil ||
				!bytes.Equal(got, x.sent[:min(len(x.sent), x.buf.Size)]) {
				t.Fatalf("%d bytes into %d: %+v, %v", len(x.sent), x.buf.Size, status, err)
			}
			_, err = x.send.Wait(ctx)
			noError(t, err)
		}
	}
	for _, d := range job {
		wantAllCreditBack(t, d)
	}
}

func TestALongMessageThatItsSendersDeathCutsShortIsAnError(t *testing.T) {
	s := newScene(t)
	piece := made(packetPiece, 0, 0, 0, make([]byte, 10)...)
	noError(t, s.deliver(t, []packet{longEager(4, 10), piece, longEager(7, 10), piece, longEager(8, 20), piece}))
	for tag, whole := range map[Tag]bool{7: true, 8: false} {
		_, err := s.job[victim].world.Recv(deadline(t), datatype.Bytes(make([]byte, 20)), liar, tag)
		if whole && err != nil || !whole && !errors.Is(err, fault.ProcFailed) {
			t.Errorf("the message with tag %d gave %v", tag, err)
		}
	}
}

func TestTheCheaperCopyIsChosenForEachSize(t *testing.T) {
	job := openJob(t)
	exchange(t, job[liar], job[victim])
	d := job[victim]
	d.engine.AddNeighbours(-jobSize) // so that the host is not crowded
	d.lock()
	defer d.unlock()
	p, ring := d.world.knownPeer(liar), make([]byte, 1<<20)[:16<<10] // from the heap, and so aligned
	const small, large = 256 << 10, 1 << 20
	for ctx := deadline(t); p.packer.Cost() == 0; noError(t, ctx.Err()) {
		if !p.prefersPackets(small) {
			t.Fatal("a message went directly before the ring was timed")
		}
		p.packer.Pack(datatype.Bytes(make([]byte, len(ring))), ring, 0)
	}
	for size, cost := range map[int]datatype.Cost{small: 100 * p.packer.Cost(), large: 1} {
		for range 2 {
			if p.prefersPackets(size) {
				t.Fatalf("%d bytes went in packets before a direct transfer was timed", size)
			}
			p.noteDirect(size, cost)
		}
	}
	p.noteDirect(large, neverDirect) // as if that copy had been interrupted
	if !p.prefersPackets(small) || p.prefersPackets(large) {
		t.Errorf("with %+v, the dearer copy was chosen", p.direct)
	}
	p.budget, p.began = 0, -time.Hour
	if !p.prefersPackets(large) {
		t.Error("no new cycle began")
	}
}

package ch4

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func nowhere() ([]netip.AddrPort, error) { return nil, nil }

// The ranks of the job that openJob starts.
const (
	victim = iota
	liar
	bystander
	jobSize
)

// openJob opens a job on shared memory. It has no network, so no input can make it call out.
func openJob(t testing.TB) (job [jobSize]*Device) {
	cfg := Config{LocalSize: jobSize, Cores: 1}
	cfg.Config = conn.Config{
		Job: av.JobID{1}, Secret: control.NewSecret(), Size: jobSize, SharedMemory: true,
		Netmod:    func() (netmod.Driver, error) { return netmod.Driver{}, errors.New("no network") },
		Locate:    func(int) ([]netip.AddrPort, error) { return nil, nil },
		Finalized: func(int) bool { return false },
		Logger:    zap.NewNop(),
	}
	closing := deadline(t)
	for cfg.Rank = range job {
		d, err := Open(cfg)
		noError(t, err)
		job[cfg.Rank] = d
		t.Cleanup(func() {
			err := d.Close(closing)
			if _, leaked := errors.AsType[*Leaks](err); !leaked {
				noError(t, err)
			}
		})
	}
	return job
}

// exchange fails unless two ranks can talk on the communicator that nobody revokes.
func exchange(t testing.TB, from, to *Device) {
	t.Helper()
	const tag = 99
	send := from.base.Isend(datatype.Buffer{}, to.cfg.Rank, tag)
	_, err := to.base.Recv(deadline(t), datatype.Buffer{}, from.cfg.Rank, tag)
	noError(t, err)
	_, err = send.Wait(deadline(t))
	noError(t, err)
}

// A wall is a link whose other end takes everything, and leaves the talking to the test.
type wall struct {
	netmod.Link
	room [netmod.MinBody]byte
}

func (w *wall) Reserve(n int) ([]byte, bool)                { return w.room[:n], true }
func (*wall) Commit(netmod.Head, bool)                      {}
func (*wall) Recv(*netmod.Transfer, uint64) (uint64, error) { return 0, netmod.ErrUsePackets }
func (*wall) Refuse(uint64)                                 {}
func (*wall) Stop(*netmod.Transfer)                         {}
func (*wall) Send(t *netmod.Transfer, _ uint64)             { t.Done(netmod.ErrUsePackets) }

type packet struct {
	netmod.Head
	body []byte
}

func encodePackets(packets ...packet) (data []byte) {
	for _, p := range packets {
		data, _ = binary.Append(data, wire, p.Head)
		data = append(wire.AppendUint16(data, uint16(len(p.body))), p.body...)
	}
	return data
}

func decodePackets(data []byte) (packets []packet) {
	for {
		var p packet
		n, err := binary.Decode(data, wire, &p.Head)
		if err != nil || len(data) < n+2 {
			return packets
		}
		length := min(int(wire.Uint16(data[n:])), len(data)-n-2)
		p.body, data = data[n+2:][:length], data[n+2+length:]
		packets = append(packets, p)
	}
}

// A scene is a victim with operations of every kind under way, and a liar who can say anything to it.
type scene struct {
	job      [jobSize]*Device
	memory   []byte // the receives' buffers, with gaps
	withLiar []Request
	wildcard Request
	honest   Request
	unbound  *Comm
}

const (
	bufferBytes                        = 16
	worldID, selfID, baseID, unboundID = 1 << 32, 1<<32 | 1, 1<<32 | 2, 1<<32 | 3
)

func newScene(t testing.TB) *scene {
	s := &scene{job: openJob(t), memory: make([]byte, 7*bufferBytes)}
	d := s.job[victim]
	exchange(t, s.job[liar], d)
	exchange(t, s.job[bystander], d)
	d.lock()
	p := d.world.knownPeer(liar)
	p.link, p.fastPath, p.maxBody = &wall{Link: p.link}, nil, netmod.MinBody
	d.ops = opPool{} // so that the seeds can name the ops
	d.unlock()
	buffer := func(i int) datatype.Buffer { return datatype.Bytes(s.memory[(2*i+1)*bufferBytes:][:bufferBytes]) }
	s.withLiar = []Request{
		d.world.Irecv(buffer(0), liar, 1),
		d.world.Isend(datatype.Bytes(make([]byte, 2*netmod.MinBody)), liar, 2),
		d.world.Issend(datatype.Buffer{}, liar, 3),
	}
	s.wildcard, s.honest = d.world.Irecv(buffer(1), AnySource, 4), d.world.Irecv(buffer(2), bystander, 5)
	s.unbound = d.NewComm()
	return s
}

// deliver hands packets to the victim, and returns why it has ended the connection, if it has.
func (s *scene) deliver(t testing.TB, packets []packet) error {
	d := s.job[victim]
	d.lock()
	defer d.unlock()
	p := d.world.knownPeer(liar)
	for _, packet := range packets {
		p.Packet(packet.Head, packet.body)
		p.advance()
	}
	noError(t, s.unbound.bind(&Shape{Members: d.world.members, Contexts: []uint64{unboundID}}))
	over := errors.New("the scene is over")
	p.Fail(over) // unless a packet has done that
	noError(t, d.engine.Until(deadline(t), p.Dead))
	if errors.Is(p.Err(), over) {
		return nil
	}
	return p.Err()
}

// say is deliver, and checks that no harm was done.
func (s *scene) say(t testing.TB, packets ...packet) error {
	d := s.job[victim]
	verdict := s.deliver(t, packets)
	for i := range s.withLiar {
		if _, err := s.withLiar[i].Wait(deadline(t)); errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
	}
	if status, err := s.wildcard.Wait(deadline(t)); err == nil && status.Source != liar || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the wildcard got %+v, %v", status, err)
	}
	// The liar is a member of the world, and so may revoke it.
	if status, done, err := s.honest.Test(); done && !errors.Is(err, fault.Revoked) {
		t.Errorf("the receive from the bystander got %+v, %v", status, err)
	}
	for _, c := range []*Comm{d.world, s.unbound} {
		if status, found, _ := c.TryProbe(AnySource, AnyTag); found && status.Source != liar {
			t.Errorf("a message waits as %+v", status)
		}
	}
	if _, found, err := d.solo.TryProbe(AnySource, AnyTag); found || err != nil {
		t.Errorf("the liar reached a communicator that it is not in: %v", err)
	}
	for gap := 0; gap < len(s.memory); gap += 2 * bufferBytes {
		if !bytes.Equal(s.memory[gap:][:bufferBytes], make([]byte, bufferBytes)) {
			t.Errorf("the liar wrote outside a buffer: %x", s.memory)
		}
	}
	if _, _, err := d.base.TryProbe(bystander, 0); !errors.Is(err, fault.Revoked) {
		exchange(t, s.job[bystander], d)
	}
	return verdict
}

func made(kind packetKind, context, match, check uint64, body ...byte) packet {
	return packet{netmod.Head{Context: context, Match: match, Check: check, Kind: uint32(kind)}, body}
}

func from(member int, tag Tag) uint64 { return uint64(match.Exact(member, tag)) }

func longEager(tag Tag, size uint32) packet {
	first := made(packetLongEager, worldID, from(liar, tag), 0)
	first.Kind |= size << creditShift
	return first
}

func rts(member int, tag Tag, size uint64) packet {
	body, _ := binary.Append(nil, wire, []uint64{size, 1, 0})
	return made(packetRTSDirect, worldID, from(member, tag), 0, body...)
}

// The first ops of a scene.
const recvID, sendID, ssendID = 1<<63 | 1<<32, 1<<63 | 1<<32 | 1, 1<<63 | 1<<32 | 2

var soundPackets = map[string][]packet{
	"eager":      {made(packetEager, worldID, from(liar, 1), 0, 1, 2), made(packetEager, worldID, from(liar, 4), 0)},
	"too long":   {made(packetEager, worldID, from(liar, 1), 0, bytes.Repeat([]byte{1}, 3*bufferBytes)...)},
	"early":      {made(packetEager, unboundID, from(liar, 1), 0)},
	"late":       {made(packetEager, worldID+1<<32, from(bystander, 1), 0)},
	"rendezvous": {rts(liar, 1, 1<<60), made(packetData, recvID, 0, 0, bytes.Repeat([]byte{1}, bufferBytes)...)},
	"CTS":        {made(packetCTSDirect, sendID, 100, 0), made(packetCTS, sendID, 2*netmod.MinBody, 7), made(packetCTS, ssendID, 0, 8)},
	"long eager": {longEager(1, 40), made(packetPiece, 0, 0, 0, make([]byte, 30)...), made(packetPiece, 0, 0, 0, make([]byte, 10)...), longEager(9, 2)},
	"decline":    {made(packetDecline, sendID, 1, 0), made(packetCredit, 0, 0, 0), made(packetWake, 0, 0, 0)},
	"query":      {made(packetQuery, worldID, victim, worldID), made(packetClosed, worldID, liar, 0)},
	"revoke":     {made(packetRevoke, worldID, 0, 0, []byte("by rank 1")...)},
}

var malformedPackets = map[string][]packet{
	"unknown kind":                   {made(200, 0, 0, 0)},
	"wildcard":                       {made(packetEager, worldID, uint64(match.Pattern(AnySource, 1)), 0)},
	"no such context offset":         {made(packetEager, worldID, from(liar, contextOffsets.Tag(0)), 0)},
	"short RTS":                      {made(packetRTS, worldID, from(liar, 1), 0, 1)},
	"negative size":                  {rts(liar, 1, math.MaxUint64)},
	"more data than asked for":       {rts(liar, 1, 1000), made(packetData, recvID, 0, 0, bytes.Repeat([]byte{1}, bufferBytes+1)...)},
	"data for a send":                {made(packetData, sendID, 0, 0, 1)},
	"CTS beyond the buffer":          {made(packetCTS, sendID, 1<<40, 7)},
	"CTS from a receive":             {made(packetCTS, recvID, 1, 7)},
	"direct CTS beyond the buffer":   {made(packetCTSDirect, sendID, 1<<40, 0)},
	"a piece of nothing":             {made(packetPiece, 0, 0, 0, 1)},
	"a piece too many":               {longEager(1, 1), made(packetPiece, 0, 0, 0, 1, 2)},
	"one long message in another":    {longEager(1, 100), longEager(1, 100)},
	"a long message past any credit": {longEager(9, 1<<23)},
	"no such source":                 {made(packetEager, worldID, from(1000, 4), 0)},
	"another's source":               {rts(bystander, 5, 8)},
	"another's source, early":        {made(packetEager, unboundID, from(bystander, 1), 0)},
	"another's communicator":         {made(packetEager, selfID, from(0, 1), 0)},
	"another's closing":              {made(packetClosed, worldID, bystander, 0)},
	"an outsider's revocation":       {made(packetRevoke, selfID, 0, 0)},
	"an outsider's probe":            {made(packetHook, selfID, from(1000, Collective.Tag(0)), 0)},
	"an endless cause":               {made(packetRevoke, worldID, 0, 0, make([]byte, 1<<15)...)},
}

func TestSoundPacketsKeepTheConnection(t *testing.T) {
	for name, packets := range soundPackets {
		t.Run(name, func(t *testing.T) { noError(t, newScene(t).say(t, packets...)) })
	}
}

func TestAMalformedPacketEndsItsConnectionAlone(t *testing.T) {
	for name, packets := range malformedPackets {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			if err := s.say(t, packets...); err == nil {
				t.Fatal("it was taken")
			}
			err := s.job[victim].world.Send(deadline(t), datatype.Buffer{}, liar, 0)
			if !errors.Is(err, fault.ProcFailed) || !strings.Contains(err.Error(), "malformed") {
				t.Errorf("the next send got %v", err)
			}
		})
	}
}

func FuzzPackets(f *testing.F) {
	for _, seeds := range []map[string][]packet{soundPackets, malformedPackets} {
		for _, packets := range seeds {
			if !slices.ContainsFunc(packets, func(p packet) bool { return len(p.body) > 100 }) {
				f.Add(encodePackets(packets...))
			}
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) { _ = newScene(t).say(t, decodePackets(data)...) })
}

// Package netmod is the narrow waist between the device and its transports.
//
// A transport moves small packets in order, and large buffers that both sides
// have agreed on. It knows nothing of ranks, tags or matching, and it is not
// trusted to notice a death or to flush on close: the device does both on its
// control socket.
//
// The device serialises every call on a [Transport] and its links, though not
// on one thread. No call blocks. Callbacks ([Sink], [Transfer.Done]) run only
// inside [Transport.Poll] or work that a poll has deferred, and may call anything but
// the transport's Poll and Close.
package netmod

import (
	"errors"
	"math"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// A Driver is a network module that this build contains.
type Driver struct {
	Name string
	// Probe loads the module's library and says what Open would use. Its error
	// lists what could be had instead.
	Probe func() (Info, error)
	// Open may be slow. A process can have many transports open at once.
	Open func(Config) (Transport, error)
}

// Info describes what a [Driver] would run on.
type Info struct {
	Provider string // such as "tcp;ofi_rxm"
	Device   string // if it does not follow from [Config.Addr]
	Version  string // of the library, if there is one
	RDMA     bool
	// The bytes that it locks in memory, as far as that is known.
	Locked, LockedPerPeer int
}

// Config is what a network transport is opened with.
type Config struct {
	// Addr is a local address that the peers are known to reach; loopback for
	// peers on this host. A transport that runs on IP uses it unless its own
	// settings name an interface.
	Addr   netip.Addr
	Peers  int // how many peers to expect; more may come
	Logger *zap.Logger
}

// A Transport carries the links of one rank.
type Transport interface {
	// Name must be equal at both ends of a link, as in "ofi/tcp;ofi_rxm".
	Name() string
	// NewLink makes this end of a link, and the address that the other end needs.
	// The caller closes the address's files.
	NewLink(Sink) (Link, Address, error)
	// Poll sends what was held back, advances transfers and delivers what has
	// arrived. It reports whether anything happened.
	Poll() bool
	// Arm prepares to sleep, and returns for how long that is safe. It returns 0
	// if Poll has work, or if a link that refused a Reserve has room again.
	// Otherwise either event makes Fd readable, until the next Poll.
	Arm() time.Duration
	// Fd is the descriptor to sleep on, or -1 if Arm never returns [Forever].
	Fd() int
	// Close releases everything, and discards what has not been delivered. No
	// buffer is touched and no callback runs afterwards.
	Close() error
}

// A Watchable is a [Transport] whose news shows in memory.
type Watchable interface {
	// Watch appends the words of which one will have changed when Poll has anything to do. They
	// are valid until the next call on the transport or its links. If Poll has work, it returns false.
	Watch(words []Word) (_ []Word, ok bool)
}

// A Word is one in memory, and a value that it had.
type Word struct {
	At    *atomic.Uint64
	Value uint64
}

// Forever is what [Transport.Arm] returns when its descriptor tells of all work.
const Forever time.Duration = math.MaxInt64

// An Address tells one end of a link how to reach the other. It travels on the control socket.
type Address struct {
	Data  []byte
	Files []*os.File // between processes on one host only
}

// A Link is a reliable, ordered connection to one peer.
type Link interface {
	// Connect takes the other end's address, whose files the caller closes. One end
	// sends only after both have connected.
	Connect(Address) error
	// MaxBody is the largest body of a packet, at least [MinBody]. It is fixed
	// once the link is connected.
	MaxBody() int
	// Reserve returns room for a body of n bytes, or false until Poll has made
	// some. Commit must be the next call.
	Reserve(n int) ([]byte, bool)
	// Commit sends the reserved packet. If more is set, the link may hold it until
	// the next Commit without more or the next Poll, to pack a burst together.
	Commit(h Head, more bool)

	// Expose returns the key under which a sender advertises t.Buf.
	Expose(t *Transfer) uint64
	// Recv starts to fill t.Buf from the buffer that the peer exposed under sendKey and
	// named in its RTS. It returns the key for the peer's Send, which the CTS carries.
	// It fails with [ErrBusy] until Poll has made room, and with [ErrUsePackets]
	// if the link cannot do it.
	Recv(t *Transfer, sendKey uint64) (recvKey uint64, err error)
	// Send supplies t.Buf, which is as long as the receiver's and not empty.
	Send(t *Transfer, recvKey uint64)
	// Refuse answers a CTS in place of Send: the receiver gets [ErrStopped].
	Refuse(recvKey uint64)
	// Stop ends a transfer as soon as that is safe, which may be at its natural
	// end. If t was only exposed, Stop withdraws it at once, with no call of Done.
	Stop(t *Transfer)

	// Close removes the peer, which may be dead. The sink hears no more, even of
	// late packets. Transfers under way still get their Done, without the peer's help.
	Close()
}

// A Buffered is a [Link] whose packets may still depend on this process after Commit.
// Its peer's last packets may also come a moment after the news of that peer's death.
type Buffered interface {
	// Transmitted returns how many of the packets committed so far will arrive even if
	// this process ends now. Poll raises it, and may need the peer's Poll to do so.
	Transmitted() uint64
}

// A FastPath is a [Link] whose packets are so quick that the usual calls would take as long.
type FastPath interface {
	// Put does Reserve, a copy and Commit in one call, and leaves nothing for Poll to do.
	// body is at most MaxBody long. If it returns false, the caller uses those.
	Put(h Head, body []byte) bool
	// HasRoom reports whether so many packets, with so many bytes in all, would be given room now.
	// One of their bodies must be counted twice.
	HasRoom(bytes, packets int) bool
	// IsWarm reports whether the room that has just been reserved is in this core's cache.
	IsWarm() bool
	// CommitPiece is Commit for a packet that is followed at once by another, which wakes the peer.
	CommitPiece(h Head)
	// Carry tells of a long buffer that is going in packets, in case the link can make direct
	// transfers of that memory cheaper.
	Carry(buf []byte)
	// Peek returns the packet that Poll would deliver next, if it comes within so many
	// spins. Its body is valid until Skip.
	Peek(spins int) (h Head, body []byte, ok bool)
	// Skip removes that packet, whose body had n bytes.
	Skip(n int)
}

// MinBody is the body size that every link can carry in one packet.
const MinBody = 8 << 10

// A Head is the fixed part of a packet. Transports carry it without reading it.
type Head struct {
	Context, Match, Check uint64
	Kind                  uint32
}

// A Sink receives from one link.
type Sink interface {
	// Packet delivers the next packet, whose body is valid during the call. False
	// asks Poll to return soon, because the caller has what it was waiting for.
	Packet(h Head, body []byte) (more bool)
	// Fail reports that the link is broken.
	Fail(error)
}

// A Transfer is one side of moving a large buffer. It may be reused after Done.
type Transfer struct {
	Buf []byte // Go or foreign memory; the transport pins it if C is to hold it
	// Done is called once for each Recv and Send, when the transport has finished
	// with Buf. A receiver's nil means that every byte has arrived, and a sender's
	// that they will even if it ends now.
	Done func(error)
	// A link that copies with this process's cores may tell how many bytes one copy had, and how long it took.
	Copied int
	Took   time.Duration
}

var (
	// ErrBusy means that the link has too many transfers under way.
	ErrBusy = errors.New("too many transfers under way")
	// ErrUsePackets means that the data must go in packets instead. If it ends a
	// transfer, it does so on both sides.
	ErrUsePackets = errors.New("direct transfer is not possible")
	// ErrNoPath fails a link that has never carried anything. Its peer may well be alive.
	ErrNoPath = errors.New("the netmod has found no path to the peer")
	// ErrStopped ends a transfer that was stopped, refused or cut off by Close.
	ErrStopped = errors.New("transfer stopped")
)

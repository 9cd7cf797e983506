// Package framed makes a [netmod.Transport] out of a [Fabric], which only has to
// move tagged buffers, in any order. Everything that network modules have in
// common is here.
//
//	packets    Reserve and Commit pack them into a frame, which carries the receiver's
//	           cookie and a sequence number (link.go; the wire format is in frame.go)
//	transfers  Recv posts the user's buffer under a fresh tag, which is the receive
//	           key; Send posts the other buffer under that tag (transfer.go)
//	handshake  a link checks its path before it trusts data to it (handshake.go)
//	acks       bound what the peer queues, and tell when a send would outlive us (ack.go)
//	closing    a closed link lingers until the fabric has returned its buffers (close.go)
//
// Each send or receive of the fabric's is an [Op] (op.go). From Post until Complete, the fabric
// owns its buffer. Nothing here locks: the device serialises all calls.
package framed

import (
	"time"

	"go.uber.org/zap"
)

// A Fabric moves the buffers of one [Transport].
type Fabric interface {
	// NewConn makes the fabric's side of a link.
	NewConn(*Link) Conn
	// Post starts op, or returns false if it must be tried again after a Poll. The fabric then
	// owes op one [Transport.Complete], which may come inside Post unless op.Conn is nil.
	Post(op *Op) bool
	// Cancel asks for the end of a posted receive. It may be too late.
	Cancel(op *Op)

	// Poll, Arm, Fd and Close are those of [netmod.Transport].
	Poll() bool
	Arm() time.Duration
	Fd() int
	Close() error
}

// A Registrar is a [Fabric] whose C library holds on to posted buffers. They are pinned from
// Register to Deregister. Its Close ends the registrations that are left.
type Registrar interface {
	Register(op *Op) error
	Deregister(op *Op)
}

// A Conn is a fabric's side of one link. Shutdown and Release are each called once,
// in that order, whether or not Connect was.
type Conn interface {
	// Connect takes the other end's [Traits.Address] and cookie.
	Connect(address []byte, cookie uint64) error
	// Shutdown says that the link has been closed, and will post no more.
	Shutdown()
	// Abort comes after Shutdown if operations stay incomplete, and makes sure that the peer can
	// no longer write to them. If that would end open links too, it only returns those.
	Abort() []*Link
	// Release frees the peer's address.
	Release()
}

// Traits are the fixed properties of a [Fabric].
type Traits struct {
	Name    string
	Address []byte

	FrameSize int // at least [MinFrame]
	PartSize  int // transfers are posted in parts of at most this size
	Window    int // frames that one link may hold at a time
	Receives  int // transfers that one link may receive at a time; 0 if [Conn.Abort] cannot stop one

	// Stream is set if each link has a fresh connection of its own, whose frames
	// the fabric hands to [Transport.Deliver] as it reads them, if a send completes
	// only once it has left this host, and if the fabric's descriptor tells when to
	// retry a Post. Otherwise frames are received under [FrameTag].
	Stream bool
	// DelayedWrites is set if the fabric is a library that may run on TCP. It counts the library's
	// writes that the kernel did not send at once, and returns 0 if it cannot see them.
	DelayedWrites func() uint64
	// Mixed is set if such a library has RDMA too, and chooses between the two for each peer.
	Mixed bool
	// OwnSockets is set if the fabric may keep TCP sockets in the epoll set that is its Fd,
	// and does not tune them.
	OwnSockets bool

	Logger *zap.Logger
}

// Sizes of frames. A wide frame takes a 64 KiB message, which spares it a round
// trip where those are slow. A narrow one is what RDMA stacks send eagerly.
const (
	MinFrame    = 9 << 10
	NarrowFrame = 16 << 10
	WideFrame   = 68 << 10
)

// On AMD's Zen 3, the copy instruction that the kernel and Go use is 15 times slower
// if the destination lies 1 to 31 bytes further into its page than the source. A
// large slice starts a page, and so does a socket's buffer, so a short header in
// front of the data meets exactly that case. These two distances avoid it.
const (
	// Padding is what a fabric on sockets sends before a part of a transfer.
	Padding = 64
	// frameSkew is how far into its page a frame starts. It also aligns the first body.
	frameSkew = 2<<10 - HeaderSize - recordSize
)

// FrameTag is the tag of every frame. All tags fit in TagBits bits.
const (
	FrameTag = 0
	TagBits  = 48
)

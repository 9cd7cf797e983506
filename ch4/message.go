package ch4

import (
	"math/bits"

	"github.com/methane/methane/ch4/datatype"
)

// An arrival describes a message as its first packet does.
type arrival struct {
	envelope  envelope
	signature datatype.Signature
	size      int
	sender    opID   // of a rendezvous; 0 if the data came along
	key       uint64 // of the sender's exposed buffer
	exposed   bool
	epoch     uint32 // of the connection that it came on
	peer      *peer
}

// A message is an arrival that is waiting for its receive.
type message struct {
	arrival
	data  []byte
	links [wildnesses]messageLinks
}

type messageLinks struct{ prev, next *message }

// messageOverhead is what an eager message costs in credit beside its data.
const messageOverhead = 256

// A messagePool recycles messages with their storage, which comes in powers of two.
type messagePool struct {
	free  [bits.UintSize][]*message
	bytes int
}

const maxPooledBytes = 4 << 20

func sizeClass(n int) int { return bits.Len(uint(max(n, 16) - 1)) }

func (p *messagePool) get(a *arrival, data []byte) *message {
	class := sizeClass(len(data))
	var msg *message
	if free := p.free[class]; len(free) > 0 {
		msg, p.free[class] = free[len(free)-1], free[:len(free)-1]
		free[len(free)-1] = nil
		p.bytes -= cap(msg.data) + messageOverhead
	} else {
		msg = &message{data: make([]byte, 0, 1<<class)}
	}
	msg.arrival, msg.data = *a, append(msg.data[:0], data...)
	return msg
}

func (p *messagePool) put(msg *message) {
	if p.bytes < maxPooledBytes {
		msg.peer = nil
		class := sizeClass(cap(msg.data))
		p.free[class] = append(p.free[class], msg)
		p.bytes += cap(msg.data) + messageOverhead
	}
}

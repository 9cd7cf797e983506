package ch4

import "github.com/methane/methane/ch4/conn"

// Credit bounds the data that a rank holds for receives that it has not posted.
//
// Each peer has a window of credit, which an eager message takes from. The receiver gives
// that back as soon as it has the message, whether a receive takes it or it is stored. So stored
// messages are on loan from a pool that all peers share, and receiving them frees the pool for any
// peer. Only when the pool is used up do they stay charged to their sender's window.
//
// A sender without credit does not wait for any, as a later message might be the one that is
// wanted. It sends an offer, and the receiver pulls the data when it has a receive for it, or room:
//
//	small offer             ->
//	                        <-  pull, once the pool has room
//	data                    ->  the stored offer becomes an eager message
//
// So a send that fits in a packet waits for its receive only while the pool is used up.

const (
	creditPool = 32 << 20
	// A window only has to cover what is under way. It starts smaller in a larger job, and
	// grows if its peer runs out.
	minWindow, maxWindow = 32 << 10, 1 << 20
	// Past this total, a window neither grows nor starts above the least.
	allWindows = 8 << 20

	// messageOverhead is what a message costs in credit beside its data.
	messageOverhead = 256

	// maxFetches bounds the pulls of small offers that are queued for a peer or unanswered, as they take memory too.
	maxFetches = 1024
)

// A lender is a device's account of credit.
type lender struct {
	windows   int         // the sum of the peers'
	lent      int         // from the pool
	offers    *message    // the small ones that wait for room, oldest first
	overflows []*overflow // and those that follow them
}

// room is what the pool has left. Where windows add up to much, the pool makes up for some of it.
func (l *lender) room() int {
	return creditPool - l.lent - max(0, min(l.windows, allWindows)-allWindows/2)
}

// An account is a peer's part of that. Its stored messages cost lent and charged together.
type account struct {
	window  int
	lent    int // from the pool
	charged int // to the window
}

// A fetch is the pull of a small offer's data, for the stored message or a receive that has taken it.
type fetch struct {
	message *message
	receive opID
	length  int
}

// openWindow returns the credit that the peer starts a connection with.
func (p *peer) openWindow() int {
	if d := p.dev; p.window == 0 {
		p.window = max(minWindow, min(maxWindow, allWindows/2/d.cfg.Size, (allWindows-d.lender.windows)/4))
		d.lender.windows += p.window
	}
	return p.window
}

// closeWindow ends a connection's credit. What is still stored is left to the pool, room or not.
func (p *peer) closeWindow() {
	p.borrow(p.charged)
	p.dev.lender.windows -= p.window
	p.window, p.charged = 0, 0
}

// growWindow doubles the window of a peer that has run out, within the limits.
func (p *peer) growWindow() {
	l := &p.dev.lender
	if more := min(p.window, maxWindow-p.window, allWindows-l.windows); more > 0 {
		p.window += more
		l.windows += more
		p.repay(more)
	}
}

// repay gives credit back. It rides on the next packet, unless a good part of the window builds up first.
func (p *peer) repay(credit int) {
	p.owed += credit
	if p.owed >= p.window>>2 && (p.buffered == nil || p.buffered.AckDue()) {
		p.sendCredit()
	}
}

func (p *peer) sendCredit() {
	if p.backlog.len() == 0 { // or it rides on that
		p.tell(packetCredit, 0, 0, 0, "")
	}
}

func (p *peer) borrow(credit int) {
	p.lent += credit
	p.dev.lender.lent += credit
}

func (a *arrival) cost() int { return a.size + messageOverhead }

// stash stores an arrival that no receive takes yet.
func (d *Device) stash(a *arrival, data []byte) *message {
	msg := d.messages.get(a, data)
	switch p, l := a.peer, &d.lender; {
	case a.small:
		l.offers = msg.enqueue(l.offers, offerList)
		p.lendWhatFits()
	case a.sender != 0: // its data stays with the sender
	case l.offers == nil && a.cost() <= l.room():
		p.borrow(a.cost())
		p.repay(a.cost())
	default:
		p.charged += a.cost()
	}
	return msg
}

// release frees a stored message, and its credit.
func (d *Device) release(msg *message) {
	p, cost := msg.peer, 0
	switch {
	case msg.sender == 0:
		cost = msg.cost()
	case msg.fetching:
		cost = msg.cost()
		if p.fetches[msg.fetchID()].message == msg {
			delete(p.fetches, msg.fetchID())
		}
	case msg.links[offerList].next != nil:
		d.lender.offers = msg.dequeue(d.lender.offers, offerList)
	}
	d.messages.put(msg)
	// The pool comes first, so that one peer's flood cannot keep it from the others.
	toPool := min(cost, p.lent)
	p.borrow(-toPool)
	if rest := cost - toPool; rest > 0 {
		p.charged -= rest
		p.repay(rest)
	}
	if d.lender.nextOffer() != nil || p.charged > 0 {
		p.lendWhatFits()
	}
}

// lendWhatFits spends the pool's room on the offers that wait, and then on what p has been charged.
func (p *peer) lendWhatFits() {
	l := &p.dev.lender
	for l.nextOffer() != nil {
		msg := l.offers
		// Its sender gets its window back too, or each of its next messages would take a round trip.
		sender := msg.peer
		if msg.cost()+sender.charged > l.room() || len(sender.fetches)+sender.backlog.len() >= maxFetches {
			return
		}
		l.offers = msg.dequeue(msg, offerList)
		sender.relieve(sender.charged)
		sender.fetch(msg)
	}
	p.relieve(min(p.charged, l.room()))
}

// relieve moves some of what the peer has been charged to the pool.
func (p *peer) relieve(credit int) {
	if credit > 0 {
		p.charged -= credit
		p.borrow(credit)
		p.repay(credit)
	}
}

// fetchID stands for a receive in the pull of a small offer. No op has such an id.
func (a *arrival) fetchID() opID { return a.sender &^ isOpID }

// fetch pulls a stored offer's data, unless its connection is ending.
func (p *peer) fetch(msg *message) {
	if msg.epoch != p.Epoch() || p.State() >= conn.Flushing || p.dev.closing {
		return
	}
	p.borrow(msg.cost())
	p.tell(packetPull, uint64(msg.sender), uint64(msg.size), uint64(msg.fetchID()), "")
	if msg.size == 0 { // no data will come
		msg.sender = 0
		return
	}
	if p.fetches == nil {
		p.fetches = map[opID]fetch{}
	}
	msg.fetching, p.fetches[msg.fetchID()] = true, fetch{message: msg}
}

// takeOverFetch gives a receive the data that has been pulled for the message that it has matched.
func (p *peer) takeOverFetch(o *op, a *arrival) {
	if o.length == 0 {
		o.complete(o.verdict())
		return
	}
	o.state, p.fetches[a.fetchID()] = opStreaming, fetch{receive: o.id(), length: o.length}
}

// fetched takes the data of a small offer, and reports whether it made sense.
func (p *peer) fetched(id opID, data []byte) bool {
	f, wanted := p.fetches[id]
	delete(p.fetches, id)
	defer p.lendWhatFits()
	switch msg := f.message; {
	case !wanted:
		return true
	case msg == nil:
		return len(data) >= f.length && p.store(f.receive, data[:f.length])
	case len(data) != msg.size:
		return false
	default:
		p.dev.messages.fill(msg, data)
		msg.sender, msg.fetching = 0, false
		return true
	}
}

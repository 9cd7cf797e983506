// Package credit is the flow control that bounds the data which a rank stores for receives that it
// has not posted. It only keeps the accounts; the device sends the packets.
//
// A receiver grants each peer a window of credit, and an eager message spends its [Cost] from that.
// The receiver returns the credit as soon as it has the message, even if it has to store it: a
// stored message is then charged to a [Pool] that all peers share, so that receiving it makes room
// for any peer. Only when the pool is full does a stored message stay charged to its sender's
// window, and the sender runs out.
//
// The caller does the locking.
package credit

import "github.com/methane/methane/internal/tune"

// Overhead is what a message costs beside its data, for the receiver's record of it.
const Overhead = 256

// MaxWindow is the most that is ever granted to one peer. A packet has 24 bits in which to return credit.
const MaxWindow = 1 << 20

// Cost returns the credit that a message of so many bytes takes.
func Cost(size int) int { return size + Overhead }

// A Pool is a receiver's account with all its peers. The zero Pool is empty.
type Pool struct {
	windows int // the sum of the peers' windows
	used    int // by stored messages
}

// Used returns what stored messages are charged to the pool.
func (p *Pool) Used() int { return p.used }

// room returns what the pool has left, which may be negative. Where the windows add up to much,
// the pool shrinks to make up for some of it.
func (p *Pool) room() int {
	return tune.CreditPool - p.used - max(0, min(p.windows, tune.CreditWindows)-tune.CreditWindows/2)
}

// An Account is a receiver's account with one peer. It outlives connections, as stored messages do.
type Account struct {
	pool     *Pool
	window   int // 0 while there is no connection
	inPool   int // what the peer's stored messages are charged to the pool
	inWindow int // and to its window
	owed     int // credit to return to the peer
}

// NewAccount returns an account with no window.
func (p *Pool) NewAccount() Account { return Account{pool: p} }

// Open returns the window with which a connection starts. It only has to cover what is under way,
// so it starts smaller in a larger job.
func (a *Account) Open(jobSize int) (window int) {
	if a.window == 0 {
		share := min(tune.CreditWindows/2/jobSize, (tune.CreditWindows-a.pool.windows)/4)
		a.window = min(max(share, tune.CreditMinWindow), MaxWindow)
		a.pool.windows += a.window
	}
	return a.window
}

// Close ends a connection's window. What is still stored is left to the pool, room or not.
func (a *Account) Close() {
	a.chargePool(a.inWindow)
	a.pool.windows -= a.window
	a.window = 0
	a.inWindow = 0
	a.owed = 0
}

// Grow doubles the window of a peer that has run out of credit, within the limits.
func (a *Account) Grow() {
	more := max(0, min(a.window, MaxWindow-a.window, tune.CreditWindows-a.pool.windows))
	a.window += more
	a.pool.windows += more
	a.owed += more
}

// Consume accounts for an eager message that need not be stored, and returns [Account.Overdue].
func (a *Account) Consume(size int) (overdue bool) {
	a.owed += Cost(size)
	return a.Overdue()
}

// Store accounts for an eager message that is stored. With poolTaken, the pool's room is being
// kept for messages that have waited longer.
func (a *Account) Store(size int, poolTaken bool) {
	a.inWindow += Cost(size)
	if !poolTaken && Cost(size) <= a.pool.room() {
		a.moveToPool(Cost(size))
	}
}

// Reserve charges the pool for a message that its sender had no credit for, if there is room. The
// sender gets its whole window back too, or each of its next messages would take a round trip.
func (a *Account) Reserve(size int) bool {
	if Cost(size)+a.inWindow > a.pool.room() {
		return false
	}
	a.moveToPool(a.inWindow)
	a.chargePool(Cost(size))
	return true
}

// Release undoes Store or Reserve. The pool is repaid before the window, so that one peer's flood
// cannot keep the pool from the others.
func (a *Account) Release(size int) {
	toPool := min(Cost(size), a.inPool)
	a.chargePool(-toPool)
	a.inWindow -= Cost(size) - toPool
	a.owed += Cost(size) - toPool
}

// Refill moves as much of the window's charge to the pool as that has room for.
func (a *Account) Refill() {
	if a.inWindow > 0 {
		a.moveToPool(max(0, min(a.inWindow, a.pool.room())))
	}
}

func (a *Account) moveToPool(credit int) {
	a.chargePool(credit)
	a.inWindow -= credit
	a.owed += credit
}

func (a *Account) chargePool(credit int) {
	a.inPool += credit
	a.pool.used += credit
}

// Stored returns the cost of the peer's stored messages.
func (a *Account) Stored() int { return a.inPool + a.inWindow }

// Owed returns the credit that the next packet to the peer is to carry.
func (a *Account) Owed() int { return a.owed }

// Overdue reports whether so much is owed that it is worth a packet of its own.
func (a *Account) Overdue() bool { return a.owed > a.window>>2 }

// Repaid notes that a packet has carried what was owed.
func (a *Account) Repaid() { a.owed = 0 }

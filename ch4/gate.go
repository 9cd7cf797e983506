package ch4

// A blocking collective must hold its communicator, and be the only one on it. The gate
// does both in one atomic step, for as long as nothing unusual goes on.

// The bits of Comm.gate.
const (
	gateEntered = 1 << iota
	gateShut    // closed or revoked; whoever is inside has an ordinary hold since then
	gateBarred
)

// Enter holds c until Leave. It fails if somebody is inside, or if c is barred, closed or revoked.
func (c *Comm) Enter() bool { return c.gate.CompareAndSwap(0, gateEntered) }

// Leave undoes Enter, and reports whether c has been barred meanwhile.
func (c *Comm) Leave() (barred bool) {
	if c.gate.CompareAndSwap(gateEntered, 0) {
		return false
	}
	state := c.gate.And(^uint32(gateEntered))
	if state&gateShut != 0 {
		c.Release()
	}
	return state&gateBarred != 0
}

// Bar makes Enter fail until Unbar, and reports whether somebody is inside.
func (c *Comm) Bar() (entered bool) { return c.gate.Or(gateBarred)&gateEntered != 0 }

// Unbar undoes any number of Bars.
func (c *Comm) Unbar() { c.gate.And(^uint32(gateBarred)) }

// shut makes new operations fail with err.
func (c *Comm) shut(err error) {
	if c.err = err; c.gate.Or(gateShut)&^gateBarred == gateEntered {
		c.holds++
	}
}

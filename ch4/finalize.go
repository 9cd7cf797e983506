package ch4

import (
	"context"
	"fmt"
)

// Close finalizes the device. It fails what is under way, and says goodbye to every
// peer that was talked to, which needs no help from the peer's program. If ctx ends
// first, the remaining peers see a death. A [*Leaks] reports what was left behind.
func (d *Device) Close(ctx context.Context) error {
	d.lock()
	if d.closing {
		d.unlock()
		return nil
	}
	d.engine.Poll() // what this rank has sent to itself still counts
	d.closing = true
	var leaks Leaks
	for _, o := range d.ops.all {
		if o.state != opFree && o.waiter == nil && o.tag.Offset() == user && o.comm.revoked == nil {
			leaks.addOp(o)
		}
		o.abort(ErrSessionClosed)
	}
	for _, c := range d.comms.slots {
		if c != nil {
			c.close(&leaks)
		}
	}
	d.conns.Finalize()
	err := d.engine.Until(ctx, func() bool { return d.conns.Finalized() && d.transfers == 0 })
	if err != nil {
		_, open := d.conns.Count()
		err = fmt.Errorf("%d peers did not answer the goodbye: %w", open, err)
	}
	d.unlock()

	d.shutDown()
	d.lock()
	defer d.unlock()
	for o := range d.unfinished() {
		if o.state == opDirect { // the transports have let go without a word
			o.complete(ErrSessionClosed)
		}
	}
	if err != nil {
		return err
	}
	return leaks.orNil()
}

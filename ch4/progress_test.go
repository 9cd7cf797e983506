package ch4

import (
	"context"
	"errors"
	"testing"

	"github.com/methane/methane/datatype"
)

func TestAPollerThatLeavesSendsWhatIsHeld(t *testing.T) {
	const trigger, awaited, held = 1, 2, 3
	d := openJob(t)[0]
	c, none := d.solo, datatype.Buffer{}
	first, last := c.Irecv(none, 0, trigger), c.Irecv(none, 0, awaited)
	// A handler runs while the poller is away from the lock, as another goroutine might.
	withdraw := last.Withdraw
	_, _, err := first.Then(func() {
		c.IsendAhead(none, 0, held)
		withdraw()
	})
	noError(t, err)
	noError(t, c.Send(deadline(t), none, 0, trigger))
	if _, err := last.Wait(deadline(t)); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	d.lock()
	defer d.unlock()
	polls := d.engine.Polls()
	d.engine.Flush()
	if d.engine.Polls() != polls {
		t.Error("the packet was left for the background goroutine")
	}
}

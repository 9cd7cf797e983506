package ch4

import "testing"

// A call to a stopped peer never ends its turn, which must not keep the calls to others waiting.
func TestACallsTurnEndsByItself(t *testing.T) {
	d := new(Device)
	endStuck, next := d.takeCallTurn(), make(chan func(), 1)
	go func() { next <- d.takeCallTurn() }()
	select {
	case end := <-next:
		endStuck() // late, when it must not unlock again
		end()
	case <-deadline(t).Done():
		t.Fatal("the next call got no turn")
	}
}

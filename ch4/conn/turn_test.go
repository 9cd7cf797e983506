package conn

import (
	"sync"
	"testing"
	"time"
)

// A call to a stopped peer never ends its turn, which must not keep the calls to others waiting.
func TestACallsTurnEndsByItself(t *testing.T) {
	var turn sync.Mutex
	endStuck, next := takeTurn(&turn), make(chan func(), 1)
	go func() { next <- takeTurn(&turn) }()
	select {
	case end := <-next:
		endStuck() // late, when it must not unlock again
		end()
	case <-time.After(time.Minute):
		t.Fatal("the next call got no turn")
	}
}
